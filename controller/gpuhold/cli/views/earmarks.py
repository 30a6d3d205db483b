"""The units that are kept for waiting orders, in words and as JSON."""

from typing import Any

from gpuhold.api import kinds
from gpuhold.api.meta import ObjectRef
from gpuhold.rules.cache.earmarks import Earmarked, Purpose
from gpuhold.rules.cache.view import View

_PURPOSES = {Purpose.LOST: "Lost", Purpose.COLLECTING: "Collecting", Purpose.MAKING_ROOM: "MakingRoom"}


def order_name(ref: ObjectRef) -> str:
    """As `explain` takes it."""
    return ref.key if ref.kind is kinds.CLAIM else ref.key.replace("/", "/reservation/")


def earmark_summary(view: View, earmark: Earmarked, node: str) -> dict[str, Any]:
    units, free = earmark.units[node], view.free_units(earmark.class_name).by_node.get(node, 0)
    return {
        "order": order_name(earmark.owner),
        "nodeName": node,
        "purpose": _PURPOSES[earmark.purpose],
        "units": units,
        "free": min(units, free),
    }


def earmarks_of(view: View, order: ObjectRef) -> list[dict[str, Any]]:
    """Those that count, which only a view of the whole cluster tells."""
    if not (found := view.earmarks.of(order)):
        return []
    nodes = (node for node in found.units if found in view.earmarks_on(node, found.class_name))
    return [earmark_summary(view, found, node) for node in nodes]


def awaited_units(view: View, node: str, class_name: str) -> int:
    """Those that are earmarked once they come free. A Lost claim keeps only what is left, so it awaits none."""
    earmarks = view.earmarks_on(node, class_name)
    if all(each.purpose is Purpose.LOST for each in earmarks):
        return 0
    return sum(each.units[node] for each in earmarks) - view.earmarked_units(node, class_name)
