"""What the webhooks for claims and reservations share: refuse an order that cannot be met now, or queue it."""

from gpuhold.admission.review import Admitted, DeniedError, Json, Request, copied, section
from gpuhold.api import names
from gpuhold.api.names import Reason
from gpuhold.rules.output.refusals import Refusal

_QUEUED = frozenset([Reason.CAPACITY, Reason.BUDGET, Reason.CLASS_NOT_FOUND, Reason.DISABLED])


def queue_or_refuse(order: Json, title: str, refusal: Refusal, *, waits: bool) -> Admitted:
    message = f"{title} ({refusal.reason.value}): {refusal.message}"
    if refusal.reason not in _QUEUED:
        raise DeniedError(message, provisional=True)
    if waits:
        return Admitted(order, (f"queued {message}",))
    advice = f'To queue the order instead, annotate it with {names.WAIT_ANNOTATION}: "true"'
    raise DeniedError(f"{message}. {advice}", provisional=refusal.reason is not Reason.DISABLED)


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
