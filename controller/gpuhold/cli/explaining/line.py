"""What `explain` says of an order's place in line. Tenants read that from the class's status, which names nobody."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from gpuhold.api import names
from gpuhold.api.catalog import GPUClass, PlaceInLine
from gpuhold.api.claims import Claim
from gpuhold.cli.output import Block, Field, plural, some, stamp
from gpuhold.cli.session import Order
from gpuhold.rules.cache.line import rank_of
from gpuhold.rules.cache.queues import place_in_line
from gpuhold.rules.cache.view import View


class Standing(NamedTuple):
    line: Sequence[PlaceInLine]
    # Whether the line may be longer than what is known of it.
    is_cut: bool
    # The places that can be its own, from 0. Without names, equal orders of the same second look alike.
    places: Sequence[int]

    @property
    def ahead(self) -> Sequence[PlaceInLine]:
        return self.line[: self.places[0]] if self.places else self.line

    @property
    def latest_place(self) -> int | None:
        """From 1. None if it can lie beyond what is known."""
        last = self.places[-1] + 1 if self.places else None
        return None if self.is_cut and last == len(self.line) else last


def standing_of(view: View, order: Order, *, sees_all: bool) -> Standing | None:
    """None unless it waits for units, and also while the class's status has yet to say so."""
    if order.ref not in view.lines or order.class_name not in view.classes:
        return None
    if sees_all:
        ranks = view.lines.of(order.class_name)
        places = [number for number, rank in enumerate(ranks) if rank.ref == order.ref]
        return Standing([place_in_line(view, rank) for rank in ranks], False, places)
    line = view.classes[order.class_name].status.queue or ()
    own, account = place_in_line(view, rank_of(order, 0)), view.account_of(order.namespace)
    places = [number for number, each in enumerate(line) if replace(each, priority=0) == own]
    if account:
        priority = max((each.priority for each in account.status.budgets if each.priority is not None), default=0)
        places = [number for number in places if line[number].priority == priority]
    is_cut = len(line) >= names.PLACES_SHOWN
    return Standing(line, is_cut, places) if places or is_cut else None


def standing_data(standing: Standing | None) -> dict[str, Any] | None:
    if not standing:
        return None
    line, is_cut, places = standing
    return {
        "place": places[0] + 1 if places else None,
        "latestPlace": standing.latest_place,
        "length": None if is_cut else len(line),
        "ordersAhead": len(standing.ahead),
        "unitsAhead": sum(each.units for each in standing.ahead),
    }


def line_fields(view: View, order: Order, standing: Standing | None, now: datetime) -> list[Block]:
    if not standing:
        return []
    notes = _earmark_notes(view.classes[order.class_name], order, standing, now)
    return [Field("Line:", _place_text(standing)), *(Field("Note:", each) for each in notes)]


def _place_text(standing: Standing) -> str:
    (line, is_cut, places), ahead = standing, standing.ahead
    units = plural(sum(each.units for each in ahead), "unit")
    if not places:
        return f"behind the first {len(line)} orders, which wait for {units}"
    own, first, last = line[places[0]], places[0] + 1, standing.latest_place
    span = f"{first} or later" if last is None else f"{first} to {last}" if last > first else first
    text = f"place {span} of {'at least ' if is_cut else ''}{len(line)}"
    if not ahead:
        return text
    lost = 0 if own.lost else sum(each.lost for each in ahead)
    higher = sum(each.lost == own.lost and each.priority > own.priority for each in ahead)
    causes = {"after a loss": lost, "by priority": higher, "by age": len(ahead) - lost - higher}
    counts = ", ".join(f"{count} {cause}" for cause, count in causes.items() if count)
    return f"{text}, behind {plural(len(ahead), 'order')} for {units} ({counts})"


def _earmark_notes(gpu_class: GPUClass, order: Order, standing: Standing, now: datetime) -> Iterator[str]:
    if isinstance(order, Claim) and order.lost:
        yield "it has lost its units, so it goes before every new order"
        return
    if own := order.status.earmarks:
        units, nodes = plural(sum(each.units for each in own), "unit"), some(each.node_name for each in own)
        how = "as idle claims are moved away" if own[0].making_room else "as they come free"
        yield f"{units} on {nodes} are kept for it {how}, unbilled"
        return
    for number, each in enumerate(standing.line, start=1):
        if each.earmarks and not each.lost:
            yield f"units that come free may be kept for the order at place {number}, which waits for {each.units}"
    if (patience := gpu_class.earmark_after) is not None and (due := rank_of(order, 0).since + patience) > now:
        yield (
            f"from {stamp(due)} it may collect units as they come free, "
            "if there are nodes that could fit it and no order ahead of it collects"
        )
