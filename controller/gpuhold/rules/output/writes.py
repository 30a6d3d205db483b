"""The requests that the rules ask the binder to send."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

from gpuhold.api import kinds
from gpuhold.api.claims import Claim, ClaimStatus
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import Object, ObjectRef, object_key
from gpuhold.api.pods import Pod
from gpuhold.api.reservations import ReservationStatus
from gpuhold.api.usage import Usage
from gpuhold.rules.output.events import Event

_LONGEST_GRACE = 120


class Verb(str, Enum):
    CREATE = "POST"
    PATCH = "PATCH"
    DELETE = "DELETE"


class Outcome(Enum):
    """A write that got no clear answer has no outcome yet. The writer sends it again."""

    APPLIED = "applied"
    # The object has changed, is gone or already exists.
    STALE = "stale"
    # It has not been applied and never will be.
    REFUSED = "refused"


class Write(Struct, frozen=True, eq=False):
    verb: Verb
    kind: Kind
    namespace: str
    name: str
    body: Mapping[str, Any]
    # For the log.
    summary: str
    # The object that gets no other write until this one is settled, and its version when this one was planned.
    ref: ObjectRef
    version: int | None = None
    subresource: str = ""
    # The whole status that it results in, of which the body may have only a part.
    status: object = None
    # The claim status that the ledger counts until then.
    booking: ClaimStatus | None = None
    # Likewise the booked nodes and the end of a reservation.
    reservation_status: ReservationStatus | None = None
    # Sent once this write is applied.
    event: Event | None = None
    # Who gets an Event if it is refused, by a quota or a policy that we know nothing of.
    needed_by: Object | None = None
    # A status that only repeats what other writes did. It is not logged.
    is_report: bool = False


def create(kind: Kind, metadata: dict[str, Any], fields: dict[str, Any], summary: str) -> Write:
    namespace, name = metadata.get("namespace", ""), metadata["name"]
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}
    return Write(Verb.CREATE, kind, namespace, name, body, summary, ObjectRef(kind, object_key(namespace, name)))


def patch(target: Object, fields: dict[str, Any], summary: str, **extras: Any) -> Write:
    """A merge patch that only applies to the version we decided on. `extras` are further fields of the Write."""
    body = fields | {"metadata": fields.get("metadata", {}) | {"resourceVersion": str(target.version)}}
    return _write_to(target, Verb.PATCH, body, summary, **extras)


def patch_status(target: Object, status: object, summary: str, **extras: Any) -> Write:
    return patch(target, {"status": status}, summary, subresource="status", status=status, **extras)


def patch_claim_status(claim: Claim, status: ClaimStatus, summary: str, **extras: Any) -> Write:
    """Sends only the fields that change. Merging the others, mostly nulls, would cost the API server a tenth more."""
    both = zip(status.__struct_encode_fields__, astuple(claim.restored or claim.status), astuple(status), strict=True)
    changes = {name: new for name, old, new in both if old != new}
    return patch(claim, {"status": changes}, summary, subresource="status", status=status, **extras)


def report_status(target: Object, status: object) -> Write:
    return patch_status(target, status, "reported", is_report=True)


def replacing(old: Iterable[str] | None, new: dict[str, Any]) -> dict[str, Any]:
    """The merge patch that turns one map into another."""
    return dict.fromkeys(old or ()) | new


def add_finalizer(target: Object, finalizers: tuple[str, ...], ours: str, booking: ClaimStatus | None = None) -> Write:
    return patch(target, {"metadata": {"finalizers": [*finalizers, ours]}}, "added finalizer", booking=booking)


def remove_finalizer(target: Object, finalizers: tuple[str, ...], ours: str) -> Write:
    others = [each for each in finalizers if each != ours]
    return patch(target, {"metadata": {"finalizers": others}}, "removed finalizer")


def delete(target: Object, summary: str, event: Event | None = None) -> Write:
    """Only applies to the version we decided on."""
    body = {"preconditions": {"uid": target.uid, "resourceVersion": str(target.version)}}
    return _write_to(target, Verb.DELETE, body, summary, event=event)


def delete_soon(pod: Pod, summary: str, event: Event, grace_seconds: int = _LONGEST_GRACE) -> Write | None:
    """With at most this grace. None if it is going by then anyway."""
    if pod.finished or (pod.deleted and pod.grace_seconds <= grace_seconds):
        return None
    write = delete(pod, summary, event)
    return replace(write, body={**write.body, "gracePeriodSeconds": min(pod.grace_seconds, grace_seconds)})


def record_usage(name: str, usage: Usage) -> Write:
    """The name is the same however often this is sent, so a hold is never billed twice."""
    return create(kinds.USAGE_RECORD, {"name": name}, {"spec": usage}, "recorded usage")


def _write_to(target: Object, verb: Verb, body: dict[str, Any], summary: str, **extras: Any) -> Write:
    return Write(verb, target.kind, target.namespace, target.name, body, summary, target.ref, target.version, **extras)
