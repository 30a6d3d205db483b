"""How many units a node will have free at later times, given the ends of its holds and its bookings."""

from datetime import datetime, timedelta
from typing import NamedTuple

from gpuhold.api.maintenance import Maintenance
from gpuhold.api.meta import EPOCH
from gpuhold.api.reservations import Reservation
from gpuhold.rules.cache.calendar import Booking
from gpuhold.rules.cache.view import View

# Between the end of one use and a booked start. The pods of the first may take two minutes to leave.
MARGIN = timedelta(minutes=5)


class Use(NamedTuple):
    units: int
    start: datetime
    end: datetime


class Timeline(NamedTuple):
    """Of one resource on one node."""

    # What is served, less all that has no end.
    lasting_room: int
    holds: list[Use]
    bookings: list[Use]

    def room_at(self, moment: datetime) -> int:
        uses = self.holds + self.bookings
        return self.lasting_room - sum(each.units for each in uses if each.start <= moment < each.end + MARGIN)

    def room_between(self, start: datetime, end: datetime) -> int:
        """For a booking."""
        beside = self.room_beside_bookings(end, after=start)
        return self.room_at(start) if beside is None else min(self.room_at(start), beside)

    def room_beside_bookings(self, end: datetime | None, after: datetime = EPOCH) -> int | None:
        """For a hold with that end. None if it would meet no booking. Room shrinks only where a booking starts."""
        starts = (
            each.start for each in self.bookings if after <= each.start and (not end or each.start < end + MARGIN)
        )
        return min(map(self.room_at, starts), default=None)


def timeline(view: View, node: str, resource: str, *, promised: int = 0, ignoring: str = "") -> Timeline:
    """For a new promise: whatever is in flight counts, and so do the `promised` units. `ignoring` is a reservation."""
    holds = _holds_that_end(view, node, resource)
    room = view.room(node, resource) - view.renamed_units(node, resource) - promised
    bookings = [each for owner, each in _bookings(view, node, resource) if owner.key != ignoring]
    return Timeline(room + sum(each.units for each in holds), holds, bookings)


def room_at_starts(view: View, node: str, class_name: str, resource: str) -> list[tuple[datetime, int]]:
    future = timeline(view, node, resource, promised=view.set_aside.total(node, class_name))
    return sorted((each.start, future.room_at(each.start)) for each in future.bookings)


def booked_units_left(view: View, reservation: Reservation, node: str) -> int:
    """How many units its booking can still count on there. Older bookings go first, and nothing tentative counts."""
    resource, booking = (
        view.serving.by_node.get(node, {}).get(reservation.class_name),
        view.calendar.bookings[reservation.key],
    )
    maintenance = view.maintenances.get(node)
    if maintenance and is_back_for(maintenance, booking):
        return booking.units.get(node, 0)  # It takes no new holds meanwhile, so the units stay free.
    if not resource or not reservation.node_selector.items() <= view.nodes[node].labels.items():
        return 0
    account, holds = view.ledger.account(node, resource), _holds_that_end(view, node, resource)
    stored = (each for each in view.claims_on(node) if each.holds and each.resource == resource)
    held = sum(each.count for each in stored if not view.is_tentative(each))
    room = view.supply.served(node, resource) - view.renamed_units(node, resource) - account.raw - held
    age = reservation.created, reservation.key
    older = [use for each, use in _bookings(view, node, resource) if (each.created, each.key) < age]
    return max(
        Timeline(room + sum(each.units for each in holds), holds, older).room_between(booking.start, booking.end), 0
    )


def is_back_for(maintenance: Maintenance, booking: Booking) -> bool:
    return maintenance.is_over(booking.start - MARGIN)


def _holds_that_end(view: View, node: str, resource: str) -> list[Use]:
    holds = (each for each in view.claims_on(node) if each.holds and each.resource == resource)
    return [
        Use(each.count, EPOCH, end) for each in holds if not view.is_tentative(each) and (end := view.firm_end(each))
    ]


def _bookings(view: View, node: str, resource: str) -> list[tuple[Reservation, Use]]:
    return [
        (each.reservation, Use(each.units[node], each.start, each.end))
        for each in view.calendar.on(node)
        if (gpu_class := view.classes.get(each.reservation.class_name)) and gpu_class.resource == resource
    ]
