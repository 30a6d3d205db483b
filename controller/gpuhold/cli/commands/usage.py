"""kubectl gpu usage"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from datetime import datetime

from msgspec import DecodeError
from msgspec.json import Decoder

from gpuhold.api import kinds
from gpuhold.api.usage import MONTH, UsageRecord, period_start
from gpuhold.cli import arguments, times
from gpuhold.cli.billing.accounts import add_account, check_accounts_can_answer
from gpuhold.cli.billing.records import RecordReader, swept_within
from gpuhold.cli.billing.reports import STATEMENT_GROUPINGS, statement, usage_report
from gpuhold.cli.billing.tally import TICK, Tally, Window
from gpuhold.cli.command import Command
from gpuhold.cli.output import Report, stamp, tell
from gpuhold.cli.session import CommandError, ForbiddenError, Session
from gpuhold.kube.reflector import header_of
from gpuhold.rules.cache.view import View

_ATTEMPTS = 3

_records = Decoder(UsageRecord)


async def run(session: Session, options: Namespace) -> Report:
    """Sums GPU-hours (units times hours held, running or not), and with --cost what they cost, by namespace and class
    unless told otherwise. Administrators get all namespaces unless -n names one. Others get this month and the last of
    their own namespace. A DATE is 2026-12 or 2026-12-01, which mean their first instant in UTC, or RFC 3339 such as
    2026-12-01T09:30:00+01:00."""
    if options.statement and (options.by or options.all_namespaces):
        raise CommandError("A statement is for one namespace, and has its own lines. Leave out -A and --by.")
    try:
        await session.probe(kinds.USAGE_RECORD)
        may_read_records = True
    except ForbiddenError:
        may_read_records = False
    now = session.now().replace(microsecond=0)
    is_complete = True
    if may_read_records:
        namespace = session.namespace if options.namespace or options.statement else ""
        tally, is_complete = await _from_records(session, options, namespace, now)
    else:
        tally = tally_for(options, now)
        check_accounts_can_answer(tally, now)
        for account in await session.accounts(session.namespace):
            add_account(tally, account, now)
    is_statement = options.statement and not options.output
    report = statement(tally, session.namespace, now) if is_statement else usage_report(tally, options.output)
    if not (may_read_records or options.namespace or options.all_namespaces or is_statement):
        report.hints.append(f"That is namespace {session.namespace} alone. Name another of yours with -n.")
    report.failed = not is_complete
    return report


async def _from_records(session: Session, options: Namespace, namespace: str, now: datetime) -> tuple[Tally, bool]:
    """And whether every record was readable."""
    query = {"fieldSelector": f"spec.namespace={namespace}"} if namespace else None
    for _ in range(_ATTEMPTS):
        tally, unreadable = tally_for(options, now), []
        view = await _holds(session, namespace, tally.by)
        reader = RecordReader(tally, view, now)
        async for raw in session.items(kinds.USAGE_RECORD, query=query):
            try:
                reader.add(_records.decode(raw))
            except DecodeError as error:
                unreadable.append(f"error: usage record {header_of(raw).name} is unreadable and not counted: {error}")
        # A record that was swept meanwhile could be in neither list.
        later = await session.view_in(namespace, [], if_possible=[kinds.ACCOUNT])
        before, after = (swept_within(each.accounts.values(), tally.window, now) for each in (view, later))
        if before == after:
            for warning in reader.finish():
                tell(f"warning: {warning}.", "yellow")
            for problem in unreadable:
                tell(problem, "red")
            return tally, not unreadable
    raise CommandError("The binder is sweeping records of this window. Try again in a minute.")


async def _holds(session: Session, namespace: str, by: Sequence[str]) -> View:
    """Other kinds than claims are asked for only where they matter, so that a narrow role for invoices is enough."""
    wanted = [kinds.CLAIM]
    if "budget" in by:
        wanted.append(kinds.BUDGET)
    if any(each == "budget" or each.startswith(arguments.LABEL_GROUPING) for each in by):
        wanted.append(kinds.NAMESPACE)
    view = await session.view_in(namespace, wanted, if_possible=[kinds.RESERVATION, kinds.ACCOUNT])
    if not view.reservations and any(claim.reservation for claim in view.claims.values()):
        await session.reservations(namespace)  # Raises if they were left out, since blocks are billed by them.
    return view


def tally_for(options: Namespace, now: datetime) -> Tally:
    by = STATEMENT_GROUPINGS if options.statement else grouping(options.by)
    # A price means nothing without its currency.
    return Tally(window_of(options, now), by, with_cost=options.cost or "price" in by)


def window_of(options: Namespace, now: datetime) -> Window:
    if options.month:
        if options.start or options.end:
            raise CommandError("--month is a whole window. Leave out --from and --to, or --month.")
        return Window(*options.month)
    end = options.end or now
    # --to 2027-01 by itself means December.
    last = end - TICK if options.end and end.year > 1 else end
    start = options.start or period_start(last, MONTH)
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


def _add_arguments(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--from", dest="start", type=times.moment, metavar="DATE", help="included (default: the month's start)")
    flag("--to", dest="end", type=times.moment, metavar="DATE", help="not included (default: now)")
    flag("--month", type=times.month, metavar="YYYY-MM", help="one whole month, instead of --from and --to")
    flag("--by", type=arguments.groupings, action="extend", metavar="A,B", help=f"of {', '.join(arguments.GROUPINGS)}")
    flag("--cost", action="store_true", help="add the cost, with a row for each currency")
    flag("--statement", action="store_true", help="one namespace's bill: a line for each class, type and price")


COMMAND = Command(
    name="usage",
    summary="GPU-hours, their cost, and a month's statement",
    examples=(
        "",
        "--cost --month 2026-12 -o csv",
        "--statement --month 2026-12 -n acme",
        "--from 2026-12-01 --to 2026-12-08 --by claim -n acme",
        "--cost --by label:cost-centre,type",
    ),
    run=run,
    add_arguments=_add_arguments,
    formats=("json", "yaml", "csv"),
)
