"""What a host had before its maintenance, and what it still lacks of that afterwards. No I/O.

A stock is {"cards": a number, "units": a number for each resource name}.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from .agent_rollout import is_ready
from .gpuhold_host.api_client import Json


def take_stock(node: Json, report: Json, resources: Iterable[str], holds: list[Json], facts: Json | None) -> Json:
    """A card that had failed before is not expected back, unless a hold needs it. `report` is a GPUNode's status."""
    on_host = _units_on_host(facts) if facts else {}
    held: Counter[str] = Counter()
    for claim in holds:
        held[claim["status"]["resourceName"]] += claim["spec"].get("count", 1)
    units = {}
    for name in {*resources, *held, *report.get("resourceNames", ()), *((facts or {}).get("resource_names") or ())}:
        served = _served(node, report, name)
        units[name] = max(min(served, on_host.get(name, served)), held[name])
    cards = _cards_on_host(facts) if facts else _cards_reported(report)
    return {"cards": cards, "units": {name: count for name, count in sorted(units.items()) if count}}


def host_shortfall(facts: Json, expected: Json) -> list[str]:
    """Only the host can tell at once: after a reboot, its Node may still show what it had before."""
    lacks = _fewer_cards(_cards_on_host(facts), expected)
    if expected["units"] and not facts["kubelet"]["reachable"]:
        return [*lacks, f"kubelet does not answer ({facts['kubelet']['error']})"]
    return lacks + _fewer_units("kubelet offers", _units_on_host(facts), expected)


def cluster_shortfall(node: Json, report: Json, expected: Json, *, count_cards: bool) -> list[str]:
    if not is_ready(node):
        return ["the Node is not Ready"]
    served = {name: _served(node, report, name) for name in expected["units"]}
    cards = _fewer_cards(_cards_reported(report), expected) if count_cards else []
    return cards + _fewer_units("the Node serves", served, expected)


def _fewer_cards(cards: int, expected: Json) -> list[str]:
    return [f"it has {cards} of {expected['cards']} cards"] if cards < expected["cards"] else []


def _fewer_units(who: str, found: Mapping[str, int], expected: Json) -> list[str]:
    return [
        f"{who} {found.get(name, 0)} of {count} {name}"
        for name, count in expected["units"].items()
        if found.get(name, 0) < count
    ]


def _cards_on_host(facts: Json) -> int:
    return sum(each["function"] != "vf" and each["responding"] for each in facts["devices"])


def _cards_reported(report: Json) -> int:
    return sum(each.get("function") != "vf" for each in report.get("devices", ()))


def _units_on_host(facts: Json) -> dict[str, int]:
    """A device plugin may go on offering a card that is gone."""
    return {each["name"]: each["allocatable"] - len(each["missing"]) for each in facts["plugin_resources"] or ()}


def _served(node: Json, report: Json, resource: str) -> int:
    from kubernetes.utils import parse_quantity

    offered = int(parse_quantity(node["status"].get("allocatable", {}).get(resource, 0)))
    return min([offered, *(each["usable"] for each in report.get("degraded", ()) if each["resourceName"] == resource)])
