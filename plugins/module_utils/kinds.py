"""Where objects of a kind are served, and how to list them."""

from __future__ import annotations

from typing import NamedTuple

from .gpuhold_host.api_client import ApiClient, Json, KindNotServedError, segment

GROUP = "gpu.cozystack.io"
GPU_VERSION = f"{GROUP}/v1alpha1"


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str = ""

    def path(self, namespace: str | None = None) -> str:
        base = f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"
        scope = f"/namespaces/{segment(namespace)}" if namespace else ""
        return f"{base}{scope}/{self.plural or self.name.lower() + 's'}"

    def path_of(self, metadata: Json) -> str:
        return f"{self.path(metadata.get('namespace'))}/{segment(metadata['name'])}"


NAMESPACE, NODE, POD, EVENT = Kind("v1", "Namespace"), Kind("v1", "Node"), Kind("v1", "Pod"), Kind("v1", "Event")
LEASE = Kind("coordination.k8s.io/v1", "Lease")
CLUSTER_ROLE_BINDING = Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding")
CLAIM, RESERVATION = Kind(GPU_VERSION, "GPUClaim"), Kind(GPU_VERSION, "GPUReservation")
ACCOUNT = Kind(GPU_VERSION, "GPUAccount")
USAGE_RECORD, SETTINGS = Kind(GPU_VERSION, "GPUUsageRecord"), Kind(GPU_VERSION, "GPUSettings", "gpusettings")


def find(
    client: ApiClient, kind: Kind, query: dict[str, str] | None = None, namespace: str | None = None
) -> list[Json]:
    """The objects' metadata. A kind that is not served has none."""
    try:
        items = list(client.items(kind.path(namespace), query, metadata_only=True))
    except KindNotServedError:
        return []
    return [{"apiVersion": kind.api_version, "kind": kind.name, "metadata": item["metadata"]} for item in items]
