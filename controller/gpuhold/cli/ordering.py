"""What the commands that change a claim share: sending the change, and waiting for the binder."""

import asyncio
import math
import re
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from gpuhold.api import names
from gpuhold.api.claims import Claim
from gpuhold.cli.session import CommandError, Session
from gpuhold.flags import duration
from gpuhold.kube.errors import ApiError

# A working binder answers within this time, so even without --wait we can usually tell the outcome.
_MOMENT = 5.0
_POLL_INTERVALS = (0.05, 1.0)


def add_timeout(parser: ArgumentParser) -> None:
    parser.add_argument("--timeout", type=duration, metavar="TIME", help="wait, but at most this long, such as 10m")


def wants_to_wait(options: Namespace) -> bool:
    return bool(options.wait or options.timeout is not None)


async def send(session: Session, method: str, path: str, body: object, failure: str) -> bytes:
    try:
        return await session.client.request(method, path, body)
    except ApiError as error:
        if re.search(r" cannot (create|delete) resource ", error.message):
            cause = f"you may not manage GPUClaims in namespace {session.namespace}; ask for its admin role"
        else:
            cause = re.sub(r'^admission webhook "[^"]*" denied the request: ', "", error.message).rstrip(".")
        # The webhook speaks to those who write manifests.
        cause = re.sub(rf"[^;.]*{re.escape(names.WAIT_ANNOTATION)}.*", " with --wait it is queued instead", cause)
        raise CommandError(f"{failure}: {cause}.") from None


def time_to_wait(options: Namespace) -> float:
    """As in kubectl, a timeout of 0 is none."""
    if options.timeout:
        return float(options.timeout.total_seconds())
    return math.inf if wants_to_wait(options) else _MOMENT


async def follow(session: Session, known: Claim, until: Callable[[Claim], bool], seconds: float) -> Claim | None:
    """The claim when it passes or time is up, or None once it is gone."""
    deadline = time.monotonic() + seconds
    pause, longest = _POLL_INTERVALS
    while True:
        found = next(
            (each for each in await session.claims(known.namespace, known.name) if each.uid == known.uid), None
        )
        if not found or until(found) or time.monotonic() >= deadline:
            return found
        await asyncio.sleep(pause)
        pause = min(pause * 2, longest)
