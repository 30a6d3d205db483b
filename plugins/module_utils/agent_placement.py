"""Keep the agent's DaemonSet off the Nodes that report in another way, and read its pods."""

from __future__ import annotations

from collections.abc import Collection

from .agent_rollout import Rollout, is_ready, pod_title
from .gpuhold_host.api_client import GPU_API, ApiClient, ClusterError, Json, segment

LABEL = "gpu.cozystack.io/agent"
NAME = "gpu-node-agent"
OURS = {"labelSelector": f"app.kubernetes.io/name={NAME}"}
# The modes whose label the DaemonSet's affinity avoids.
OTHER_MODES = ("systemd", "none")


class Placement:
    def __init__(self, client: ApiClient, namespace: str) -> None:
        self._client = client
        self._daemonset = f"/apis/apps/v1/namespaces/{segment(namespace)}/daemonsets/{NAME}"
        self._revisions = f"/apis/apps/v1/namespaces/{segment(namespace)}/controllerrevisions"
        self._pods = f"/api/v1/namespaces/{segment(namespace)}/pods"

    def modes(self) -> dict[str, str]:
        """Every Node's mode, by its label."""
        nodes = (node["metadata"] for node in self._client.items("/api/v1/nodes", metadata_only=True))
        labels = {node["name"]: node.get("labels", {}).get(LABEL) for node in nodes}
        return {name: label if label in OTHER_MODES else "daemonset" for name, label in labels.items()}

    def set_mode(self, node: str, mode: str) -> None:
        labels = {LABEL: mode if mode in OTHER_MODES else None}
        self._client.merge_patch(f"/api/v1/nodes/{segment(node)}", {"metadata": {"labels": labels}})

    def daemonset_unused(self, modes: dict[str, str]) -> bool:
        if self._client.get(self._daemonset) is None:
            return False
        gpu_nodes = self._client.items(f"{GPU_API}/gpunodes", metadata_only=True)
        return all(modes.get(each["metadata"]["name"]) != "daemonset" for each in gpu_nodes)

    def pods_left_on(self, nodes: Collection[str]) -> list[str]:
        live, _ = self._pods_by_node_health()
        return [f"{pod_title(pod)} has not stopped" for pod in live if pod["spec"].get("nodeName") in nodes]

    def rollout(self) -> Rollout:
        daemonset = self._client.get(self._daemonset)
        if daemonset is None:
            raise ClusterError("The agent's DaemonSet does not exist. Run the playbook gpuhold.k8s.onboard.")
        revisions = list(self._client.items(self._revisions, OURS))
        return Rollout(daemonset, revisions, *self._pods_by_node_health())

    def delete_pod(self, pod: Json) -> None:
        self._client.delete(f"{self._pods}/{segment(pod['metadata']['name'])}")

    def _pods_by_node_health(self) -> tuple[list[Json], list[Json]]:
        """The pods worth waiting for, and those on Nodes that are down."""
        pods = list(self._client.items(self._pods, OURS))
        nodes = self._client.items("/api/v1/nodes") if pods else ()
        down = {node["metadata"]["name"] for node in nodes if not is_ready(node)}
        return (
            [pod for pod in pods if pod["spec"].get("nodeName") not in down],
            [pod for pod in pods if pod["spec"].get("nodeName") in down],
        )
