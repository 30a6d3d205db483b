"""The claim webhook: refuse an order that cannot be met now, and add the finalizer."""

from msgspec.json import encode
from msgspec.structs import replace

from gpuhold.admission.orders import (
    asks_to_wait,
    judge_new_end,
    queue_or_refuse,
    refuse_times_in_the_past,
    with_finalizer,
)
from gpuhold.admission.review import Admitted, Json, Request
from gpuhold.api import names
from gpuhold.api.claims import Claim, decode_claim
from gpuhold.api.meta import object_key
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.fit.order_checks import order_refusal
from gpuhold.rules.output.refusals import DISABLED


def admit_claim(view: View, config: Config, request: Request) -> Admitted:
    claim = _order(request)
    if request.operation != "CREATE":
        metadata = request.metadata
        warnings = judge_new_end(view, request, f"claim {metadata.name}", view.claims.get(metadata.key), claim)
        # A deleting claim is left alone, so that an administrator can force it out. A policy stops tenants.
        return Admitted(request.object if metadata.deletion_timestamp else _with_finalizer(request.object), warnings)
    if not claim:
        return Admitted(request.object)
    if claim.from_backup:
        return Admitted(_with_finalizer(request.object))  # A backup tool would not try again. It waits instead.
    title = f"claim {claim.name or request.object['metadata'].get('generateName', '')}"
    waits = asks_to_wait(request, title)
    existing = view.claims.get(claim.key)
    if existing and not existing.deleted:
        # "Already exists" is the answer to give, not that the claim's own units are taken.
        return Admitted(_with_finalizer(request.object), provisional=not waits)
    refuse_times_in_the_past(title, claim.lifetime, request.now)
    refusal = order_refusal(view, claim, request.now) if config.enabled else DISABLED
    if not refusal:
        # Budgets find a namespace by its labels.
        return Admitted(_with_finalizer(request.object), provisional=claim.namespace not in view.namespaces)
    return queue_or_refuse(_with_finalizer(request.object), title, refusal, waits=waits)


def _order(request: Request) -> Claim | None:
    """None if it breaks the schema, which is checked after us and has the better messages."""
    try:
        claim = decode_claim(encode(request.object | {"status": {}}))
    except ValueError:
        return None
    if not 1 <= claim.count <= names.MAX_UNITS or claim.class_name != claim.class_name.strip().lower():
        return None
    return replace(claim, namespace=request.namespace, key=object_key(request.namespace, claim.name))


def _with_finalizer(claim: Json) -> Json:
    return with_finalizer(claim, names.CLAIM_FINALIZER)
