"""kubectl gpu extend"""

from argparse import ArgumentParser, Namespace
from datetime import datetime

from gpuhold.api.claims import Claim
from gpuhold.api.lifetimes import duration_text, time_text
from gpuhold.cli import arguments, times
from gpuhold.cli.command import Command
from gpuhold.cli.ordering import RefusedError, follow, send, title_of
from gpuhold.cli.output import Report, stamp
from gpuhold.cli.session import CommandError, Order, Session
from gpuhold.cli.timing import TIME_HELP, day_note
from gpuhold.cli.views.claims import reservation_of
from gpuhold.cli.views.lifetimes import end_of, end_text, ends_summary, has_expired, order_anew
from gpuhold.rules.fit.lifetimes import start_of

# A working binder grants an end well within this time.
_PATIENCE = 10.0


async def run(session: Session, options: Namespace) -> Report:
    """Moves the end of a claim or a reservation. That is refused if a booking or a budget is in the way, and once it
    has expired. If a manifest in Git has the old end, change it there too, or the next sync brings it back."""
    found = await session.order(options.claim, options.kind)
    title = title_of(found.kind, found.name)
    spec, wanted = new_end(found, options, session.now())
    patch = {"metadata": {"uid": found.uid}, "spec": spec}
    session.afterword.text = "The new end may have arrived; 'kubectl gpu explain' shows the one that holds."
    try:
        await send(session, "PATCH", found.kind.path(found.namespace, found.name), patch, f"{title} was not changed")
    except RefusedError:
        session.afterword.text = ""
        raise

    def is_granted(order: Order) -> bool:
        return not start_of(found) or order.status.granted_until == wanted

    latest = await follow(session, found, lambda each: is_granted(each) or has_expired(each), _PATIENCE)
    session.afterword.text = ""
    if not latest or has_expired(latest):
        raise CommandError(f"{title} ended before the binder saw its new end.")
    if not is_granted(latest):
        events = f"kubectl events -n {latest.namespace} --for {latest.kind.name.lower()}/{latest.name}"
        raise CommandError(
            f"{title} asks for the new end, but the binder has not granted it, so it still ends "
            f"{end_text(latest) or 'never'}. '{events}' says why; if it does not, no binder is running."
        )
    data = {"namespace": latest.namespace, "name": latest.name, "kind": latest.kind.name, **ends_summary(latest)}
    return Report(data, [f"{title} now ends {end_text(latest)}.{day_note(options.end)}"])


def new_end(order: Order, options: Namespace, now: datetime) -> tuple[dict[str, str | None], datetime | None]:
    """The change to its spec, and the end that results if that is known yet. Sending it twice changes nothing."""
    title, lifetime = title_of(order.kind, order.name), order.lifetime
    _check_changeable(order, title, now)
    start = start_of(order) or lifetime.start_at
    present = order.status.granted_until if start_of(order) else end_of(order)
    if options.end:
        wanted = options.end.at(now)
    elif present:
        wanted = present + options.duration
    elif lifetime.duration and not start:
        return {"duration": duration_text(lifetime.duration + options.duration)}, None
    else:
        raise CommandError(f"{title} has no end to add to. To give it one, use --until with --shorten.")
    if wanted <= max(now, start or now):
        limit = f"its start, {stamp(start)}" if start and start > now else f"now, {time_text(now)}"
        raise CommandError(f"The end, {stamp(wanted)}, is not after {limit}.{day_note(options.end)}")
    if (not present or wanted < present) and not options.shorten and (present or not lifetime.duration):
        state = f"ends at {stamp(present)}" if present else "has no end"
        raise CommandError(f"{title} {state}, so {stamp(wanted)} would shorten it. Add --shorten if you mean that.")
    # The earlier of the two fields wins, so both must move. Those that the tenant wrote are kept.
    spec: dict[str, str | None] = {}
    if lifetime.duration is not None and start:
        spec["duration"] = duration_text(wanted - start)
    elif lifetime.duration is not None:
        spec["duration"] = duration_text(lifetime.duration + options.duration) if options.duration else None
    if lifetime.end_at or not spec.get("duration"):
        spec["endAt"] = time_text(wanted)
    return spec, wanted


def _check_changeable(order: Order, title: str, now: datetime) -> None:
    if isinstance(order, Claim) and order.reservation:
        raise CommandError(f"{title} is a block, and ends with reservation/{reservation_of(order)}. Extend that.")
    if order.deleted:
        raise CommandError(f"{title} is being released.")
    if has_expired(order) or (order.status.expires_at and order.status.expires_at <= now):
        raise CommandError(f"{title} has expired, which is final; {order_anew(order)}.")


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("subject", type=arguments.order, metavar="NAME", help="or gpuclaim/NAME, or reservation/NAME")
    flag = parser.add_mutually_exclusive_group(required=True).add_argument
    flag("--for", dest="duration", type=times.duration, metavar="SPAN", help="add this to its present end: 1.5h, 2w")
    flag("--until", dest="end", type=times.when, metavar="TIME", help=f"the new end: {TIME_HELP}")
    parser.add_argument("--shorten", action="store_true", help="let --until be earlier than its present end")


COMMAND = Command(
    name="extend",
    summary="move the end of a claim or a reservation",
    examples=("train --for 2d", "reservation/team --until 2027-02-01", "train --until +1h --shorten"),
    run=run,
    add_arguments=_add_arguments,
    needs_namespace=True,
)
