"""What is held, booked and free of a class over time."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from gpuhold.api.catalog import GPUClass
from gpuhold.api.names import Reason
from gpuhold.api.reservations import ReservationPhase
from gpuhold.rules.cache.future_room import MARGIN, timeline
from gpuhold.rules.cache.view import View

HELD, BOOKED, AT_RISK = "Held", "Booked", "AtRisk"


class Entry(NamedTuple):
    namespace: str
    # Such as train or reservation/team.
    name: str
    state: str
    units: int
    # None for what is held now, and for what has no end.
    start: datetime | None
    end: datetime | None


class Step(NamedTuple):
    """Units from one moment until the next step."""

    start: datetime
    held: int
    booked: int
    free: int
    # The most that are free on one node.
    largest: int


def entries_of(view: View, class_name: str) -> list[Entry]:
    """With the ends that bookings can rely on, which an idle timeout is not."""
    entries = []
    blocks: Counter[str] = Counter()
    for claim in view.claims.values():
        if claim.class_name == class_name and claim.holds and not claim.spot and not view.is_tentative(claim):
            if claim.reservation:
                blocks[claim.reservation] += claim.count
            else:
                entries.append(Entry(claim.namespace, claim.name, HELD, claim.count, None, view.firm_end(claim)))
    for key, units in blocks.items():
        namespace, _, name = key.partition("/")
        end = view.reservations[key].status.granted_until if key in view.reservations else None
        entries.append(Entry(namespace, f"reservation/{name}", HELD, units, None, end))
    for key in view.calendar.of_class(class_name):
        reservation, start, end, by_node = view.calendar.bookings[key]
        if reservation.status.phase is ReservationPhase.SCHEDULED:
            is_at_risk = reservation.waiting and reservation.waiting.reason == Reason.BOOKING_AT_RISK
            state = AT_RISK if is_at_risk else BOOKED
            name = f"reservation/{reservation.name}"
            entries.append(Entry(reservation.namespace, name, state, sum(by_node.values()), start, end))
    return sorted(entries, key=lambda each: (_order(each.start, -1), _order(each.end, 1), each.namespace, each.name))


def steps_of(view: View, gpu_class: GPUClass, entries: list[Entry], start: datetime, end: datetime) -> list[Step]:
    """Units count until five minutes after their end, since no booking can start on them sooner."""
    taken: dict[datetime, Counter[str]] = {start: Counter()}
    for each in entries:
        state = HELD if each.state == HELD else BOOKED
        for moment, units in (each.start or start, each.units), (each.end and each.end + MARGIN, -each.units):
            if moment:
                taken.setdefault(max(moment, start), Counter())[state] += units
    rooms: dict[datetime, dict[str, int]] = {}
    for node, moment, room in _rooms(view, gpu_class, start):
        rooms.setdefault(moment, {})[node] = room

    steps: list[Step] = []
    total: Counter[str] = Counter()
    free: dict[str, int] = {}
    for moment in sorted(each for each in {*taken, *rooms} if each < end):
        total.update(taken.get(moment, ()))
        free |= rooms.get(moment, {})
        step = Step(moment, total[HELD], total[BOOKED], sum(free.values()), max(free.values(), default=0))
        if not steps or step[1:] != steps[-1][1:]:
            steps.append(step)
    return steps


def _rooms(view: View, gpu_class: GPUClass, start: datetime) -> Iterator[tuple[str, datetime, int]]:
    """Each change to the room of each node that takes new holds, as the binder judges a booking."""
    for node in view.free_units(gpu_class.name).by_node:
        future = timeline(view, node, gpu_class.resource, promised=view.earmarked_units(node, gpu_class.name))
        moments = {moment for use in future.holds + future.bookings for moment in (use.start, use.end + MARGIN)}
        for moment in {start, *(each for each in moments if each > start)}:
            yield node, moment, max(future.room_at(moment), 0)


def _order(moment: datetime | None, where_none_goes: int) -> tuple[int, float]:
    return (0, moment.timestamp()) if moment else (where_none_goes, 0)
