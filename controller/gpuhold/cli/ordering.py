"""What the commands that change a claim or a reservation share: sending the change, and waiting for the binder."""

import asyncio
import math
import re
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from typing import TypeVar, cast

from msgspec import DecodeError

from gpuhold.api import kinds, names
from gpuhold.api.claims import Claim
from gpuhold.api.kinds import Kind
from gpuhold.api.lifetimes import UNLIMITED, Lifetime
from gpuhold.api.reservations import Reservation
from gpuhold.cli.output import some, tell
from gpuhold.cli.session import INSTALL, NOUNS, SOURCES, CommandError, ForbiddenError, NotServedError, Order, Session
from gpuhold.cli.timing import check_new_lifetime, lifetime_of, lifetime_spec
from gpuhold.cli.views.lifetimes import has_expired, lifetime_text, order_anew, subject_of
from gpuhold.flags import duration
from gpuhold.kube.errors import ApiError, KubeError
from gpuhold.kube.retries import BUSY

# A working binder answers within this time, so even without --wait we can usually tell the outcome.
_MOMENT = 5.0
_POLL_INTERVALS = (0.05, 1.0)
# How long a poll may take even when the wait is over.
_LAST_POLL = 10.0

Ordered = TypeVar("Ordered", Claim, Reservation)
Followed = TypeVar("Followed", bound=Order)


class RefusedError(CommandError):
    """The server has said no, as opposed to nothing."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def add_timeout(parser: ArgumentParser) -> None:
    parser.add_argument("--timeout", type=duration, metavar="TIME", help="wait, but at most this long, such as 10m")


def wants_to_wait(options: Namespace) -> bool:
    return bool(options.wait or options.timeout is not None)


def title_of(kind: Kind, name: str) -> str:
    return f"{NOUNS[kind].capitalize()} {name}"


def labels_text(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(labels.items()))


async def order_and_follow(
    session: Session,
    options: Namespace,
    kind: Kind,
    spec: Mapping[str, object],
    check_same: Callable[[Ordered], None],
    is_held: Callable[[Ordered], bool],
) -> Ordered:
    """The order as it stands when the waiting is over. `check_same` raises if one of its name is another order."""
    waits, told = wants_to_wait(options), set()
    order = await _order_once(session, options, kind, spec, check_same)
    session.afterword.text = f"The order stands, and {_billing(kind, order.namespace, order.name)}"

    def is_settled(found: Ordered) -> bool:
        if waits and found.waiting and not is_held(found) and found.waiting.message not in told:
            told.add(found.waiting.message)
            tell(f"Waiting ({found.waiting.reason}): {found.waiting.message}", "yellow")
        return is_held(found) or has_expired(found) or bool(found.deleted) or bool(found.waiting and not waits)

    latest = await follow(session, order, is_settled, time_to_wait(options))
    if not latest or latest.deleted:
        session.afterword.text = ""
        raise CommandError(f"{title_of(kind, order.name)} was released before it was held.")
    if has_expired(latest):
        session.afterword.text = ""
        raise CommandError(f"{title_of(kind, order.name)} has expired, which is final; {order_anew(latest)}.")
    return latest


def still_waiting(order: Order, options: Namespace) -> str:
    """What to say of an order that is not held. It is a failure if the user has asked to wait."""
    cause = order.waiting.message if order.waiting else "the binder has not answered yet"
    state = f"{title_of(order.kind, order.name)} is ordered but not held: {cause}."
    if wants_to_wait(options):
        raise CommandError(f"Timed out. {state}")
    return f"{state} It {_billing(order.kind, order.namespace, order.name)}"


async def _order_once(
    session: Session, options: Namespace, kind: Kind, spec: Mapping[str, object], check_same: Callable[[Ordered], None]
) -> Ordered:
    name, title = options.claim, title_of(kind, options.claim)
    # Before the times are worked out, since the answer sets the clock.
    classes = (await session.view([kinds.CLASS])).classes
    now = session.now()
    lifetime = lifetime_of(options, now)
    if lifetime.start_at and kind is kinds.CLAIM:
        raise CommandError(
            "A claim starts at once, and only a reservation can be booked for later. "
            f"Run 'kubectl gpu reserve {name}' with the same flags; its pods and VMs need not name it."
        )

    async def find_existing() -> Ordered | None:
        found: list[Ordered] = await session.orders(kind, session.namespace, name)
        for existing in found:
            session.afterword.text = ""
            if existing.deleted:
                raise CommandError(f"{title} is still being released. Wait for that, or choose another name.")
            if not has_expired(existing):
                check_same(existing)
                _check_same_times(existing, lifetime)
            return existing
        return None

    if existing := await find_existing():
        return existing
    check_new_lifetime(lifetime, now)
    # The webhook would queue a mistyped class for ever.
    if options.class_name not in classes:
        raise CommandError(f"There is no class {options.class_name}. The catalog has: {some(classes) or 'nothing'}.")
    metadata = {"name": name, "annotations": {names.WAIT_ANNOTATION: "true"} if wants_to_wait(options) else {}}
    spec = {**spec, **lifetime_spec(lifetime)}
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}
    session.afterword.text = f"The order may have arrived, and then {_billing(kind, session.namespace, name)}"
    try:
        created = await send(session, "POST", kind.path(session.namespace), body, f"{title} was not ordered")
    except RefusedError as error:
        # An earlier try may have arrived, though its answer did not.
        if error.status == 409 and (existing := await find_existing()):
            return existing
        session.afterword.text = ""
        raise
    order = cast(Ordered, SOURCES[kind].decode(created))
    if lifetime != UNLIMITED and order.lifetime == UNLIMITED:
        session.afterword.text = f"The order stands, and {_billing(kind, session.namespace, name)}"
        raise CommandError(f"The cluster has dropped the times, as its CRDs are too old. Run '{INSTALL}'.")
    return order


def _check_same_times(existing: Order, wanted: Lifetime) -> None:
    if existing.lifetime != wanted:
        has = f"{title_of(existing.kind, existing.name)} exists, {lifetime_text(existing.lifetime)}"
        if existing.lifetime.start_at != wanted.start_at:
            raise CommandError(f"{has}; its start cannot change. Release it, or choose another name.")
        raise CommandError(f"{has}. To move its end, use 'kubectl gpu extend {subject_of(existing)}'.")


def _billing(kind: Kind, namespace: str, name: str) -> str:
    subject = name if kind is kinds.CLAIM else f"{NOUNS[kind]}/{name}"
    return f"is billed once it is held; 'kubectl gpu release {subject} -n {namespace}' withdraws it."


async def send(session: Session, method: str, path: str, body: object, failure: str) -> bytes:
    try:
        return await session.client.request(method, path, body)
    except ApiError as error:
        if method == "DELETE" and error.status == 404:
            return b""  # Perhaps by an earlier try, whose answer was lost.
        if error.status in BUSY:
            raise CommandError(f"The API server at {session.client.server} is busy or unavailable: {error}.") from None
        if re.search(r" cannot (create|delete|patch) resource ", error.message):
            kind = kinds.RESERVATION if f"/{kinds.RESERVATION.plural}" in path else kinds.CLAIM
            cause = f"you may not manage {kind.name}s in namespace {session.namespace}; ask for its admin role"
        else:
            cause = re.sub(r'^admission webhook "[^"]*" denied the request: ', "", error.message).rstrip(".")
        # The webhook speaks to those who write manifests.
        cause = re.sub(rf"[;.]?[^;.]*{re.escape(names.WAIT_ANNOTATION)}.*", "; with --wait it is queued instead", cause)
        cause = cause.replace("leave out startAt", "leave out --from")
        raise RefusedError(f"{failure}: {cause}.", error.status) from None


def time_to_wait(options: Namespace) -> float:
    """As in kubectl, a timeout of 0 is none."""
    if options.timeout:
        return float(options.timeout.total_seconds())
    return math.inf if wants_to_wait(options) else _MOMENT


async def follow(
    session: Session, known: Followed, until: Callable[[Followed], bool], seconds: float
) -> Followed | None:
    """The object when it passes or time is up, or None once it is gone. An outage does not end the wait early."""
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


async def _poll(session: Session, known: Followed, deadline: float) -> Followed | None:
    seconds = max(deadline - time.monotonic(), _LAST_POLL) if math.isfinite(deadline) else None
    try:
        found = await asyncio.wait_for(session.orders(known.kind, known.namespace, known.name), seconds)
    except asyncio.TimeoutError:
        raise CommandError(f"The API server at {session.client.server} did not answer in time.") from None
    return next((each for each in found if each.uid == known.uid), None)
