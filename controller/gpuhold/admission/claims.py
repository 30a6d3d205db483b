"""The claim webhook: refuse an order that cannot be met now, and add the finalizer."""

from msgspec.json import encode
from msgspec.structs import replace

from gpuhold.admission.review import Admitted, DeniedError, Json, Request, copied, section
from gpuhold.api import names
from gpuhold.api.claims import Claim, decode_claim
from gpuhold.api.meta import object_key
from gpuhold.api.names import Reason
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.fit.order_checks import order_refusal
from gpuhold.rules.output.refusals import DISABLED

_QUEUED = frozenset([Reason.CAPACITY, Reason.BUDGET, Reason.CLASS_NOT_FOUND, Reason.DISABLED])


def admit_claim(view: View, config: Config, request: Request) -> Admitted:
    if request.operation != "CREATE":
        # A deleting claim is left alone, so that an administrator can force it out. A policy stops tenants.
        return Admitted(request.object if request.metadata.deletion_timestamp else _with_finalizer(request.object))
    claim = _order(request)
    if not claim:
        return Admitted(request.object)
    title = f"claim {claim.name or request.object['metadata'].get('generateName', '')}"
    waits = _waits(request, title)
    existing = view.claims.get(claim.key)
    if existing and not existing.deleted:
        # "Already exists" is the answer to give, not that the claim's own units are taken.
        return Admitted(_with_finalizer(request.object), provisional=not waits)
    refusal = order_refusal(view, claim) if config.enabled else DISABLED
    if not refusal:
        # Budgets find a namespace by its labels.
        return Admitted(_with_finalizer(request.object), provisional=claim.namespace not in view.namespaces)
    message = f"{title} ({refusal.reason.value}): {refusal.message}"
    if refusal.reason not in _QUEUED:
        raise DeniedError(message, provisional=True)
    if waits:
        return Admitted(_with_finalizer(request.object), (f"queued {message}",))
    advice = f'To queue the order instead, annotate it with {names.WAIT_ANNOTATION}: "true"'
    raise DeniedError(f"{message}. {advice}", provisional=config.enabled)


def _order(request: Request) -> Claim | None:
    """None if it breaks the schema, which is checked after us and has the better messages."""
    try:
        claim = decode_claim(encode(request.object | {"status": {}}))
    except ValueError:
        return None
    if not 1 <= claim.count <= names.MAX_UNITS or claim.class_name != claim.class_name.strip().lower():
        return None
    return replace(claim, namespace=request.namespace, key=object_key(request.namespace, claim.name))


def _waits(request: Request, title: str) -> bool:
    text = request.metadata.annotations.get(names.WAIT_ANNOTATION, "false")
    word = text.strip().lower()
    if word not in ("true", "false"):
        raise DeniedError(f'{title}: annotation {names.WAIT_ANNOTATION} is {text[:40]!r}; write "true" or "false"')
    return word == "true"


def _with_finalizer(claim: Json) -> Json:
    claim = copied(claim)
    metadata = section(claim, "metadata")
    finalizers = metadata.get("finalizers") or []
    if names.CLAIM_FINALIZER not in finalizers:
        metadata["finalizers"] = [*finalizers, names.CLAIM_FINALIZER]
    return claim
