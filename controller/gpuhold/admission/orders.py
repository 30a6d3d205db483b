"""What the webhooks for claims and reservations share: refuse an order that cannot be met now, or queue it."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from gpuhold.admission.review import Admitted, DeniedError, Json, Request, copied, section
from gpuhold.api import names
from gpuhold.api.lifetimes import Lifetime, time_text
from gpuhold.api.names import Reason
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.lifetimes import Order, extension_refusal
from gpuhold.rules.output.refusals import Refusal

_QUEUED = frozenset([Reason.CAPACITY, Reason.BUDGET, Reason.CLASS_NOT_FOUND, Reason.DISABLED, Reason.OUT_OF_HOURS])


def queue_or_refuse(order: Json, title: str, refusal: Refusal, *, waits: bool) -> Admitted:
    message = f"{title} ({refusal.reason.value}): {refusal.message}"
    if refusal.reason not in _QUEUED:
        raise DeniedError(message, provisional=True, reason=refusal.reason)
    if waits:
        return Admitted(order, (f"queued {message}",))
    advice = f'To queue the order instead, annotate it with {names.WAIT_ANNOTATION}: "true"'
    raise DeniedError(f"{message}. {advice}", provisional=refusal.reason is not Reason.DISABLED, reason=refusal.reason)


def refuse_times_in_the_past(title: str, lifetime: Lifetime, now: datetime) -> None:
    """A start that was "now" when it was typed passes."""
    if lifetime.end_at and lifetime.end_at <= now:
        raise DeniedError(f"{title}: endAt {time_text(lifetime.end_at)} is in the past; it is {time_text(now)} now")
    if lifetime.start_at and lifetime.start_at < now - timedelta(minutes=1):
        raise DeniedError(
            f"{title}: startAt {time_text(lifetime.start_at)} is in the past; it is {time_text(now)} now, "
            "and without startAt it starts at once"
        )


def judge_new_end(
    view: View, request: Request, title: str, stored: Order | None, changed: Order | None
) -> tuple[str, ...]:
    """Refuses an extension that the binder would not grant. Returns the warnings."""
    if not (stored and changed) or stored.uid != changed.uid or stored.lifetime == changed.lifetime:
        return ()
    if stored.status.expires_at and stored.status.expires_at <= request.now:
        return (f"{title} has expired, which is final; delete it and order anew",)
    if refusal := extension_refusal(view, replace(stored, lifetime=changed.lifetime)):
        raise DeniedError(
            f"{title} cannot be extended ({refusal.reason.value}): {refusal.message}",
            provisional=True,
            reason=refusal.reason,
        )
    return ()


def asks_to_wait(request: Request, title: str) -> bool:
    text = request.metadata.annotations.get(names.WAIT_ANNOTATION, "false")
    word = text.strip().lower()
    if word not in ("true", "false"):
        raise DeniedError(f'{title}: annotation {names.WAIT_ANNOTATION} is {text[:40]!r}; write "true" or "false"')
    return word == "true"


def with_finalizer(order: Json, finalizer: str) -> Json:
    order = copied(order)
    metadata = section(order, "metadata")
    finalizers = metadata.get("finalizers") or []
    if finalizer not in finalizers:
        metadata["finalizers"] = [*finalizers, finalizer]
    return order
