"""kubectl gpu release"""

from argparse import ArgumentParser, Namespace

from rich.text import Text

from gpuhold.api import kinds
from gpuhold.cli import arguments
from gpuhold.cli.command import Command
from gpuhold.cli.ordering import add_timeout, follow, send, time_to_wait, wants_to_wait
from gpuhold.cli.output import Report, some, tell
from gpuhold.cli.session import CommandError, Session
from gpuhold.cli.views.claims import user_of


async def run(session: Session, options: Namespace) -> Report:
    """Deletes a claim. One that a pod or VM uses stays held and billed until that has ended."""
    waits = wants_to_wait(options)
    found = await session.claim(options.claim)
    path = kinds.CLAIM.path(found.namespace, found.name)
    await send(session, "DELETE", path, {"preconditions": {"uid": found.uid}}, f"Claim {found.name} was not released")
    if waits and user_of(found):
        tell(f"Waiting for {user_of(found)} to end.", "yellow")
    left = await follow(session, found, lambda each: bool(user_of(each)) and not waits, time_to_wait(options))
    data = {"namespace": found.namespace, "name": found.name, "gone": left is None, "usedBy": left and user_of(left)}
    if not left:
        return Report(data, [f"Claim {found.name} is released."])
    if user_of(left):
        state = f"Claim {left.name} will be released when {user_of(left)} has ended, and is billed until then."
    elif left.has_finalizer:
        state = f"Claim {left.name} is deleted, and will be gone once the binder has recorded its usage."
    else:
        state = f"Claim {left.name} is released, but finalizers keep the object: {some(left.finalizers)}."
    if waits:
        raise CommandError(f"Timed out. {state}")
    return Report(data, [Text(state, "yellow")])


def _add_arguments(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("claim", type=arguments.claim_name, metavar="NAME")
    flag("--wait", action="store_true", help="wait until its pod or VM has ended and the claim is gone")
    add_timeout(parser)


COMMAND = Command(
    name="release",
    summary="give a claim's GPUs back",
    examples=("train", "train --wait"),
    run=run,
    add_arguments=_add_arguments,
    needs_namespace=True,
)
