"""Keep the agent's DaemonSet off the Nodes that report in another way, and tell how its rollout stands."""

from __future__ import annotations

from collections.abc import Collection

from .gpuhold_host.api_client import GPU_API, ApiClient, Json, segment
from .pod_troubles import cause_of

LABEL = "gpu.cozystack.io/agent"
NAME = "gpu-node-agent"
# The modes whose label the DaemonSet's affinity avoids.
OTHER_MODES = ("systemd", "none")


class Placement:
    def __init__(self, client: ApiClient, namespace: str) -> None:
        self._client = client
        self._daemonset = f"/apis/apps/v1/namespaces/{segment(namespace)}/daemonsets/{NAME}"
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
        live, _ = self._live_pods()
        return [f"{_title(pod)} has not stopped" for pod in live if pod["spec"].get("nodeName") in nodes]

    def rollout_lacks(self) -> list[str]:
        daemonset = self._client.get(self._daemonset)
        if daemonset is None:
            return ["there is no DaemonSet"]
        status = daemonset["status"]
        if status.get("observedGeneration", 0) < daemonset["metadata"]["generation"]:
            return ["the DaemonSet's controller has not seen the change"]
        live, stranded = self._live_pods()
        lacks = [f"{_title(pod)}: {cause_of(pod) or pod['status']['phase']}" for pod in live if not _is_ready(pod)]
        wanted = status["desiredNumberScheduled"] - stranded
        if not lacks and min(status.get("updatedNumberScheduled", 0), len(live)) < wanted:
            return ["not every Node has an up-to-date pod; `kubectl describe daemonset` shows why"]
        return lacks

    def _live_pods(self) -> tuple[list[Json], int]:
        """The pods worth waiting for, and how many others are on Nodes that are down."""
        pods = list(self._client.items(self._pods, {"labelSelector": f"app.kubernetes.io/name={NAME}"}))
        nodes = self._client.items("/api/v1/nodes") if pods else ()
        down = {node["metadata"]["name"] for node in nodes if not _is_ready(node)}
        live = [pod for pod in pods if pod["spec"].get("nodeName") not in down]
        return live, len(pods) - len(live)


def _is_ready(item: Json) -> bool:
    conditions = item["status"].get("conditions") or []
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
    return ready and "deletionTimestamp" not in item["metadata"]


def _title(pod: Json) -> str:
    return f"pod {pod['metadata']['namespace']}/{pod['metadata']['name']} on {pod['spec'].get('nodeName', 'no Node')}"
