"""Take the binder's shares and annotations off the Nodes, and delete the pods that would wait for a share for ever."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timezone

from .applier import POLL_INTERVAL, TimedOutError, poll
from .gpuhold_host.api_client import ApiClient, ApiError, Json
from .kinds import CLUSTER_ROLE_BINDING, EVENT, GROUP, LEASE, NODE, POD, SETTINGS, Kind
from .manifests import title
from .parallel import for_each

SHARE_PREFIX = "gpuhold."
PUBLISHER = "gpuhold:share-publisher"
OWN_ANNOTATIONS = f"{GROUP}/own-annotations"
KEEP_NODE_ANNOTATIONS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")
# Also after a leader has given its Lease back, because a replica with the old flags may yet take it.
LEASE_DURATION = 15


def wait_until_unpublished(client: ApiClient, timeout: float) -> None:
    """Returns once no binder would put a share back: it may not, its term publishes none, or it has stopped."""
    grant = client.get(CLUSTER_ROLE_BINDING.path_of({"name": PUBLISHER}))
    if not grant:
        return
    lease_path = LEASE.path_of({"name": "gpu-binder", "namespace": grant["subjects"][0]["namespace"]})
    deadline = time.monotonic() + timeout
    # The Lease's times are by another machine's clock, so only their changing counts.
    last_lease, renewed = None, time.monotonic()
    while True:
        settings = _spec(poll(client, SETTINGS.path_of({"name": "cluster"}), deadline))
        lease, now = _spec(poll(client, lease_path, deadline)), time.monotonic()
        if lease != last_lease:
            last_lease, renewed = lease, now
        if not settings.get("sharesTerm") or not lease or now - renewed > LEASE_DURATION:
            return
        if now >= deadline:
            raise TimedOutError(
                f"After {timeout} s gpu-binder still publishes shares, so none was removed. Stop it, or restart every "
                "replica with --publish-shares=false, and run this again."
            )
        time.sleep(POLL_INTERVAL)


class ShareRemoval:
    """It adds to `changed` what it edits or deletes."""

    def __init__(self, client: ApiClient, changed: list[str], *, dry_run: bool) -> None:
        self._client, self._changed, self._dry_run = client, changed, dry_run

    def clear_nodes(self) -> None:
        """Running pods do not notice, because kubelet ignores a resource that its Node lacks."""

        def clear(node: Json) -> None:
            self._client.merge_patch(f"{NODE.path_of(node['metadata'])}/status", _without_marks(node))

        self._change_each(NODE, {}, _is_marked, clear)

    def delete_waiting_pods(self, cause: str) -> None:
        """Their controllers then make new ones, without a share."""

        def delete(pod: Json) -> None:
            metadata = pod["metadata"]
            # The version spares a pod that the scheduler has placed since it was read.
            guard = {"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]}
            self._client.request("DELETE", POD.path_of(metadata), {"preconditions": guard})
            # A namespace that is being deleted takes no Events.
            with suppress(ApiError):
                message = f"deleted pod {metadata['name']}: it had not started, and {cause}"
                self._client.create(EVENT.path(metadata["namespace"]), _event(metadata, message))

        self._change_each(POD, {"fieldSelector": "spec.nodeName=,status.phase=Pending"}, _waits_for_share, delete)

    def _change_each(
        self, kind: Kind, query: dict[str, str], is_due: Callable[[Json], bool], change: Callable[[Json], None]
    ) -> None:
        def attempt(item: Json | None) -> None:
            while item and is_due(item):
                try:
                    if not self._dry_run:
                        change(item)
                except ApiError as error:
                    if error.status not in (404, 409):
                        raise
                    item = self._client.get(kind.path_of(item["metadata"]))
                else:
                    self._changed.append(title({**item, "kind": kind.name}))
                    return

        for_each(attempt, list(filter(is_due, self._client.items(kind.path(), query))))


def _spec(found: Json | None) -> Json:
    return (found or {}).get("spec") or {}


def _shares(node: Json) -> list[str]:
    status = node.get("status") or {}
    names = {*(status.get("capacity") or ()), *(status.get("allocatable") or ())}
    return [name for name in names if name.startswith(SHARE_PREFIX)]


def _own_annotations(node: Json) -> list[str]:
    """An administrator may have set the same ones. Those are not in the binder's list."""
    listed = (node["metadata"].get("annotations") or {}).get(OWN_ANNOTATIONS)
    return (
        [] if listed is None else [OWN_ANNOTATIONS, *(key for key in KEEP_NODE_ANNOTATIONS if key in listed.split(","))]
    )


def _is_marked(node: Json) -> bool:
    return bool(_shares(node) or _own_annotations(node))


def _without_marks(node: Json) -> Json:
    shares = dict.fromkeys(_shares(node))
    return {
        "metadata": {"annotations": dict.fromkeys(_own_annotations(node))},
        "status": {"capacity": shares, "allocatable": shares},
    }


def _waits_for_share(pod: Json) -> bool:
    spec = pod["spec"]
    if spec.get("nodeName") or pod["metadata"].get("deletionTimestamp"):
        return False
    containers = [*spec["containers"], *spec.get("initContainers", [])]
    limits = (name for each in containers for name in each.get("resources", {}).get("limits", ()))
    return any(name.startswith(SHARE_PREFIX) for name in limits)


def _event(pod: Json, message: str) -> Json:
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "metadata": {"generateName": pod["name"]},
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Pod",
            **{key: pod[key] for key in ("namespace", "name", "uid")},
        },
        "type": "Warning",
        "reason": "PodDeleted",
        "message": message,
        "source": {"component": "gpuhold"},
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
    }
