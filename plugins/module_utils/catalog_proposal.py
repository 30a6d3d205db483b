"""Propose GPUClasses from what the hosts offer. No I/O."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, count

from .catalog_classes import gpu_class
from .catalog_offers import Offer, offers_of, shortened, slug
from .gpuhold_host.api_client import Json

LABEL_PREFIX = "offer.gpu.cozystack.io/"
USUAL_TAINTS = {
    "amd": "amd.com/gpu",
    "habana": "habana.ai/gaudi",
    "intel": "gpu.intel.com/i915",
    "nvidia": "nvidia.com/gpu",
}


@dataclass
class Proposal:
    classes: list[Json] = field(default_factory=list)
    # Node definitions that carry only offer labels, for the Nodes whose labels must change.
    nodes: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def label_key(resource_name: str) -> str:
    """One key for each resource name, since a host can sell under several."""
    return LABEL_PREFIX + shortened(resource_name.replace("/", "_"))


def propose(gpu_nodes: Sequence[Json], nodes: Sequence[Json], classes: Sequence[Json]) -> Proposal:
    proposal = Proposal()
    by_name = {node["metadata"]["name"]: node for node in nodes}
    labels = {name: dict(node["metadata"].get("labels") or {}) for name, node in by_name.items()}
    wanted: list[tuple[str, Offer, dict[str, str]]] = []

    for resource_name, hosts in sorted(_survey(gpu_nodes, by_name).items()):
        key = label_key(resource_name)
        clear = {name: min(offers) for name, offers in hosts.items() if len(offers) == 1}
        users = [item for item in classes if item["spec"]["source"]["devicePlugin"]["resourceName"] == resource_name]
        if users:
            # Hosts that join later must still get the label that earlier proposals select.
            labelled = any(key in (item["spec"].get("nodeSelector") or {}) for item in users)
        else:
            # Without a selector, a class would also sell the cards of skipped hosts and of those not yet onboarded.
            sellers = {name for name, node in by_name.items() if _units(node, resource_name)}
            labelled = len(set(clear.values())) > 1 or bool((sellers | set(hosts)) - set(clear))
            for offer in sorted(set(clear.values())):
                wanted.append((resource_name, offer, {key: offer.label} if labelled else {}))
        if labelled:
            for name, offer in clear.items():
                labels[name][key] = offer.label
            proposal.warnings += [_skipped(name, resource_name, hosts[name]) for name in sorted({*hosts} - {*clear})]
        if users:
            proposal.warnings += _misfits(resource_name, hosts, users, labels, labelled)

    proposal.classes = _named_classes(wanted, {item["metadata"]["name"] for item in classes})
    proposal.nodes = [
        _labelled_node(node, labels[name])
        for name, node in sorted(by_name.items())
        if labels[name] != (node["metadata"].get("labels") or {})
    ]
    return proposal


def _units(node: Json, resource_name: str) -> int:
    from kubernetes.utils import parse_quantity

    return int(parse_quantity(node.get("status", {}).get("allocatable", {}).get(resource_name, 0)))


def _survey(gpu_nodes: Sequence[Json], nodes: dict[str, Json]) -> dict[str, dict[str, set[Offer]]]:
    """Offers by resource name and Node."""
    survey: dict[str, dict[str, set[Offer]]] = defaultdict(dict)
    for gpu_node in gpu_nodes:
        name, status = gpu_node["metadata"]["name"], gpu_node.get("status") or {}
        if name in nodes:
            for resource_name in status.get("resourceNames") or []:
                survey[resource_name][name] = offers_of(status, resource_name, _units(nodes[name], resource_name))
    return survey


def _skipped(name: str, resource_name: str, offers: set[Offer]) -> str:
    if not offers:
        return (
            f"Skipped {name}: its GPUNode does not tell which cards {resource_name} stands for. "
            "Check its device plugin, or list a class in catalog_classes."
        )
    return (
        f"Skipped {name}: it mixes {_titles(offers)} under {resource_name}, and kubelet could hand out either. "
        "Give each its own resource name in the device plugin."
    )


def _titles(offers: set[Offer]) -> str:
    return " and ".join(f"{offer.title} ({offer.mode})" for offer in sorted(offers))


def _misfits(
    resource_name: str,
    hosts: dict[str, set[Offer]],
    classes: Sequence[Json],
    labels: dict[str, dict[str, str]],
    labelled: bool,
) -> list[str]:
    """Existing classes are never changed, so say where the hosts have outgrown them."""
    warnings = []
    unsold = dict(hosts)
    for item in classes:
        selector = (item["spec"].get("nodeSelector") or {}).items()
        served = {name: offers for name, offers in hosts.items() if selector <= labels[name].items()}
        unsold = {name: offers for name, offers in unsold.items() if name not in served}
        if len(kinds := set(chain.from_iterable(served.values()))) > 1:
            warnings.append(
                f"Class {item['metadata']['name']} sells {_titles(kinds)} as one. "
                "List it in catalog_classes with a node_selector that picks one of them."
            )
    if labelled:
        for offer in sorted({min(offers) for offers in unsold.values() if len(offers) == 1}):
            warnings.append(
                f"No class sells {offer.title}, and none is proposed because {resource_name} is already in use. "
                f"List one in catalog_classes with node_selector {{{label_key(resource_name)}: {offer.label}}}."
            )
    return warnings


def _named_classes(wanted: list[tuple[str, Offer, dict[str, str]]], taken: set[str]) -> list[Json]:
    classes = []
    titles = Counter(slug(offer.title) for _, offer, _ in wanted)
    for resource_name, offer, selector in wanted:
        plain = [slug(offer.title)] if titles[slug(offer.title)] == 1 else []
        numbered = (slug(offer.title, offer.mode, str(number)) for number in count(2))
        name = next(name for name in chain(plain, [slug(offer.title, offer.mode)], numbered) if name not in taken)
        taken = taken | {name}
        taint = USUAL_TAINTS.get(offer.vendor)
        entry = {
            "name": name,
            "vendor": offer.vendor,
            "model": offer.model,
            "mode": offer.mode,
            "profile": offer.profile or None,
            "display_name": offer.title,
            "resource_name": resource_name,
            "node_selector": selector or None,
            "tolerations": [{"key": taint, "operator": "Exists", "effect": "NoSchedule"}] if taint else None,
        }
        classes.append(gpu_class(entry))
    return classes


def _labelled_node(node: Json, labels: dict[str, str]) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": node["metadata"]["name"],
            # With the UID, an apply cannot bring a deleted Node back.
            "uid": node["metadata"]["uid"],
            # An apply drops the labels it set before and now leaves out.
            "labels": {key: value for key, value in labels.items() if key.startswith(LABEL_PREFIX)},
        },
    }
