"""What claims and reservations share: order one, wait for its hold, and give it back."""

from __future__ import annotations

import re
import time
from abc import ABC, abstractmethod
from contextlib import suppress

from .applier import POLL_INTERVAL, Applier, Outcome, poll
from .catalog_labels import check_spelling, label_map
from .gpuhold_host.api_client import ApiClient, ApiError, ClusterError, Json, KindNotServedError
from .gpuhold_host.api_errors import may_pass
from .kinds import Kind
from .manifests import title
from .order_times import asks_for_other_times

# Only an administrator or another order ends these, so waiting would merely put off the news.
HOPELESS = (
    "ClassDeleted",
    "MaxAdvance",
    "MaxCount",
    "MaxDuration",
    "NameTooLong",
    "NotEntitled",
    "RawKey",
    "SharesDisabled",
    "Suspended",
)
WAIT_ANNOTATION = "gpu.cozystack.io/wait"
NO_REASON = "The binder has given no reason. Ask the administrator whether gpu-binder is running and enabled."
UNRECORDED = "It lasts until gpu-binder has recorded its usage: check that the binder is running."
_WEBHOOK_REFUSAL = re.compile(
    r"denied the request: \w+ \S+(?P<extension> cannot be extended)?(?: \((?P<reason>\w+)\))?: (?P<cause>.*)", re.DOTALL
)
_BILLED = "is billed once it is held; state=absent withdraws it."


class OrderRefusedError(ClusterError):
    """`reason` is the one that a queued order would wait with."""

    def __init__(self, message: str, reason: str | None) -> None:
        super().__init__(message)
        self.reason = reason


def order_spec(class_name: str, count: int, node_selector: Json | None) -> Json:
    spec: Json = {"className": class_name.strip().lower(), "count": count}
    if node_selector:
        try:
            spec["nodeSelector"] = label_map(node_selector)
        except ValueError as error:
            raise ClusterError(f"node_selector {error}. Nothing was ordered.") from None
    return spec


def with_metadata(order: Json, labels: Json | None, annotations: Json | None, queue: bool) -> Json:
    metadata = {}
    for option, read, given in (("labels", label_map, labels), ("annotations", _annotation_map, annotations)):
        try:
            metadata[option] = read(given or {})
        except ValueError as error:
            raise ClusterError(f"{option} {error}. Nothing was ordered.") from None
    if queue:
        metadata["annotations"][WAIT_ANNOTATION] = "true"
    return {**order, "metadata": {**order["metadata"], **{key: value for key, value in metadata.items() if value}}}


def condition(status: Json, name: str) -> Json:
    return next((entry for entry in status.get("conditions") or [] if entry["type"] == name), {})


def expiry_notice(found: Json | None) -> str | None:
    """What to say of an order whose time is over."""
    status = (found or {}).get("status") or {}
    if not found or not (status.get("phase") == "Expired" or status.get("endedAt")):
        return None
    return (
        f"{title(found)} has expired, which is final. To order anew, remove it with state=absent or use another name."
    )


class Orders(ABC):
    """A subclass says what differs for its kind."""

    kind: Kind
    noun: str

    def __init__(self, client: ApiClient, dry_run: bool) -> None:
        self._client = client
        manager = f"gpuhold-{self.noun}"
        self._applier = Applier(client, namespace=None, field_manager=manager, force=True, dry_run=dry_run)
        self._dry_run = dry_run

    @abstractmethod
    def summary(self, found: Json | None) -> Json:
        """The module's return values."""

    @abstractmethod
    def _is_held(self, found: Json) -> bool: ...

    @abstractmethod
    def _what_keeps(self, deleted: Json) -> str: ...

    def _status(self, found: Json) -> Json:
        return found.get("status") or {}

    def _why_not_held(self, status: Json) -> str:
        waiting = condition(status, "Waiting")
        return f"{waiting['reason']}: {waiting.get('message', '').rstrip('.')}." if waiting else NO_REASON

    def _is_granted(self, found: Json) -> bool:
        """Whether there is nothing left to wait for."""
        return self._is_held(found)

    def _completed(self, order: Json, existing: Json | None) -> Json:
        return order

    def identity(self, name: str, namespace: str) -> Json:
        metadata = {"name": name.strip(), "namespace": namespace.strip()}
        if not all(metadata.values()):
            raise ClusterError("name and namespace must not be empty.")
        return {"apiVersion": self.kind.api_version, "kind": self.kind.name, "metadata": metadata}

    def order(self, order: Json) -> Outcome:
        try:
            existing = self._client.get(self.kind.path_of(order["metadata"]))
        except KindNotServedError:
            # An earlier step of the same dry run would have installed the kind.
            if not self._dry_run:
                raise
            existing = None
        if existing and existing["metadata"].get("deletionTimestamp"):
            raise ClusterError(f"{title(order)} is being deleted. {self._what_keeps(existing)} Or choose another name.")
        if existing and _described(existing["spec"]) != _described(order["spec"]):
            raise ClusterError(
                f"{title(order)} is for {_described(existing['spec'])}, and cannot change to "
                f"{_described(order['spec'])}. Order another {self.noun}, or first give this one back "
                "with state=absent."
            )
        if existing and (notice := expiry_notice(existing)) and asks_for_other_times(order["spec"], existing["spec"]):
            raise OrderRefusedError(notice, "Expired")
        try:
            return self._applier.apply(self._completed(order, existing))
        except ClusterError as error:
            raise _explained(error, order, may_stand=not self._dry_run) from None

    def check_selector(self, node_selector: Json | None) -> None:
        try:
            # Few tenants may list Nodes. Their order is refused all the same if it fits no node.
            with suppress(ApiError):
                check_spelling(node_selector, self._client.items("/api/v1/nodes", metadata_only=True))
        except ValueError as error:
            raise ClusterError(f"node_selector {error}. Nothing was ordered.") from None

    def give_back(self, identity: Json) -> Outcome:
        return self._applier.delete(identity)

    def wait_until_held(self, outcome: Outcome, timeout: int) -> None:
        """Keeps `outcome.after` current, so that a failure can report the object as it last was."""
        deadline, ordered = time.monotonic() + timeout, outcome.after or {}
        while outcome.after and not self._is_granted(outcome.after):
            if notice := expiry_notice(outcome.after):
                raise ClusterError(notice)
            status = self._status(outcome.after)
            if condition(status, "Waiting").get("reason") in HOPELESS or time.monotonic() >= deadline:
                cause = self._why_not_held(status)
                if self._is_held(outcome.after):
                    raise ClusterError(f"{title(ordered)} is held, but its new end is not granted. {cause}")
                raise ClusterError(f"{title(ordered)} is not held. {cause} The order stands, and {_BILLED}")
            time.sleep(POLL_INTERVAL)
            try:
                outcome.after = self._current(ordered, deadline)
            except ClusterError as error:
                raise ClusterError(f"{str(error).rstrip('.')}. The order stands, and {_BILLED}") from None
        if outcome.after is None:
            raise ClusterError(f"{title(ordered)} was deleted before it was held.")

    def wait_until_gone(self, outcome: Outcome, timeout: int) -> None:
        deadline = time.monotonic() + timeout
        while outcome.before and (order := self._current(outcome.before, deadline)):
            outcome.after = order
            if time.monotonic() >= deadline:
                cause = self._what_keeps(order)
                raise ClusterError(f"{title(order)} is deleted but not gone after {timeout} s. {cause}")
            time.sleep(POLL_INTERVAL)
        outcome.after = None

    def _current(self, order: Json, deadline: float) -> Json | None:
        found = poll(self._client, self.kind.path_of(order["metadata"]), deadline)
        return found if found and found["metadata"]["uid"] == order["metadata"]["uid"] else None


def _annotation_map(given: Json) -> dict[str, str]:
    annotations = {}
    for key, value in given.items():
        if isinstance(value, (float, list, dict)):
            raise ValueError(f"gives {key} the value {value!r}, which is not text. Quote it, or use the to_json filter")
        text = "" if value is None else str(value)
        annotations[str(key).strip()] = text.lower() if isinstance(value, bool) else text
    return annotations


def _explained(error: ClusterError, order: Json, may_stand: bool) -> ClusterError:
    if refusal := _WEBHOOK_REFUSAL.search(str(error)):
        # The webhook speaks to those who write manifests.
        advice = rf"[^;.]*{re.escape(WAIT_ANNOTATION)}.*"
        cause = re.sub(advice, " To queue the order instead, set queue: true", refusal["cause"]).rstrip(".")
        cause = re.sub(r"\b(start|end)At\b", r"\1_at", cause)
        undone = f"{title(order)} was not {'extended' if refusal['extension'] else 'ordered'}"
        reason = refusal["reason"]
        return OrderRefusedError(f"{undone}. {reason}: {cause}." if reason else f"{undone}: {cause}.", reason)
    if may_stand and may_pass(error) and "failed calling webhook" not in str(error):
        return ClusterError(f"{str(error).rstrip('.')}. The order may have arrived, and then {_BILLED}")
    return error


def _described(spec: Json) -> str:
    labels = ",".join(f"{key}={value}" for key, value in sorted((spec.get("nodeSelector") or {}).items()))
    return f"{spec['count']} of class {spec['className']}" + (f" on nodes with {labels}" if labels else "")
