"""The units that are kept for waiting claims and reservations, as their statuses say."""

from collections.abc import Collection, Mapping
from enum import Enum
from typing import NamedTuple

from gpuhold.api.claims import Claim, ClaimStatus
from gpuhold.api.meta import ObjectRef
from gpuhold.api.reservations import Reservation, ReservationStatus
from gpuhold.rules.cache.index import Index


class Purpose(Enum):
    LOST = "what is left of a Lost claim's units"
    COLLECTING = "the first order in line collects units as they come free"
    MAKING_ROOM = "idle claims are moved off the node for an order"


class Earmarked(NamedTuple):
    owner: ObjectRef
    class_name: str
    purpose: Purpose
    # By node: all that it needs there, whether that is free yet or not.
    units: Mapping[str, int]


def earmarked_for(
    owner: Claim | Reservation | None, planned: ClaimStatus | ReservationStatus | None
) -> Earmarked | None:
    """What a write in flight would earmark counts at once, and what it would give up counts until it has landed."""
    marks = (planned and planned.earmarks) or (owner and owner.status.earmarks)
    if not (owner and marks) or owner.deleted:
        return None
    purpose = Purpose.MAKING_ROOM if marks[0].making_room else Purpose.COLLECTING
    if isinstance(owner, Reservation):
        if owner.closed_at:
            return None
    elif owner.holds or (isinstance(planned, ClaimStatus) and planned.holds):
        return None
    elif not owner.is_order:
        purpose = Purpose.LOST
    return Earmarked(owner.ref, owner.class_name, purpose, {each.node_name: each.units for each in marks})


class Earmarks:
    def __init__(self) -> None:
        self._by_owner: dict[ObjectRef, Earmarked] = {}
        self._on_node: Index[str, ObjectRef] = Index()
        self._of_class: Index[str, ObjectRef] = Index()

    def of(self, owner: ObjectRef) -> Earmarked | None:
        return self._by_owner.get(owner)

    def on(self, node: str) -> list[Earmarked]:
        return [self._by_owner[owner] for owner in self._on_node[node]] if node in self._on_node else []

    def nodes_of(self, class_name: str) -> Collection[str]:
        return {node: None for owner in self._of_class[class_name] for node in self._by_owner[owner].units}

    def collectors(self, class_name: str) -> list[ObjectRef]:
        """One at most, but for the moment in which an order that is ahead takes over."""
        return [owner for owner in self._of_class[class_name] if self._by_owner[owner].purpose is Purpose.COLLECTING]

    def replace(self, owner: ObjectRef, new: Earmarked | None) -> None:
        if old := self._by_owner.pop(owner, None):
            self._of_class.discard(old.class_name, owner)
            for node in old.units:
                self._on_node.discard(node, owner)
        if new:
            self._by_owner[owner] = new
            self._of_class.add(new.class_name, owner)
            for node in new.units:
                self._on_node.add(node, owner)
