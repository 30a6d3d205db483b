"""Which units the stored statuses earmark, worked out without the product's code."""

from typing import NamedTuple

from soak import facts


class Mark(NamedTuple):
    owner: dict
    node: str
    units: int
    making_room: bool

    @property
    def is_for_a_loss(self):
        return facts.phase(self.owner) == "Lost"


def marks(objects, class_name):
    return [
        Mark(owner, each["nodeName"], each["units"], each.get("makingRoom", False))
        for owner in objects.values()
        for each in owner.get("status", {}).get("earmarks", [])
        if owner["spec"]["className"] == class_name and not facts.is_deleted(owner)
    ]


def marks_on(objects, node, class_name):
    """A Lost claim's counts while its node is short, and not while its pod has the units."""
    is_short = objects.get(("GPUNode", node), {}).get("status", {}).get("expected")
    return [
        each
        for each in marks(objects, class_name)
        if each.node == node and (not each.is_for_a_loss or (is_short and not _is_in_use(objects, each.owner)))
    ]


def kept_from(objects, order, node):
    """A claim that has had its units, a booking and an order that collects there give way only to a loss."""
    found = marks_on(objects, node, order["spec"]["className"])
    own = [each for each in found if each.owner["metadata"]["uid"] == order["metadata"]["uid"]]
    if any(each.is_for_a_loss for each in own):
        return 0
    goes_first = own or facts.phase(order) == "Lost" or facts.holds(order) or facts.booked(order)
    return sum(each.units for each in found if each.is_for_a_loss or not goes_first)


def kept_from_the_scheduler(objects, node, class_name, room):
    """An on-demand pod needs the free share to take what it has collected."""
    found = marks_on(objects, node, class_name)
    served = [each for each in found if facts.is_on_demand(each.owner) and each.units <= room]
    others = [each for each in found if each not in served]
    kept = sum(each.units for each in others)
    if not served:
        return kept
    left_over = room - max(each.units for each in served)
    return max(min(kept, left_over), sum(each.units for each in others if each.is_for_a_loss))


def _is_in_use(objects, claim):
    """A reservation's pods use the blocks that hold first."""
    if not facts.reservation_of(claim) or "nodeName" not in claim["status"]:
        return "attachedTo" in claim["status"]
    node, pods = claim["status"]["nodeName"], [found for (kind, _), found in objects.items() if kind == "Pod"]
    blocks = [
        found
        for found in objects.values()
        if found["kind"] == "GPUClaim"
        and facts.reservation_of(found) == facts.reservation_of(claim)
        and found.get("status", {}).get("nodeName") == node
    ]
    blocks.sort(key=lambda each: (not facts.holds(each), facts.is_deleted(each), facts.key_of(each)))
    return blocks.index(claim) * claim["spec"]["count"] < facts.drawn_on(claim, pods)
