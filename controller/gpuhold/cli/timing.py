"""The flags with which `claim` and `reserve` give an order its start and end."""

from argparse import ArgumentParser, Namespace
from datetime import datetime

from rich.text import Text

from gpuhold.api.lifetimes import Lifetime, duration_text, time_text
from gpuhold.cli import times
from gpuhold.cli.output import stamp
from gpuhold.cli.session import CommandError, Order
from gpuhold.cli.views.lifetimes import end_text, subject_of

TIME_HELP = "2027-01-04 or monday (00:00 UTC), '2027-01-04 09:00 Europe/Berlin', +2d"


def add_times(parser: ArgumentParser, start_help: str) -> None:
    flag = parser.add_argument
    flag("--for", dest="duration", type=times.duration, metavar="SPAN", help="end so long after it starts: 1.5h, 2w")
    flag("--from", dest="start", type=times.when, metavar="TIME", help=start_help)
    flag("--until", dest="end", type=times.when, metavar="TIME", help=f"end then: {TIME_HELP}")
    flag("--idle-timeout", type=times.duration, metavar="SPAN", help="end once nothing has run on it for so long")


def lifetime_of(options: Namespace, now: datetime) -> Lifetime:
    start = options.start.at(now) if options.start else None
    # A start of its own would make it a booking, which needs a budget that allows one.
    start = None if start == now.replace(microsecond=0) else start
    end = options.end.at(now, start) if options.end else None
    if start and end and end <= start:
        raise CommandError(f"The end, {stamp(end)}, is not after the start, {stamp(start)}.{day_note(options.end)}")
    return Lifetime(start, end, options.duration, options.idle_timeout)


def check_new_lifetime(lifetime: Lifetime, now: datetime) -> None:
    """Not for an order that is only repeated, whose start may have come since."""
    past = f"is in the past; it is {time_text(now)} now"
    if lifetime.start_at and lifetime.start_at < now:
        raise CommandError(f"The start, {stamp(lifetime.start_at)}, {past}. Without --from it starts at once.")
    if lifetime.end_at and lifetime.end_at <= now:
        raise CommandError(f"The end, {stamp(lifetime.end_at)}, {past}.")
    if lifetime.start_at and not (lifetime.end_at or lifetime.duration):
        raise CommandError("An order for later needs an end. Add --for or --until.")


def lifetime_spec(lifetime: Lifetime) -> dict[str, str]:
    moments = {"startAt": lifetime.start_at, "endAt": lifetime.end_at}
    spans = {"duration": lifetime.duration, "idleTimeout": lifetime.idle_timeout}
    return {name: time_text(each) for name, each in moments.items() if each} | {
        name: duration_text(each) for name, each in spans.items() if each
    }


def day_note(end: times.When | None) -> str:
    return " A day without a time means its first instant in UTC." if end and end.is_a_day else ""


def end_hints(order: Order, options: Namespace) -> list[str | Text]:
    if not (ends := end_text(order)):
        return []
    extend = f" 'kubectl gpu extend {subject_of(order)}' moves the end." if order.status.granted_until else ""
    return [f"It ends {ends}, and its pods and VMs are then deleted.{day_note(options.end)}{extend}"]
