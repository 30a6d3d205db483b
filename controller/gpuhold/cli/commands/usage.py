"""kubectl gpu usage"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import DecodeError
from msgspec.json import Decoder

from gpuhold.api import kinds
from gpuhold.api.claims import Claim, usage_record_name
from gpuhold.api.reservations import Reservation
from gpuhold.api.usage import Usage, UsageRecord
from gpuhold.cli import arguments
from gpuhold.cli.command import Command
from gpuhold.cli.output import Cell, Report, Table, stamp, tell
from gpuhold.cli.session import CommandError, ForbiddenError, Session
from gpuhold.kube.reflector import header_of
from gpuhold.rules.cache.billing import last_period, usage_of

# Time is summed in whole ticks, so that adjoining windows add up exactly.
_TICK = timedelta(microseconds=1)
_TICKS_PER_HOUR = timedelta(hours=1) // _TICK
_FIELDS = {
    "namespace": "namespace",
    "class": "class_name",
    "claim": "claim",
    "reservation": "reservation",
    "type": "type",
}

_records = Decoder(UsageRecord)


class Window(NamedTuple):
    start: datetime
    # Not included.
    end: datetime


class Meter:
    """Sums holds as records stream by. Claims must be listed before records: a hold that has left its claim by
    then already has its record, and one that ends later is still found in its claim."""

    def __init__(
        self,
        window: Window,
        by: Sequence[str],
        claims: Iterable[Claim],
        now: datetime,
        reservations: Iterable[Reservation] = (),
    ) -> None:
        self._window = window
        self._fields = [_FIELDS[name] for name in by]
        self._ticks: Counter[tuple[str, ...]] = Counter()
        by_key = {each.key: each for each in reservations}
        holds = ((claim, _hold(claim, by_key.get(claim.reservation), now)) for claim in claims)
        self._unrecorded = {usage_record_name(claim): hold for claim, hold in holds if hold}

    def add(self, record: UsageRecord) -> None:
        """A record replaces what its claim said, since it knows the end."""
        self._unrecorded.pop(record.metadata.name, None)
        self._count(record.spec)

    def hours(self) -> list[tuple[tuple[str, ...], float]]:
        while self._unrecorded:
            self._count(self._unrecorded.popitem()[1])
        return [(group, self._ticks[group] / _TICKS_PER_HOUR) for group in sorted(self._ticks)]

    def _count(self, hold: Usage) -> None:
        span = min(hold.until, self._window.end) - max(hold.since, self._window.start)
        if span > timedelta(0):
            self._ticks[tuple(getattr(hold, name) for name in self._fields)] += hold.count * (span // _TICK)


async def run(session: Session, options: Namespace) -> Report:
    """Sums GPU-hours (units times hours held, running or not) from usage records and live holds, by namespace and
    class unless told otherwise, for all namespaces unless -n names one. A DATE is 2026-12 or 2026-12-01, which mean
    their first instant in UTC, or RFC 3339 such as 2026-12-01T09:30:00+01:00."""
    namespace = "" if options.all_namespaces else options.namespace or ""
    try:
        await session.probe(kinds.USAGE_RECORD)
    except ForbiddenError:
        raise CommandError("Only administrators may read usage records. Ask yours for a statement.") from None
    now = session.now().replace(microsecond=0)
    window, by = window_of(options, now), grouping(options.by)

    claims = await session.claims(namespace)
    reservations = await session.reservations(namespace) if any(claim.reservation for claim in claims) else []
    meter, unreadable = Meter(window, by, claims, now, reservations), False
    query = {"fieldSelector": f"spec.namespace={namespace}"} if namespace else None
    async for raw in session.items(kinds.USAGE_RECORD, query=query):
        try:
            meter.add(_records.decode(raw))
        except DecodeError as error:
            tell(f"error: usage record {header_of(raw).name} is unreadable and not counted: {error}", "red")
            unreadable = True
    report = _report(meter.hours(), window, by, options.output)
    report.failed = unreadable
    return report


def window_of(options: Namespace, now: datetime) -> Window:
    if options.month:
        if options.start or options.end:
            raise CommandError("--month is a whole window. Leave out --from and --to, or --month.")
        return Window(*options.month)
    end = options.end or now
    # --to 2027-01 by itself means December.
    last = end - _TICK if options.end and end.year > 1 else end
    start = options.start or last.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    if options.start and start >= end:
        raise CommandError(
            f"The window from {stamp(start)} to {stamp(end)} is empty: it ends as --to begins, or now. "
            "For one month use --month; for one day, give the next day as --to."
        )
    return Window(start, end)


def grouping(chosen: Sequence[str] | None) -> list[str]:
    """The name of a claim or a reservation means nothing without its namespace."""
    chosen = chosen or ("namespace", "class")
    implied = ["namespace"] if {"claim", "reservation"} & set(chosen) and "namespace" not in chosen else []
    return list(dict.fromkeys([*implied, *chosen]))


def _hold(claim: Claim, reservation: Reservation | None, now: datetime) -> Usage | None:
    status = claim.status
    # The blocks of a batch that has not been granted may yet be deleted unbilled.
    if not status.held_since or (reservation and claim.batch == reservation.next_batch):
        return None
    deleted = [claim.deleted]
    if reservation and not reservation.status.used_units:
        deleted.append(reservation.deleted)
    is_in_use = status.attached_to or status.deleted_in_use
    # The binder will end the hold of a deleted, unused claim at its deletion, however late it gets to it.
    until = status.held_until or (now if is_in_use else min(filter(None, deleted), default=now))
    return usage_of(claim, last_period(claim, until))


def _report(sums: list[tuple[tuple[str, ...], float]], window: Window, by: list[str], output: str | None) -> Report:
    """Builds only the form that was asked for, since there can be a row for each of a great many claims."""
    start, end, total = stamp(window.start), stamp(window.end), sum(hours for _, hours in sums)
    rows: list[tuple[Cell, ...]]
    if output == "csv":
        rows = [(*group, f"{hours:.6f}", start, end) for group, hours in sums]
        return Report(None, [Table((*by, "gpu_hours", "from", "to"), rows)])
    if output:
        items = [dict(zip(by, group, strict=True), gpuHours=round(hours, 6)) for group, hours in sums]
        return Report({"from": start, "to": end, "gpuHours": round(total, 6), "items": items}, [])
    rows = [(*group, f"{hours:9.2f}") for group, hours in sums]
    table = Table((*(name.upper() for name in by), "GPU-HOURS"), rows)
    return Report(None, [table], [f"{total:.2f} GPU-hours from {start} up to {end}."])


def _add_arguments(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--from", dest="start", type=arguments.moment, metavar="DATE", help="included (default: the month's start)")
    flag("--to", dest="end", type=arguments.moment, metavar="DATE", help="not included (default: now)")
    flag("--month", type=arguments.month, metavar="YYYY-MM", help="one whole month, instead of --from and --to")
    flag("--by", type=arguments.groupings, action="extend", metavar="A,B", help=f"of {','.join(arguments.GROUPINGS)}")


COMMAND = Command(
    name="usage",
    summary="GPU-hours for invoices (administrators)",
    examples=(
        "",
        "--month 2026-12 -o csv",
        "--from 2026-12-01 --to 2026-12-08 --by claim -n acme",
        "--by reservation,type",
    ),
    run=run,
    add_arguments=_add_arguments,
    formats=("json", "yaml", "csv"),
)
