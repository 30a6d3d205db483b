"""kubectl gpu release"""

from argparse import ArgumentParser, Namespace

from rich.text import Text

from gpuhold.api import kinds
from gpuhold.api.claims import Claim
from gpuhold.cli import arguments
from gpuhold.cli.command import Command
from gpuhold.cli.ordering import add_timeout, follow, send, time_to_wait, title_of, wants_to_wait
from gpuhold.cli.output import Report, plural, some, tell
from gpuhold.cli.session import CommandError, Order, Session
from gpuhold.cli.views.claims import user_of


async def run(session: Session, options: Namespace) -> Report:
    """Deletes a claim or a reservation. What a pod or VM uses of it stays held and billed until that has ended."""
    waits = wants_to_wait(options)
    found = await session.order(options.claim, options.kind)
    title = title_of(found.kind, found.name)
    if isinstance(found, Claim) and found.reservation:
        name = found.reservation.partition("/")[2]
        raise CommandError(
            f"{title} is a block of reservation {name}. Lower its replicas with 'kubectl scale gpureservation', "
            f"or release all of it as reservation/{name}."
        )
    path = found.kind.path(found.namespace, found.name)
    await send(session, "DELETE", path, {"preconditions": {"uid": found.uid}}, f"{title} was not released")
    if waits and _user(found):
        tell(f"Waiting for {_user(found)} to end.", "yellow")
    left = await follow(session, found, lambda each: bool(_user(each)) and not waits, time_to_wait(options))
    data = {"namespace": found.namespace, "name": found.name, "gone": left is None, "usedBy": left and _user(left)}
    data["kind"] = found.kind.name
    if not left:
        return Report(data, [f"{title} is released."])
    state = f"{title} {_state(left)}."
    if waits:
        raise CommandError(f"Timed out. {state}")
    return Report(data, [Text(state, "yellow")])


def _user(order: Order) -> str | None:
    if isinstance(order, Claim):
        return user_of(order)
    return f"the pods on {plural(order.status.used_units, 'unit')}" if order.status.used_units else None


def _state(order: Order) -> str:
    if (user := _user(order)) and order.kind is kinds.CLAIM:
        return f"will be released when {user} has ended, and is billed until then"
    if user:
        return f"takes no new pods, and releases its idle blocks. The others are billed until {user} have ended"
    if order.has_finalizer:
        return "is deleted, and will be gone once the binder has recorded its usage"
    return f"is released, but finalizers keep the object: {some(order.finalizers)}"


def _add_arguments(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("subject", type=arguments.order, metavar="NAME", help="or gpuclaim/NAME, or reservation/NAME")
    flag("--wait", action="store_true", help="wait until its pods or VMs have ended and it is gone")
    add_timeout(parser)


COMMAND = Command(
    name="release",
    summary="give a claim's or a reservation's GPUs back",
    examples=("train", "train --wait", "reservation/team"),
    run=run,
    add_arguments=_add_arguments,
    needs_namespace=True,
)
