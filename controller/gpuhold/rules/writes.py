"""What the rules ask the binder to send."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from typing import Any, NamedTuple

from gpuhold.api import kinds
from gpuhold.api.claims import Claim, ClaimStatus, Usage, usage_record_name
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import Object, Subject, object_key


class Verb(str, Enum):
    CREATE = "POST"
    PATCH = "PATCH"
    DELETE = "DELETE"


class Outcome(Enum):
    """A write whose outcome is unknown has none yet: the writer sends it again."""

    APPLIED = "applied"
    # The object has changed, is gone or already exists.
    STALE = "stale"
    # It has not been applied and never will be.
    REFUSED = "refused"


class Notice(NamedTuple):
    """An Event."""

    about: Object
    reason: str
    message: str
    warning: bool = True


@dataclass(eq=False, slots=True)
class Write:
    verb: Verb
    kind: Kind
    namespace: str
    name: str
    body: dict[str, Any]
    summary: str
    # The object that takes no other write until this one is settled, and its version when this one was planned.
    subject: Subject
    version: int | None = None
    subresource: str = ""
    # The claim status that the ledger counts meanwhile.
    booking: ClaimStatus | None = None
    # Sent once this write is applied.
    notice: Notice | None = None
    then: "Write | None" = None
    # Who is told when it is refused, by a quota or a policy that we know nothing of.
    needed_by: Object | None = None


def create(kind: Kind, metadata: dict[str, Any], fields: dict[str, Any], summary: str) -> Write:
    namespace, name = metadata.get("namespace", ""), metadata["name"]
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}
    return Write(Verb.CREATE, kind, namespace, name, body, summary, Subject(kind, object_key(namespace, name)))


def patch(target: Object, fields: dict[str, Any], summary: str) -> Write:
    """A merge patch that only applies to the version we decided on."""
    body = fields | {"metadata": fields.get("metadata", {}) | {"resourceVersion": str(target.version)}}
    return Write(Verb.PATCH, target.kind, target.namespace, target.name, body, summary, target.subject, target.version)


def patch_status(target: Object, status: object, summary: str) -> Write:
    write = patch(target, {"status": status}, summary)
    write.subresource = "status"
    return write


def replacing(old: Iterable[str] | None, new: dict[str, Any]) -> dict[str, Any]:
    """The merge patch that turns one map into another."""
    return dict.fromkeys(old or ()) | new


def set_finalizer(target: Object, finalizers: tuple[str, ...], ours: str, *, present: bool) -> Write:
    wanted = [each for each in finalizers if each != ours] + ([ours] if present else [])
    return patch(target, {"metadata": {"finalizers": wanted}}, "added finalizer" if present else "removed finalizer")


def delete(target: Object, summary: str, *, any_version: bool = False) -> Write:
    guard = {"uid": target.uid} if any_version else {"uid": target.uid, "resourceVersion": str(target.version)}
    body = {"preconditions": guard}
    return Write(Verb.DELETE, target.kind, target.namespace, target.name, body, summary, target.subject, target.version)


def record_usage(claim: Claim, until: datetime) -> Write:
    """The name is the same however often this is sent, so a hold is never billed twice."""
    since = claim.status.held_since or until
    usage = Usage(claim.namespace, claim.name, claim.uid, claim.class_name, claim.count, since, max(since, until))
    return create(kinds.USAGE_RECORD, {"name": usage_record_name(claim)}, {"spec": usage}, "recorded usage")
