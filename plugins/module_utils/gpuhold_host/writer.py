"""Keep a host's GPUNode up to date."""

from __future__ import annotations

import re
from datetime import timedelta
from typing import Any, NamedTuple

from .api_client import GPU_API, ApiClient, ApiError, ClusterError, Json, KindNotServedError, segment
from .heartbeat import renewal
from .kubelet import Pod
from .status import host_status, stored_status

GPU_NODES = f"{GPU_API}/gpunodes"
API_VERSION = GPU_API.removeprefix("/apis/")
NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


class Change(NamedTuple):
    """The host's status fields before and after; None where there is no GPUNode."""

    before: Json | None
    after: Json | None

    @property
    def changed(self) -> bool:
        return self.before != self.after


def node_name(text: str) -> str:
    """Lower-cased, as kubelet does with its host's name. Raises ValueError for what no Node can be called."""
    name = text.strip().lower()
    if not NODE_NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot be a Node's name. Give the name that `kubectl get nodes` shows.")
    return name


def publish(
    client: ApiClient, name: str, facts: dict[str, Any], dry_run: bool = False, interval: timedelta | None = None
) -> Change:
    """Write the facts as the status of the GPUNode `name`. All reads come first, so a failed one writes nothing.

    A caller that does this again at each `interval` also keeps the heartbeat, which is not counted as a change.
    """
    try:
        gpu_node = client.get(_path(name))
    except KindNotServedError:
        # A dry run on a fresh cluster has only pretended to install the CRDs.
        if not dry_run:
            raise
        gpu_node = None
    status = host_status(facts, _live_pods(client, name, facts), gpu_node, _capacity(client, name, facts))
    if gpu_node is None and not any(status.values()):
        return Change(None, None)
    change = Change(stored_status(gpu_node) if gpu_node else None, status)
    if dry_run and gpu_node is None:
        _owner(client, name)
    stored = (gpu_node or {}).get("status", {}).get("heartbeat")
    heartbeat = renewal(stored, client.last_reply_time(), interval) if interval else None
    if (change.changed or heartbeat) and not dry_run:
        _write(client, name, status, heartbeat)
    return change


def remove(client: ApiClient, name: str, dry_run: bool = False) -> Change:
    try:
        gpu_node = client.get(_path(name))
    except KindNotServedError:
        gpu_node = None
    if gpu_node is None or not (dry_run or client.delete(_path(name))):
        return Change(None, None)
    return Change(stored_status(gpu_node), None)


def held_claims(client: ApiClient, name: str) -> list[str]:
    """The claims that hold units on the Node, as namespace/name."""
    try:
        claims = list(client.items(f"{GPU_API}/gpuclaims", {"fieldSelector": f"status.nodeName={name}"}))
    except KindNotServedError:
        return []
    holding = (claim["metadata"] for claim in claims if claim["status"].get("phase") in ("Bound", "Attached"))
    return sorted(f"{each['namespace']}/{each['name']}" for each in holding)


def _path(name: str) -> str:
    return f"{GPU_NODES}/{segment(name)}"


def _live_pods(client: ApiClient, name: str, facts: dict[str, Any]) -> set[Pod]:
    """kubelet may go on listing a pod that has finished or been deleted."""
    resources = facts["plugin_resources"] or ()
    if not any(device["used_by"] for each in resources for device in (*each["gpus"], *each.get("lost", ()))):
        return set()
    selector = f"spec.nodeName={name},status.phase!=Succeeded,status.phase!=Failed"
    pods = client.items("/api/v1/pods", {"fieldSelector": selector}, metadata_only=True)
    return {Pod(pod["metadata"]["namespace"], pod["metadata"]["name"]) for pod in pods}


def _capacity(client: ApiClient, name: str, facts: dict[str, Any]) -> dict[str, int]:
    """Only the Node tells an unhealthy unit from one that no longer exists: kubelet's socket lists neither."""
    node = client.get(f"/api/v1/nodes/{segment(name)}") if facts["resource_names"] else None
    if node is None:
        return {}
    from kubernetes.utils import parse_quantity

    capacity = node.get("status", {}).get("capacity", {})
    return {each: int(parse_quantity(capacity.get(each, 0))) for each in facts["resource_names"]}


def _write(client: ApiClient, name: str, status: Json, heartbeat: Json | None) -> None:
    path, patch = f"{_path(name)}/status", {"status": {**status, "heartbeat": heartbeat} if heartbeat else status}
    try:
        client.merge_patch(path, patch)
    except ApiError as error:
        if error.status != 404:
            raise
        if any(status.values()):
            _create(client, name)
            client.merge_patch(path, patch)


def _create(client: ApiClient, name: str) -> None:
    metadata = {"name": name, "ownerReferences": [_owner(client, name)]}
    try:
        client.create(GPU_NODES, {"apiVersion": API_VERSION, "kind": "GPUNode", "metadata": metadata})
    except ApiError as error:
        # The agent and a playbook may both be creating it.
        if error.status != 409:
            raise


def _owner(client: ApiClient, name: str) -> Json:
    node = client.get(f"/api/v1/nodes/{segment(name)}")
    if node is None:
        raise ClusterError(
            f"The cluster has no Node named {name!r}. Join the host to the cluster, "
            "or give the name that `kubectl get nodes` shows for it."
        )
    # Without blockOwnerDeletion, which would need permission to update the Node's finalizers.
    return {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]}
