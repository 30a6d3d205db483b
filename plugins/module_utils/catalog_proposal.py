"""Propose GPUClasses from what the hosts offer, and hardware for the classes that have none. No I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count

from .catalog_checks import check_overlaps, misfits, skipped
from .catalog_classes import gpu_class, hardware_patch, resource_of
from .catalog_hardware import agreed
from .catalog_node_labels import offer_label
from .catalog_offers import shortened, slug
from .catalog_renames import Renames
from .catalog_sorts import Sort, sorts_of
from .catalog_survey import Seller, Survey
from .gpuhold_host.api_client import Json

LABEL_PREFIX = "offer.gpu.cozystack.io/"
EARMARK_AFTER = "30m"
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
    # Definitions of published classes that carry only their hardware.
    hardware: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def label_key(resource_name: str) -> str:
    """One key for each resource name, since a host can sell under several."""
    return LABEL_PREFIX + shortened(resource_name.replace("/", "_"))


def propose(
    gpu_nodes: Sequence[Json],
    nodes: Sequence[Json],
    classes: Sequence[Json],
    listed: Collection[str] = (),
    claims: Iterable[Json] = (),
    new_classes: bool = True,
) -> Proposal:
    """`classes` are the published and the listed ones, and `listed` names the latter.

    Raises DefinitionError if a listed class would overlap another.
    """
    proposal = Proposal()
    survey = Survey(gpu_nodes, nodes, classes)
    renames = Renames(survey, classes, claims)
    wanted: list[tuple[str, Json]] = []
    for resource, sellers in sorted(survey.sellers.items()):
        key = label_key(resource)
        users = [item for item in classes if resource_of(item) == resource]
        # Hosts that join later must still get the label that earlier proposals select.
        labelled = new_classes and any(key in (item["spec"].get("nodeSelector") or {}) for item in users)
        if labelled:
            _label(key, sellers, users)
        users = [item if item["metadata"]["name"] in listed else _completed(item, sellers, proposal) for item in users]
        check_overlaps(users, listed, sellers)

        unsold = [each for each in sellers if new_classes and all(map(each.has_other_hardware_than, users))]
        sorts = sorts_of(unsold)
        by_label = any(sort.needs_label(sorts, sellers) for sort in sorts)
        if by_label:
            _label(key, sellers, users)
        for sort in sorts:
            if warning := classes and renames.warning(resource, sort.sellers):
                proposal.warnings.append(warning)
            else:
                wanted.append((sort.title(sellers), _entry(resource, sort, by_label)))
        sorted_out = [each for sort in sorts for each in sort.sellers]
        unclear = [each for each in sellers if each in unsold or (labelled and len(each.offers) != 1)]
        proposal.warnings += [skipped(resource, each) for each in unclear if each.onboarded and each not in sorted_out]
        proposal.warnings += misfits(resource, users, sellers)
        if labelled:
            proposal.warnings += _unsold(resource, [each for each in sellers if each not in unsold], users)

    proposal.classes = list(_named_classes(wanted, {item["metadata"]["name"] for item in classes}))
    proposal.nodes = [
        _labelled_node(node, survey.labels[name])
        for name, node in sorted(survey.nodes.items())
        if survey.labels[name] != (node["metadata"].get("labels") or {})
    ]
    return proposal


def _label(key: str, sellers: Sequence[Seller], classes: Sequence[Json]) -> None:
    for seller in sellers:
        if len(seller.offers) == 1:
            seller.labels[key] = offer_label(key, seller, classes)


def _completed(item: Json, sellers: Sequence[Seller], proposal: Proposal) -> Json:
    """The class with the hardware that its nodes agree on, if it has none yet."""
    if item["spec"].get("hardware") or item["metadata"].get("deletionTimestamp"):
        return item
    hardware = agreed([each.reported for each in sellers if each.is_selected_by(item)])
    if not hardware:
        return item
    proposal.hardware.append(hardware_patch(item, hardware))
    return {**item, "spec": {**item["spec"], "hardware": hardware}}


def _unsold(resource: str, sellers: Sequence[Seller], classes: Sequence[Json]) -> list[str]:
    left = [each for each in sellers if len(each.offers) == 1 and not any(map(each.is_selected_by, classes))]
    return [
        f"No class sells {offer.title}, and none is proposed because {resource} is already in use. "
        f"List one in catalog_classes with node_selector {{{label_key(resource)}: {offer.label}}}."
        for offer in sorted({min(each.offers) for each in left})
    ]


def _entry(resource: str, sort: Sort, by_label: bool) -> Json:
    """As if it were listed, but without a name."""
    offer, taint = sort.offer, USUAL_TAINTS.get(sort.offer.vendor)
    return {
        "vendor": offer.vendor,
        "model": offer.model,
        "mode": offer.mode,
        "profile": offer.profile or None,
        "resource_name": resource,
        "earmark_after": EARMARK_AFTER,
        "hardware": {**sort.hardware, "per_card": sort.hardware.get("perCard")},
        "node_selector": {label_key(resource): offer.label} if by_label else None,
        "tolerations": [{"key": taint, "operator": "Exists", "effect": "NoSchedule"}] if taint else None,
    }


def _named_classes(wanted: list[tuple[str, Json]], taken: set[str]) -> Iterator[Json]:
    titles = Counter(slug(title) for title, _ in wanted)
    for title, entry in wanted:
        plain = [slug(title)] if titles[slug(title)] == 1 else []
        numbered = (slug(title, entry["mode"], str(number)) for number in count(2))
        name = next(name for name in chain(plain, [slug(title, entry["mode"])], numbered) if name not in taken)
        taken = taken | {name}
        yield gpu_class({**entry, "name": name, "display_name": title})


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
