"""Order a GPUClaim, wait for its hold, and give it back."""

from __future__ import annotations

import re
import time
from contextlib import suppress

from .applier import POLL_INTERVAL, Applier, Outcome, poll
from .catalog_labels import check_spelling, label_map
from .gpuhold_host.api_client import GPU_API, ApiClient, ApiError, ClusterError, Json, KindNotServedError, segment
from .gpuhold_host.api_errors import may_pass
from .manifests import title

HOLDING = ("Bound", "Attached")
# Only an administrator or another order ends these, so waiting would merely put off the news.
HOPELESS = ("ClassDeleted", "MaxCount", "NotEntitled", "RawKey")
WAIT_ANNOTATION = "gpu.cozystack.io/wait"
_WEBHOOK_REFUSAL = re.compile(r"denied the request: claim \S+ \((?P<reason>\w+)\): (?P<cause>.*)", re.DOTALL)
_BILLED = "is billed once it is held; state=absent withdraws it."


class OrderRefusedError(ClusterError):
    """`reason` is the one that a queued claim would wait with."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


def claim_identity(name: str, namespace: str) -> Json:
    metadata = {"name": name.strip(), "namespace": namespace.strip()}
    if not all(metadata.values()):
        raise ClusterError("name and namespace must not be empty.")
    return {"apiVersion": "gpu.cozystack.io/v1alpha1", "kind": "GPUClaim", "metadata": metadata}


def claim_order(identity: Json, class_name: str, count: int, node_selector: Json | None) -> Json:
    spec: Json = {"className": class_name.strip().lower(), "count": count}
    if node_selector:
        try:
            spec["nodeSelector"] = label_map(node_selector)
        except ValueError as error:
            raise ClusterError(f"node_selector {error}. Nothing was ordered.") from None
    return {**identity, "spec": spec}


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


def summary(claim: Json | None) -> Json:
    status = (claim or {}).get("status") or {}
    return {
        "phase": status.get("phase", "Pending") if claim else None,
        "node_name": status.get("nodeName"),
        "resource_name": status.get("resourceName"),
        "held_since": status.get("heldSince") if status.get("phase") in HOLDING else None,
        "reason": _waiting(status).get("reason"),
    }


class Claims:
    def __init__(self, client: ApiClient, dry_run: bool) -> None:
        self._client = client
        self._applier = Applier(client, namespace=None, field_manager="gpuhold-claim", force=True, dry_run=dry_run)
        self._dry_run = dry_run

    def order(self, claim: Json) -> Outcome:
        try:
            existing = self._client.get(_path(claim))
        except KindNotServedError:
            # An earlier step of the same dry run would have installed the kind.
            if not self._dry_run:
                raise
            existing = None
        if existing and existing["metadata"].get("deletionTimestamp"):
            raise ClusterError(f"{title(claim)} is being deleted. {_what_keeps(existing)} Or choose another name.")
        if existing and _described(existing["spec"]) != _described(claim["spec"]):
            raise ClusterError(
                f"{title(claim)} is for {_described(existing['spec'])}, and cannot change to "
                f"{_described(claim['spec'])}. Order another claim, or first give this one back with state=absent."
            )
        try:
            return self._applier.apply(claim)
        except ClusterError as error:
            raise _explained(error, claim, may_stand=not self._dry_run) from None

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
        """Keeps `outcome.after` current, so that a failure can report the claim as it last was."""
        deadline, ordered = time.monotonic() + timeout, outcome.after or {}
        while outcome.after and (status := outcome.after.get("status") or {}).get("phase") not in HOLDING:
            waiting = _waiting(status)
            if waiting.get("reason") in HOPELESS or time.monotonic() >= deadline:
                raise ClusterError(f"{title(ordered)} is not held. {_why_not_held(status)}")
            time.sleep(POLL_INTERVAL)
            try:
                outcome.after = self._current(ordered, deadline)
            except ClusterError as error:
                raise ClusterError(f"{str(error).rstrip('.')}. The order stands, and {_BILLED}") from None
        if outcome.after is None:
            raise ClusterError(f"{title(ordered)} was deleted before it was held.")

    def wait_until_gone(self, outcome: Outcome, timeout: int) -> None:
        deadline = time.monotonic() + timeout
        while outcome.before and (claim := self._current(outcome.before, deadline)):
            outcome.after = claim
            if time.monotonic() >= deadline:
                raise ClusterError(f"{title(claim)} is deleted but not gone after {timeout} s. {_what_keeps(claim)}")
            time.sleep(POLL_INTERVAL)
        outcome.after = None

    def _current(self, claim: Json, deadline: float) -> Json | None:
        found = poll(self._client, _path(claim), deadline)
        return found if found and found["metadata"]["uid"] == claim["metadata"]["uid"] else None


def _path(claim: Json) -> str:
    metadata = claim["metadata"]
    return f"{GPU_API}/namespaces/{segment(metadata['namespace'])}/gpuclaims/{segment(metadata['name'])}"


def _annotation_map(given: Json) -> dict[str, str]:
    annotations = {}
    for key, value in given.items():
        if isinstance(value, (float, list, dict)):
            raise ValueError(f"gives {key} the value {value!r}, which is not text. Quote it, or use the to_json filter")
        text = "" if value is None else str(value)
        annotations[str(key).strip()] = text.lower() if isinstance(value, bool) else text
    return annotations


def _explained(error: ClusterError, claim: Json, may_stand: bool) -> ClusterError:
    if refusal := _WEBHOOK_REFUSAL.search(str(error)):
        # The webhook speaks to those who write manifests.
        advice = rf"[^;.]*{re.escape(WAIT_ANNOTATION)}.*"
        cause = re.sub(advice, " To queue the order instead, set queue: true", refusal["cause"]).rstrip(".")
        return OrderRefusedError(f"{title(claim)} was not ordered. {refusal['reason']}: {cause}.", refusal["reason"])
    if may_stand and may_pass(error) and "failed calling webhook" not in str(error):
        return ClusterError(f"{str(error).rstrip('.')}. The order may have arrived, and then {_BILLED}")
    return error


def _waiting(status: Json) -> Json:
    return next((entry for entry in status.get("conditions") or [] if entry["type"] == "Waiting"), {})


def _described(spec: Json) -> str:
    labels = ",".join(f"{key}={value}" for key, value in sorted((spec.get("nodeSelector") or {}).items()))
    return f"{spec['count']} of class {spec['className']}" + (f" on nodes with {labels}" if labels else "")


def _why_not_held(status: Json) -> str:
    if waiting := _waiting(status):
        cause = f"{waiting['reason']}: {waiting.get('message', '').rstrip('.')}."
    elif status.get("phase") == "Lost":
        cause = "Its node has lost the GPUs."
    else:
        cause = "The binder has given no reason. Ask the administrator whether gpu-binder is running and enabled."
    return f"{cause} The order stands, and {_BILLED}"


def _what_keeps(claim: Json) -> str:
    consumer = (claim.get("status") or {}).get("attachedTo") or {}
    if consumer:
        user = f"the VM {consumer['vmi']}" if consumer.get("vmi") else f"the pod {consumer.get('pod')}"
        return f"It lasts until {user} has ended: stop that."
    return "It lasts until gpu-binder has recorded its usage: check that the binder is running."
