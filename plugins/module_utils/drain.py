"""Evict a Node's pods as `kubectl drain --ignore-daemonsets` does."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator

from .gpuhold_host.api_client import ApiClient, ApiError, ClusterError, Json, segment
from .gpuhold_host.api_errors import may_pass
from .parallel import for_each

PAUSE = 2.0
PODS_SHOWN = 8


def pods_to_evict(client: ApiClient, node: str) -> list[Json]:
    selector = f"spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
    pods = client.items("/api/v1/pods", {"fieldSelector": selector})
    return [pod for pod in pods if _controller(pod) != "DaemonSet" and not _is_static(pod)]


def pod_key(pod: Json) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def refusals(pods: list[Json], *, force: bool, delete_emptydir_data: bool) -> Iterator[str]:
    """Why evicting these pods would lose something that the user has not agreed to lose."""
    live = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    if not force and (bare := [pod for pod in live if not _controller(pod)]):
        yield (
            f"No controller would make these pods again: {_some(map(pod_key, bare))}. "
            "Delete them, or set maintenance_force (playbooks) or the force option."
        )
    with_data = [pod for pod in live if any("emptyDir" in each for each in pod["spec"].get("volumes", ()))]
    if with_data and not delete_emptydir_data:
        yield (
            f"These pods would lose what is in their emptyDir volumes: {_some(map(pod_key, with_data))}. "
            "Delete them, or set maintenance_delete_emptydir_data (playbooks) or the delete_emptydir_data option."
        )


def drain(client: ApiClient, node: str, pods: list[Json], timeout: float) -> None:
    """Returns when these pods have ended. Those that come later tolerate the cordon, and are left alone."""
    deadline, uids = time.monotonic() + timeout, {pod["metadata"]["uid"] for pod in pods}
    while pods:
        # A disruption budget's refusal looks like a busy server. Repeating it at once would hold up the other pods.
        client.repeats_requests = False
        try:
            causes = for_each(lambda pod: _evict(client, pod), pods)
        finally:
            client.repeats_requests = True
        cause_of = {pod["metadata"]["uid"]: cause for pod, cause in zip(pods, causes)}
        time.sleep(max(min(PAUSE, deadline - time.monotonic()), 0))
        pods = [pod for pod in pods_to_evict(client, node) if pod["metadata"]["uid"] in uids]
        if pods and time.monotonic() >= deadline:
            left = _some(f"{pod_key(pod)} ({cause_of[pod['metadata']['uid']]})" for pod in pods)
            raise ClusterError(f"Node {node} still has pods after {timeout:g} s: {left}.")


def _evict(client: ApiClient, pod: Json) -> str:
    """Returns why the pod may still be there."""
    metadata = pod["metadata"]
    if "deletionTimestamp" not in metadata:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
            # A StatefulSet's next pod has the same name, on another node.
            "deleteOptions": {"preconditions": {"uid": metadata["uid"]}},
        }
        path = f"/api/v1/namespaces/{segment(metadata['namespace'])}/pods/{segment(metadata['name'])}/eviction"
        try:
            client.create(path, eviction)
        except ClusterError as error:
            if not (may_pass(error) or (isinstance(error, ApiError) and error.status in (404, 409))):
                raise
            return str(error).rpartition("after several tries: ")[2].rstrip(".")
    return "it is terminating"


def _controller(pod: Json) -> str:
    owners = pod["metadata"].get("ownerReferences", ())
    return next((each["kind"] for each in owners if each.get("controller")), "")


def _is_static(pod: Json) -> bool:
    return "kubernetes.io/config.mirror" in pod["metadata"].get("annotations", {})


def _some(texts: Iterable[str]) -> str:
    listed = sorted(texts)
    return ", ".join(listed[:PODS_SHOWN]) + (f" and {len(listed) - PODS_SHOWN} more" if listed[PODS_SHOWN:] else "")
