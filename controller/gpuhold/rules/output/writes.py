"""The requests that the rules ask the binder to send."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from enum import Enum
from typing import Any

from msgspec import Struct

from gpuhold.api import kinds
from gpuhold.api.claims import Claim, ClaimStatus, Usage, usage_record_name
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import Object, ObjectRef, object_key
from gpuhold.rules.output.events import Event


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
    # The claim status that the ledger counts until then.
    booking: ClaimStatus | None = None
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
    return patch(target, {"status": status}, summary, subresource="status", **extras)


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


def record_usage(claim: Claim, until: datetime) -> Write:
    """The name is the same however often this is sent, so a hold is never billed twice."""
    since = claim.status.held_since or until
    usage = Usage(
        claim.namespace,
        claim.name,
        claim.uid,
        claim.class_name,
        claim.count,
        since,
        max(since, until),
        type="OnDemand" if claim.origin else "Held",
        reservation=claim.reservation.partition("/")[2],
    )
    return create(kinds.USAGE_RECORD, {"name": usage_record_name(claim)}, {"spec": usage}, "recorded usage")


def _write_to(target: Object, verb: Verb, body: dict[str, Any], summary: str, **extras: Any) -> Write:
    return Write(verb, target.kind, target.namespace, target.name, body, summary, target.ref, target.version, **extras)
