"""The bookings: blocks that reservations are to have on certain nodes from a later time."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from gpuhold.api.reservations import Reservation, ReservationStatus
from gpuhold.rules.cache.index import Index


class Booking(NamedTuple):
    reservation: Reservation
    start: datetime
    end: datetime
    # By node.
    units: Mapping[str, int]


def booking_of(reservation: Reservation | None, planned: ReservationStatus | None) -> Booking | None:
    """With a write in flight it has both what is stored and what it is getting."""
    if not reservation or not reservation.lifetime.start_at or reservation.closed_at:
        return None
    statuses = [each for each in (reservation.status, planned) if each and each.booked_nodes]
    ends = [each.granted_until for each in statuses if each.granted_until]
    units: dict[str, int] = {}
    for node in (node for each in statuses for node in each.booked_nodes or ()):
        units[node.node_name] = max(units.get(node.node_name, 0), node.blocks * reservation.count)
    return Booking(reservation, reservation.lifetime.start_at, max(ends), units) if ends else None


class Calendar:
    def __init__(self) -> None:
        self.bookings: dict[str, Booking] = {}
        # By node and class: each start of a booking there, with the units that are left then.
        self.room_at_starts: dict[str, dict[str, list[tuple[datetime, int]]]] = {}
        self._on_node: Index[str, str] = Index()
        self._of_class: Index[str, str] = Index()

    def on(self, node: str) -> list[Booking]:
        return [self.bookings[key] for key in self._on_node[node]] if node in self._on_node else []

    def of_class(self, class_name: str) -> Collection[str]:
        return self._of_class[class_name]

    def replace(self, key: str, new: Booking | None) -> Booking | None:
        """Returns the one that it replaces."""
        if old := self.bookings.pop(key, None):
            self._of_class.discard(old.reservation.class_name, key)
            for node in old.units:
                self._on_node.discard(node, key)
        if new:
            self.bookings[key] = new
            self._of_class.add(new.reservation.class_name, key)
            for node in new.units:
                self._on_node.add(node, key)
        return old
