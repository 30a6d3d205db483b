"""kubectl gpu claim, and kubectl gpu release"""

import asyncio
import math
import re
import time
from argparse import Namespace
from collections.abc import Callable

from rich.text import Text

from gpuhold.api import kinds, names
from gpuhold.api.claims import Claim, decode_claim
from gpuhold.cli.claims import summary, user_of
from gpuhold.cli.output import Report, some, tell
from gpuhold.cli.session import CommandError, Session
from gpuhold.kube.errors import ApiError
from gpuhold.rules.waiting import units_of

# A working binder answers within this time, so even without --wait we can usually tell the outcome.
_MOMENT = 5.0
_POLL_INTERVALS = (0.05, 1.0)
_NO_ANSWER = "the binder has not answered yet"


async def claim(session: Session, options: Namespace) -> Report:
    """Orders GPUs, which are then held on one node and billed, running or not, until you release them. Without
    --wait, an order that cannot be met now is refused. Repeating an order changes nothing."""
    waits = options.wait or options.timeout is not None
    order = await _order(session, options, queue=waits)
    withdraw = f"'kubectl gpu release {order.name} -n {order.namespace}' withdraws it"
    told: set[str] = set()

    def is_settled(found: Claim) -> bool:
        if waits and found.waiting and not found.holds and found.waiting.message not in told:
            told.add(found.waiting.message)
            tell(f"Waiting ({found.waiting.reason}): {found.waiting.message}", "yellow")
        return found.holds or bool(found.deleted) or bool(found.waiting and not waits)

    try:
        latest = await _follow(session, order, is_settled, _patience(options))
    except asyncio.CancelledError:
        tell(f"The order stands, and is billed once it is held; {withdraw}.")
        raise
    if not latest or latest.deleted:
        raise CommandError(f"Claim {order.name} was released before it was held.")
    units = units_of(latest.count, latest.class_name)
    if latest.holds:
        use = (
            f"To use it, give a pod or VM the label {names.REFERENCE_LABEL}=true "
            f"and the annotation {names.CLAIMS_ANNOTATION}={latest.name}"
        )
        return Report(summary(latest), [f"Claim {latest.name} holds {units} on node {latest.node}."], [use])
    cause = latest.waiting.message if latest.waiting else _NO_ANSWER
    state = f"Claim {latest.name} is ordered but not held: {cause}. It is billed once it is held; {withdraw}."
    if waits:
        raise CommandError(f"Timed out. {state}")
    return Report(summary(latest), [Text(state, "yellow")])


async def release(session: Session, options: Namespace) -> Report:
    """Deletes a claim. One that a pod or VM uses stays held and billed until that has ended."""
    waits = options.wait or options.timeout is not None
    found = await session.claim(options.claim)
    path = kinds.CLAIM.path(found.namespace, found.name)
    await _send(session, "DELETE", path, {"preconditions": {"uid": found.uid}}, f"Claim {found.name} was not released")
    if waits and user_of(found):
        tell(f"Waiting for {user_of(found)} to end.", "yellow")
    left = await _follow(session, found, lambda each: bool(user_of(each)) and not waits, _patience(options))
    data = {"namespace": found.namespace, "name": found.name, "gone": left is None, "usedBy": left and user_of(left)}
    if not left:
        return Report(data, [f"Claim {found.name} is released."])
    if user_of(left):
        state = f"Claim {left.name} will be released when {user_of(left)} has ended, and is billed until then."
    elif left.protected:
        state = f"Claim {left.name} is deleted, and will be gone once the binder has recorded its usage."
    else:
        state = f"Claim {left.name} is released, but finalizers keep the object: {some(left.finalizers)}."
    if waits:
        raise CommandError(f"Timed out. {state}")
    return Report(data, [Text(state, "yellow")])


async def _order(session: Session, options: Namespace, *, queue: bool) -> Claim:
    name, selector = options.claim, dict(options.node_selector or ())
    wanted = _described(options.count, options.class_name, selector)
    for existing in await session.claims(session.namespace, name):
        if existing.deleted:
            raise CommandError(f"Claim {name} is still being released. Wait for that, or choose another name.")
        if (has := _described(existing.count, existing.class_name, existing.node_selector)) != wanted:
            raise CommandError(f"Claim {name} is for {has} and cannot change. Release it, or choose another name.")
        return existing
    # The webhook would queue a mistyped class for ever.
    classes = (await session.world([kinds.CLASS])).classes
    if options.class_name not in classes:
        raise CommandError(f"There is no class {options.class_name}. The catalog has: {some(classes) or 'nothing'}.")
    body = {
        "apiVersion": kinds.CLAIM.api_version,
        "kind": kinds.CLAIM.name,
        "metadata": {"name": name, "annotations": {names.WAIT_ANNOTATION: "true"} if queue else {}},
        "spec": {"className": options.class_name, "count": options.count, "nodeSelector": selector or None},
    }
    path = kinds.CLAIM.path(session.namespace)
    return decode_claim(await _send(session, "POST", path, body, f"Claim {name} was not ordered"))


def _described(count: int, class_name: str, selector: dict[str, str]) -> str:
    labels = ",".join(f"{key}={value}" for key, value in sorted(selector.items()))
    return units_of(count, class_name) + (f" on nodes with {labels}" if labels else "")


async def _send(session: Session, method: str, path: str, body: object, failure: str) -> bytes:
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


def _patience(options: Namespace) -> float:
    """As in kubectl, a timeout of 0 is none."""
    if options.timeout:
        return float(options.timeout.total_seconds())
    return math.inf if options.wait or options.timeout is not None else _MOMENT


async def _follow(session: Session, known: Claim, until: Callable[[Claim], bool], seconds: float) -> Claim | None:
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
