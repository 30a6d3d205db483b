"""The claims and reservations that wait for units of each class, in the order in which they are served."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from gpuhold.api.claims import Claim
from gpuhold.api.meta import ObjectRef
from gpuhold.api.reservations import Reservation


class Rank(NamedTuple):
    """Lost claims first, then by priority, then by age."""

    is_new: bool
    negated_priority: int
    since: datetime
    key: str
    kind_name: str
    ref: ObjectRef


def rank_of(order: Claim | Reservation, priority: int) -> Rank:
    """A reservation's increase is only as old as its wait."""
    since = order.created
    if isinstance(order, Reservation) and order.status.granted_batches and order.waiting:
        since = order.waiting.last_transition_time or since
    return Rank(not (isinstance(order, Claim) and order.lost), -priority, since, order.key, order.kind.name, order.ref)


class Lines:
    def __init__(self) -> None:
        self._by_class: dict[str, list[Rank]] = {}
        self._places: dict[ObjectRef, tuple[str, Rank]] = {}

    def __contains__(self, ref: ObjectRef) -> bool:
        return ref in self._places

    def of(self, class_name: str) -> Sequence[Rank]:
        return self._by_class.get(class_name, ())

    def leave(self, ref: ObjectRef) -> None:
        if place := self._places.pop(ref, None):
            line = self._by_class[place[0]]
            del line[bisect_left(line, place[1])]
            if not line:
                del self._by_class[place[0]]

    def join(self, class_name: str, rank: Rank) -> None:
        self._places[rank.ref] = class_name, rank
        insort(self._by_class.setdefault(class_name, []), rank)
