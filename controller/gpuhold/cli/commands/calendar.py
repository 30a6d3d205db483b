"""kubectl gpu calendar"""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from rich.text import Text

from gpuhold.api import kinds
from gpuhold.api.catalog import GPUClass
from gpuhold.api.lifetimes import duration_text
from gpuhold.cli import arguments, times
from gpuhold.cli.command import Command
from gpuhold.cli.output import Block, Cell, Report, Table, draws_blocks, plural, some, stamp
from gpuhold.cli.session import FLEET, CommandError, ForbiddenError, Session
from gpuhold.cli.timing import TIME_HELP, day_note
from gpuhold.cli.views.calendar import AT_RISK, BOOKED, HELD, Entry, Step, entries_of, steps_of
from gpuhold.cli.views.lifetimes import stamp_or_none
from gpuhold.rules.cache.view import View

_USUAL_SPAN = timedelta(weeks=4)
_CELLS, _BAR, _MOST_ROWS = 28, 24, 20
_FREE = "Free"
# On a terminal, in a pipe, and the colour.
_LOOKS = {HELD: ("█", "#", "green"), BOOKED: ("▒", "=", "cyan"), AT_RISK: ("▞", "?", "red"), _FREE: ("·", ".", "dim")}


class Window(NamedTuple):
    start: datetime
    end: datetime


async def run(session: Session, options: Namespace) -> Report:
    """Draws each class's holds and bookings over time, and how many units are free when. Tenants get their own
    namespace's holds and bookings. Times are in UTC."""
    view, namespace = None, session.namespace if options.namespace else ""
    with suppress(ForbiddenError):
        await session.probe(kinds.NODE)
        view = await session.view([*FLEET, kinds.RESERVATION])
    sees_all = view is not None
    if not view:
        namespace = session.namespace
        view = await session.view_in(namespace, [kinds.CLASS, kinds.CLAIM, kinds.RESERVATION])
    if options.class_name and options.class_name not in view.classes:
        raise CommandError(
            f"There is no class {options.class_name}. The catalog has: {some(view.classes) or 'nothing'}."
        )
    classes = [each for name, each in sorted(view.classes.items()) if options.class_name in (None, name)]
    return draw(view, classes, window_of(options, session.now()), namespace, sees_all=sees_all)


def window_of(options: Namespace, now: datetime) -> Window:
    start = max(options.start.at(now) if options.start else now, now).replace(microsecond=0)
    end = options.end.at(now, options.start and start) if options.end else start + (options.duration or _USUAL_SPAN)
    if end <= start:
        raise CommandError(
            f"The end, {stamp(end)}, is not after {stamp(start)}.{day_note(options.end)} "
            "For the past, use 'kubectl gpu usage'."
        )
    return Window(start, end)


def draw(view: View, classes: list[GPUClass], window: Window, namespace: str, *, sees_all: bool) -> Report:
    """`namespace` chooses the orders that are listed. The free units are those of the whole cluster."""
    items, left_out = [], 0
    blocks: list[Block] = []
    for gpu_class in classes:
        everything = entries_of(view, gpu_class.name)
        entries = [each for each in everything if namespace in ("", each.namespace) and _touches(each, *window)]
        steps = steps_of(view, gpu_class, everything, *window) if sees_all else []
        orders = [_entry_data(each) for each in entries]
        items.append({"name": gpu_class.name, "orders": orders, "steps": list(map(_step_data, steps)) or None})
        rows = _with_endless_holds_summed(entries)
        left_out += max(len(rows) - _MOST_ROWS, 0) + max(len(steps) - _MOST_ROWS, 0)
        free = (
            "" if sees_all or gpu_class.status.free is None else f": {plural(gpu_class.status.free, 'unit')} free now"
        )
        blocks += ["", Text.assemble((f"Class {gpu_class.name}", "bold"), free)]
        if rows:
            headers = ("ORDER", "STATE", "UNITS", "FROM", "UNTIL", "WHEN")
            blocks.append(Table(headers, [_entry_row(each, window) for each in rows[:_MOST_ROWS]]))
        if steps:
            headers = ("FROM", "HELD", "BOOKED", "FREE", "LARGEST", "UNITS")
            blocks += [*([""] if rows else []), Table(headers, [_step_row(each) for each in steps[:_MOST_ROWS]])]

    legend = Text("   ").join(Text.assemble(_cells(state, 1), f" {state}") for state in _LOOKS)
    cell = duration_text((window.end - window.start) / _CELLS)
    hints: list[str | Text] = [legend, f"WHEN runs from {stamp(window.start)} to {stamp(window.end)}, {cell} a cell."]
    if not sees_all:
        hints.append("Only your own orders are shown. A booking that is refused names the earliest start that fits.")
    if left_out:
        hints.append(f"{plural(left_out, 'further row')} left out; -o yaml has all.")
    return Report({"from": window.start, "until": window.end, "items": items}, blocks[1:], hints)


def _touches(entry: Entry, start: datetime, end: datetime) -> bool:
    return (not entry.start or entry.start < end) and (not entry.end or start < entry.end)


def _with_endless_holds_summed(entries: list[Entry]) -> list[Entry]:
    """There can be thousands, and their rows would all look alike."""
    endless = [each for each in entries if not each.end]
    if len(endless) < 2:
        return entries
    summed = Entry("", f"({len(endless)} holds)", HELD, sum(each.units for each in endless), None, None)
    return [summed, *(each for each in entries if each.end)]


def _cells(state: str, count: int) -> Text:
    block, letter, style = _LOOKS[state]
    return Text((block if draws_blocks() else letter) * count, style)


def _entry_row(entry: Entry, window: Window) -> tuple[Cell, ...]:
    edges = [window.start + (window.end - window.start) * number / _CELLS for number in range(_CELLS + 1)]
    covered = [_touches(entry, *cell) for cell in pairwise(edges)]
    before, during = covered.index(True), sum(covered)
    line = Text.assemble(_cells(_FREE, before), _cells(entry.state, during), _cells(_FREE, _CELLS - before - during))
    name = "/".join(filter(None, [entry.namespace, entry.name]))
    return name, entry.state, entry.units, stamp_or_none(entry.start), stamp_or_none(entry.end), line


def _step_row(step: Step) -> tuple[Cell, ...]:
    parts = {HELD: step.held, BOOKED: step.booked, _FREE: step.free}
    scale = min(_BAR / (sum(parts.values()) or 1), 1)
    bar = Text.assemble(*(_cells(state, max(round(units * scale), 1)) for state, units in parts.items() if units))
    return stamp(step.start), *step[1:], bar


def _entry_data(entry: Entry) -> dict[str, Any]:
    return dict(zip(("namespace", "name", "state", "units", "from", "until"), entry, strict=True))


def _step_data(step: Step) -> dict[str, Any]:
    return dict(zip(("from", "held", "booked", "free", "largest"), step, strict=True))


def _add_arguments(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--class", dest="class_name", type=arguments.name, metavar="CLASS", help="default: every class")
    flag("--from", dest="start", type=times.when, metavar="TIME", help=f"default: now. {TIME_HELP}")
    flag = parser.add_mutually_exclusive_group().add_argument
    flag("--for", dest="duration", type=times.duration, metavar="SPAN", help="default: 4w")
    flag("--until", dest="end", type=times.when, metavar="TIME", help="instead of --for")


COMMAND = Command(
    name="calendar",
    summary="holds, bookings and free units over time",
    examples=("", "--class h100 --from monday --for 2w"),
    run=run,
    add_arguments=_add_arguments,
)
