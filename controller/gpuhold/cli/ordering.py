"""What the commands that change a claim share: sending the change, and waiting for the binder."""

import asyncio
import math
import re
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from msgspec import DecodeError

from gpuhold.api import names
from gpuhold.api.claims import Claim
from gpuhold.cli.output import tell
from gpuhold.cli.session import CommandError, ForbiddenError, NotServedError, Session
from gpuhold.flags import duration
from gpuhold.kube.errors import ApiError, KubeError
from gpuhold.kube.retries import BUSY

# A working binder answers within this time, so even without --wait we can usually tell the outcome.
_MOMENT = 5.0
_POLL_INTERVALS = (0.05, 1.0)
# How long a poll may take even when the wait is over.
_LAST_POLL = 10.0


class RefusedError(CommandError):
    """The server has said no, as opposed to nothing."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def add_timeout(parser: ArgumentParser) -> None:
    parser.add_argument("--timeout", type=duration, metavar="TIME", help="wait, but at most this long, such as 10m")


def wants_to_wait(options: Namespace) -> bool:
    return bool(options.wait or options.timeout is not None)


async def send(session: Session, method: str, path: str, body: object, failure: str) -> bytes:
    try:
        return await session.client.request(method, path, body)
    except ApiError as error:
        if method == "DELETE" and error.status == 404:
            return b""  # Perhaps by an earlier try, whose answer was lost.
        if error.status in BUSY:
            raise CommandError(f"The API server at {session.client.server} is busy or unavailable: {error}.") from None
        if re.search(r" cannot (create|delete) resource ", error.message):
            cause = f"you may not manage GPUClaims in namespace {session.namespace}; ask for its admin role"
        else:
            cause = re.sub(r'^admission webhook "[^"]*" denied the request: ', "", error.message).rstrip(".")
        # The webhook speaks to those who write manifests.
        cause = re.sub(rf"[^;.]*{re.escape(names.WAIT_ANNOTATION)}.*", " with --wait it is queued instead", cause)
        raise RefusedError(f"{failure}: {cause}.", error.status) from None


def time_to_wait(options: Namespace) -> float:
    """As in kubectl, a timeout of 0 is none."""
    if options.timeout:
        return float(options.timeout.total_seconds())
    return math.inf if wants_to_wait(options) else _MOMENT


async def follow(session: Session, known: Claim, until: Callable[[Claim], bool], seconds: float) -> Claim | None:
    """The claim when it passes or time is up, or None once it is gone. An outage does not end the wait early."""
    deadline = time.monotonic() + seconds
    pause, longest = _POLL_INTERVALS
    failing = False
    while True:
        try:
            found = await _poll(session, known, deadline)
        except (KubeError, DecodeError) as error:
            if isinstance(error, ForbiddenError | NotServedError) or time.monotonic() >= deadline:
                raise
            if not failing:
                tell(f"warning: {str(error).rstrip('.')}. Still waiting.", "yellow")
            failing = True
        else:
            if not found or until(found) or time.monotonic() >= deadline:
                return found
            failing = False
        await asyncio.sleep(pause)
        pause = min(pause * 2, longest)


async def _poll(session: Session, known: Claim, deadline: float) -> Claim | None:
    seconds = max(deadline - time.monotonic(), _LAST_POLL) if math.isfinite(deadline) else None
    try:
        found = await asyncio.wait_for(session.claims(known.namespace, known.name), seconds)
    except asyncio.TimeoutError:
        raise CommandError(f"The API server at {session.client.server} did not answer in time.") from None
    return next((each for each in found if each.uid == known.uid), None)
