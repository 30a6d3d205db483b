"""Take gpuhold out of a cluster. Objects are found by label, so those of any earlier version go too."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

from .applier import POLL_INTERVAL, Applier
from .gpuhold_host.api_client import GPU_API, ApiClient, ApiError, Json, KindNotServedError, segment
from .install_checks import OWNER_LABEL
from .manifests import title

GROUP = "gpu.cozystack.io"
FINALIZERS = (f"{GROUP}/claim-protection", f"{GROUP}/class-protection")
SCHEDULING_GATE = f"{GROUP}/claims"
NODE_LABEL_PREFIXES = (f"offer.{GROUP}/", f"{GROUP}/agent")
OURS = {"labelSelector": f"{OWNER_LABEL}=gpuhold"}


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str = ""

    def path(self, namespace: str | None = None) -> str:
        base = f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"
        scope = f"/namespaces/{segment(namespace)}" if namespace else ""
        return f"{base}{scope}/{self.plural or self.name.lower() + 's'}"


_ADMISSION, _RBAC, _GPU = "admissionregistration.k8s.io/v1", "rbac.authorization.k8s.io/v1", f"{GROUP}/v1alpha1"
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
NAMESPACE, NODE, POD = Kind("v1", "Namespace"), Kind("v1", "Node"), Kind("v1", "Pod")
CLAIM, CLASS = Kind(_GPU, "GPUClaim"), Kind(_GPU, "GPUClass", "gpuclasses")
USAGE_RECORD, SETTINGS = Kind(_GPU, "GPUUsageRecord"), Kind(_GPU, "GPUSettings", "gpusettings")

# First, because each of these refuses requests once the binder or the settings are gone.
GUARDS = (
    Kind(_ADMISSION, "MutatingWebhookConfiguration"),
    Kind(_ADMISSION, "ValidatingAdmissionPolicyBinding"),
    Kind(_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
)
WORKLOADS = (
    Kind("monitoring.coreos.com/v1", "PrometheusRule"),
    Kind("monitoring.coreos.com/v1", "ServiceMonitor"),
    Kind("policy/v1", "PodDisruptionBudget"),
    Kind("apps/v1", "Deployment"),
    Kind("apps/v1", "DaemonSet"),
    Kind("v1", "Service"),
)
# Before the objects below, which a binder outside the cluster would create again.
RIGHTS = (
    *(Kind(_RBAC, name) for name in ("ClusterRoleBinding", "RoleBinding", "ClusterRole", "Role")),
    Kind("v1", "ServiceAccount"),
)
MADE_BY_THE_BINDER = (
    (Kind("coordination.k8s.io/v1", "Lease"), "gpu-binder"),
    (Kind("v1", "Secret"), "gpu-binder-webhook-tls"),
    (Kind("v1", "ConfigMap"), "cozystack-gpu-settings"),
)
COZYSTACK_MIRRORS = (
    (Kind("cozystack.io/v1alpha1", "Workload"), {"labelSelector": "workloads.cozystack.io/monitor=gpu-claims"}),
    (Kind("cozystack.io/v1alpha1", "WorkloadMonitor"), {"fieldSelector": "metadata.name=gpu-claims"}),
)


class Removal:
    """`changed` names what has been removed or edited so far."""

    def __init__(self, client: ApiClient, *, dry_run: bool, deadline: float) -> None:
        self.changed: list[str] = []
        self._client, self._dry_run, self._deadline = client, dry_run, deadline
        self._applier = Applier(client, namespace=None, field_manager="gpuhold", force=False, dry_run=dry_run)
        # Another controller may own CRDs of the same group.
        self._crds = self._find(CRD, OURS)
        self._own_paths = {f"{GPU_API}/{crd['metadata']['name'].partition('.')[0]}" for crd in self._crds}

    def count(self, kind: Kind) -> int:
        return len(self._find_own(kind))

    def gated_pods(self) -> list[str]:
        query = {"labelSelector": f"{GROUP}/claim-reference", "fieldSelector": "status.phase=Pending"}
        return [
            f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
            for pod in self._client.items(POD.path(), query)
            if {"name": SCHEDULING_GATE} in pod["spec"].get("schedulingGates", [])
        ]

    def uninstall(self) -> None:
        # Only policies narrow these grants, to a host's own GPUNode and a VM's annotation. They must not outlive them.
        grants = self._find(Kind(_RBAC, "ClusterRoleBinding"), OURS)
        narrowed = ("gpuhold:gpunode-writer", "gpuhold:vm-waker")
        self._delete([grant for grant in grants if grant["metadata"]["name"].startswith(narrowed)])
        for kind in (*GUARDS, *WORKLOADS):
            self._delete(self._find(kind, OURS))
        # A binder that still ran would lose its rights in the middle of a handover.
        for pod in [] if self._dry_run else self._own_pods():
            self._applier.wait_until_gone(self._applier.delete(pod), self._deadline)
        for kind in RIGHTS:
            self._delete(self._find(kind, OURS))
        self._delete(self._find_own(SETTINGS))
        for namespace in self._find(NAMESPACE, OURS):
            for kind, name in MADE_BY_THE_BINDER:
                found = self._find(kind, {"fieldSelector": f"metadata.name={name}"}, namespace["metadata"]["name"])
                self._delete(found)

    def purge(self) -> None:
        for kind, query in COZYSTACK_MIRRORS if self._crds else ():
            self._delete(self._find(kind, query))
        for node in self._find(NODE):
            self._drop_labels(NODE, node, lambda key: key.startswith(NODE_LABEL_PREFIXES))
        # A CRD that is being deleted takes no new objects, so no finalizer is missed.
        self._delete(self._crds, meanwhile=self._drop_finalizers)
        for namespace in self._find(NAMESPACE, OURS):
            # Any other may be shared with things that are not ours.
            if namespace["metadata"]["name"].startswith("gpuhold"):
                self._delete([namespace])
            else:
                self._drop_labels(NAMESPACE, namespace, lambda key: key == OWNER_LABEL)

    def _own_pods(self) -> list[Json]:
        """A pod on a node that is down would never go, and needs no waiting for."""
        pods = self._client.items(POD.path(), OURS)
        return [
            {**pod, "apiVersion": "v1", "kind": "Pod"}
            for pod in pods
            if pod["spec"].get("serviceAccountName") == "gpu-binder"
            and any(
                each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", [])
            )
        ]

    def _find(self, kind: Kind, query: dict[str, str] | None = None, namespace: str | None = None) -> list[Json]:
        try:
            items = list(self._client.items(kind.path(namespace), query, metadata_only=True))
        except KindNotServedError:
            return []
        return [{"apiVersion": kind.api_version, "kind": kind.name, "metadata": item["metadata"]} for item in items]

    def _find_own(self, kind: Kind) -> list[Json]:
        return self._find(kind) if kind.path() in self._own_paths else []

    def _delete(self, items: list[Json], meanwhile: Callable[[], None] | None = None) -> None:
        outcomes = [self._applier.delete(item) for item in items]
        self.changed += [title(item) for item, outcome in zip(items, outcomes) if outcome.changed]
        if self._dry_run:
            return
        if meanwhile:
            meanwhile()
        for outcome in outcomes:
            self._applier.wait_until_gone(outcome, self._deadline)

    def _drop_labels(self, kind: Kind, item: Json, is_ours: Callable[[str], bool]) -> None:
        if labels := dict.fromkeys(filter(is_ours, item["metadata"].get("labels") or {})):
            self.changed.append(title(item))
            if not self._dry_run:
                path = f"{kind.path()}/{segment(item['metadata']['name'])}"
                self._client.merge_patch(path, {"metadata": {"labels": labels}})

    def _drop_finalizers(self) -> None:
        for kind in (CLAIM, CLASS):
            while held := [item for item in self._find_own(kind) if _finalizers(item) & set(FINALIZERS)]:
                for item in held:
                    self._release(kind, item["metadata"])

    def _release(self, kind: Kind, metadata: Json) -> None:
        others = [name for name in metadata["finalizers"] if name not in FINALIZERS]
        patch = {"metadata": {"finalizers": others, "resourceVersion": metadata["resourceVersion"]}}
        try:
            self._client.merge_patch(f"{kind.path(metadata.get('namespace'))}/{segment(metadata['name'])}", patch)
        except ApiError:
            # Beside conflicts, a policy goes on refusing for a moment after its deletion.
            if time.monotonic() >= self._deadline:
                raise
            time.sleep(POLL_INTERVAL)


def _finalizers(item: Json) -> set[str]:
    return set(item["metadata"].get("finalizers") or [])
