"""Choosing the node for a set of claims."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from datetime import datetime

from gpuhold.api.claims import Claim
from gpuhold.api.names import Reason
from gpuhold.api.nodes import Node
from gpuhold.api.scheduling import matches
from gpuhold.rules.store import Store
from gpuhold.rules.waiting import Gate, Refusal, RoomGate, units_of

NodeFilter = Callable[[Node], bool]


def any_node(_: Node) -> bool:
    return True


def choose_node(
    store: Store, members: Sequence[Claim], accepts: NodeFilter = any_node, among: Collection[str] | None = None
) -> str | None:
    """Of the nodes that fit all members: most of their units already there, then Pack or Spread, then by name."""
    lead = min(claim.class_name for claim in members)
    pool = store.offers.pool(lead)
    spread = lead in store.classes and store.classes[lead].spec.placement == "Spread"
    present = _units_by_node(members)

    def fits(name: str) -> bool:
        node = store.nodes.get(name)
        return node is not None and _has_room(store, members, node) and accepts(node)

    def rank(name: str) -> tuple[int, int, str]:
        free = pool.free.get(name, 0)
        return -present[name], -free if spread else free, name

    favourite = min(filter(fits, present if among is None else among), key=rank, default=None)
    if favourite or among is not None:
        return favourite
    needed = sum(claim.count for claim in members if claim.class_name == lead)
    return next(filter(fits, pool.with_room(needed, emptiest_first=spread)), None)


def _has_room(store: Store, members: Sequence[Claim], node: Node) -> bool:
    needed: dict[str, int] = {}
    for claim in members:
        if not (claim.holds and claim.node == node.name):
            units = needed[claim.class_name] = needed.get(claim.class_name, 0) + claim.count
            free = store.offers.pool(claim.class_name).free.get(node.name, 0)
            if free < units or not matches(claim.node_selector, node.labels):
                return False
    return True


def _units_by_node(members: Sequence[Claim]) -> Counter[str]:
    present: Counter[str] = Counter()
    for claim in members:
        if claim.holds:
            present[claim.node] += claim.count
    return present


def rejected_nodes(members: Sequence[Claim], now: datetime) -> set[str]:
    return {each.node_name for claim in members for each in claim.status.rejected_nodes or () if each.until > now}


def room_gates(members: Sequence[Claim]) -> tuple[Gate, ...]:
    """The least room that could help."""
    if len(members) == 1:
        claim = members[0]
        return (RoomGate(claim.class_name, claim.count, tuple(sorted(claim.node_selector.items()))),)
    gates = []
    for class_name in sorted({claim.class_name for claim in members}):
        claims = [claim for claim in members if claim.class_name == class_name]
        units = sum(claim.count for claim in claims) - max(_units_by_node(claims).values(), default=0)
        gates.append(RoomGate(class_name, max(units, 1)))
    return tuple(gates)


def describe_need(members: Sequence[Claim]) -> str:
    needed: Counter[str] = Counter()
    for claim in members:
        needed[claim.class_name] += claim.count
    return " and ".join(units_of(count, class_name) for class_name, count in sorted(needed.items()))


def no_capacity(members: Sequence[Claim]) -> Refusal:
    nodes = "no node that matches the nodeSelector" if any(claim.node_selector for claim in members) else "no node"
    together = f" for claims {', '.join(claim.name for claim in members[:8])} together" if len(members) > 1 else ""
    message = (
        f"{nodes} has room for {describe_need(members)}{together}; "
        "'kubectl get gpuclasses' shows the largest order that fits now"
    )
    return Refusal(Reason.CAPACITY, message, room_gates(members))
