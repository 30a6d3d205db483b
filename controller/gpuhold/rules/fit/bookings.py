"""Whether a reservation may be booked for later, and on which nodes."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct

from gpuhold.api.lifetimes import duration_text, parse_duration, time_text
from gpuhold.api.names import Reason
from gpuhold.api.reservations import Reservation
from gpuhold.api.scheduling import matches
from gpuhold.rules.cache.changes import Changes
from gpuhold.rules.cache.future_room import MARGIN, Timeline, timeline
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.blocks import share_out
from gpuhold.rules.fit.order_checks import Failure
from gpuhold.rules.output.refusals import Refusal
from gpuhold.rules.output.wording import blocks_of

_LONGEST_ADVANCE = timedelta(days=366)
_SECOND = timedelta(seconds=1)


class Window(Struct, frozen=True):
    """The units that a booking wants on a node, and for when. As a wake condition: a node has gained room for them."""

    class_name: str
    units: int
    start: datetime
    end: datetime

    @property
    def topics(self) -> tuple[str]:
        return (self.class_name,)

    @property
    def label_needs(self) -> None:
        return None

    def is_met(self, view: View) -> bool:
        return True  # Finding out would be the whole search, which the look itself makes.

    def is_met_by(self, view: View, changes: Changes) -> bool:
        nodes = (
            node for node in changes.room[self.class_name] if self.class_name in view.serving.by_node.get(node, ())
        )
        return any(self.room_on(view, node) >= self.units for node in nodes)

    def timeline_of(self, view: View, node: str) -> Timeline:
        resource = view.classes[self.class_name].resource
        promised = view.set_aside.total(node, self.class_name) + view.earmarked_units(node, self.class_name)
        return timeline(view, node, resource, promised=promised)

    def room_on(self, view: View, node: str) -> int:
        return self.timeline_of(view, node).room_between(self.start, self.end)


def check_advance(view: View, reservation: Reservation, start: datetime, ordered: datetime) -> Failure | None:
    """A booking keeps units from others and costs nothing, so a budget has to allow it."""
    budgets = [each for each in view.budgets_of(reservation.namespace) if each.terms.max_advance]
    if not budgets:
        message = "a later start needs a GPUBudget with maxAdvance; leave out startAt, or ask your administrator"
        return Failure(Refusal(Reason.MAX_ADVANCE, message))
    advance, name = min((min(parse_duration(each.terms.max_advance), _LONGEST_ADVANCE), each.name) for each in budgets)
    if start > ordered + advance:
        message = (
            f"GPUBudget {name} allows a start at most {duration_text(advance)} after the order, "
            f"so by {time_text(ordered + advance)}; choose an earlier one, or order it later"
        )
        return Failure(Refusal(Reason.MAX_ADVANCE, message))
    return None


def place_booking(view: View, reservation: Reservation, window: Window, blocks: int) -> Counter[str] | Failure:
    """By node: how many more blocks it books there."""
    gpu_class = view.classes[reservation.class_name]
    rooms = ((node, window.room_on(view, node)) for node in _nodes(view, reservation))
    found = share_out(gpu_class, (each for each in rooms if each[1] >= window.units), window.units, blocks)
    if found:
        return found
    later = _earliest_start(view, reservation, window, blocks)
    advice = f"the earliest start that fits is {time_text(later)}" if later else "no later start would fit either"
    times = f"from {time_text(window.start)} until {time_text(window.end)}"
    return Failure(
        Refusal(Reason.CAPACITY, f"there is no room for {blocks_of(blocks, reservation)} {times}; {advice}"), (window,)
    )


def _nodes(view: View, reservation: Reservation) -> Iterator[str]:
    """Those that are busy now come first, which leaves the units that are free now to orders without an end."""
    free = view.free_units(reservation.class_name).by_node
    for node in sorted(free, key=lambda name: (free[name], name)):
        if matches(reservation.node_selector, view.nodes[node].labels):
            yield node


def _earliest_start(view: View, reservation: Reservation, window: Window, blocks: int) -> datetime | None:
    """A node's room for a window changes only where that clears the end of a use, or comes to touch a booking."""
    length, fitting = window.end - window.start, 0
    changes: Counter[datetime] = Counter()
    for node in _nodes(view, reservation):
        future = window.timeline_of(view, node)
        moments = {each.end + MARGIN for each in future.holds + future.bookings}
        moments.update(each.start - MARGIN - length + _SECOND for each in future.bookings)
        before = 0
        for moment in [window.start, *sorted(each for each in moments if each > window.start)]:
            after = max(future.room_between(moment, moment + length), 0) // window.units
            changes[moment] += after - before
            before = after
    for moment in sorted(changes):
        fitting += changes[moment]
        if fitting >= blocks:
            return moment
    return None
