"""Free units that the leader keeps from other orders for a moment, although no claim holds them yet.

They are set aside for an on-demand pod from its ungating until it has a node, and for a reservation while its new
blocks are made. Nothing is stored: a new leader works them out again.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from gpuhold.api import kinds
from gpuhold.api.meta import ObjectRef
from gpuhold.rules.cache.index import Index
from gpuhold.rules.cache.ledger import add


class Place(NamedTuple):
    node: str
    class_name: str


Units = Mapping[Place, int]


class SetAside:
    def __init__(self) -> None:
        self._by_owner: dict[ObjectRef, Units] = {}
        self._total: dict[Place, int] = {}
        self._for_reservations: dict[Place, int] = {}
        self._for_pods_by_class: dict[str, int] = {}
        self.pods_on: Index[str, ObjectRef] = Index()

    @property
    def owners(self) -> Collection[ObjectRef]:
        return self._by_owner

    def of(self, owner: ObjectRef) -> Units:
        return self._by_owner.get(owner, {})

    def total(self, node: str, class_name: str) -> int:
        return self._total.get(Place(node, class_name), 0) if self._total else 0

    def for_reservations(self, node: str, class_name: str) -> int:
        return self._for_reservations.get(Place(node, class_name), 0)

    def for_pods(self, class_name: str) -> int:
        return self._for_pods_by_class.get(class_name, 0)

    def replace(self, owner: ObjectRef, units: Units) -> list[str]:
        """Returns the nodes where something has changed."""
        before = self._by_owner.pop(owner, {})
        if units:
            self._by_owner[owner] = units
        changed = []
        for place in {**before, **units}:
            if change := units.get(place, 0) - before.get(place, 0):
                changed.append(place.node)
                add(self._total, place, change)
                if owner.kind is kinds.POD:
                    add(self._for_pods_by_class, place.class_name, change)
                else:
                    add(self._for_reservations, place, change)
        if owner.kind is kinds.POD:
            for place in before:
                self.pods_on.discard(place.node, owner)
            for place in units:
                self.pods_on.add(place.node, owner)
        return changed
