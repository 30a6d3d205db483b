"""Take gpuhold out of a cluster. Objects are found by label, so those of any earlier version go too."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

from .applier import POLL_INTERVAL, Applier, Outcome, TimedOutError
from .gpuhold_host.api_client import ApiClient, ApiError, Json
from .gpuhold_host.api_retries import BUSY
from .install_checks import OWNER_LABEL
from .kinds import (
    ACCOUNT,
    CLUSTER_ROLE_BINDING,
    GPU_VERSION,
    GROUP,
    LEASE,
    NAMESPACE,
    NODE,
    POD,
    SETTINGS,
    USAGE_RECORD,
    Kind,
    find,
)
from .manifests import title
from .parallel import for_each
from .share_removal import ShareRemoval

SCHEDULING_GATE = f"{GROUP}/claims"
NODE_LABEL_PREFIXES = (f"offer.{GROUP}/", f"{GROUP}/agent")
OURS = {"labelSelector": f"{OWNER_LABEL}=gpuhold"}

_ADMISSION, _RBAC = "admissionregistration.k8s.io/v1", "rbac.authorization.k8s.io/v1"
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")

# First, because each of these refuses requests once the binder or the settings are gone.
GUARDS = (
    Kind(_ADMISSION, "MutatingWebhookConfiguration"),
    Kind(_ADMISSION, "ValidatingAdmissionPolicyBinding"),
    Kind(_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
)
# These refuse nobody but the binder, and confine its right to Nodes. They stay until it has lost that.
NODE_GUARDS = ("gpuhold-node-shares", "gpuhold-node-fence")
WORKLOADS = (
    Kind("monitoring.coreos.com/v1", "PrometheusRule"),
    Kind("monitoring.coreos.com/v1", "ServiceMonitor"),
    Kind("policy/v1", "PodDisruptionBudget"),
    Kind("apps/v1", "Deployment"),
    Kind("apps/v1", "DaemonSet"),
    Kind("v1", "Service"),
    Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
)
# Before the objects below, which a binder outside the cluster would create again.
RIGHTS = (
    *(Kind(_RBAC, name) for name in ("ClusterRoleBinding", "RoleBinding", "ClusterRole", "Role")),
    Kind("v1", "ServiceAccount"),
)
MADE_BY_THE_BINDER = (
    (LEASE, "gpu-binder"),
    (Kind("v1", "Secret"), "gpu-binder-webhook-tls"),
    (Kind("v1", "ConfigMap"), "cozystack-gpu-settings"),
)
DASHBOARD = (Kind("v1", "ConfigMap"), "gpuhold-dashboard")
COZYSTACK_MIRRORS = (
    (Kind("cozystack.io/v1alpha1", "Workload"), {"labelSelector": "workloads.cozystack.io/monitor=gpu-claims"}),
    (Kind("cozystack.io/v1alpha1", "WorkloadMonitor"), {"fieldSelector": "metadata.name=gpu-claims"}),
)


class Removal:
    """`changed` names what has been removed or edited so far. `timeout` is for each wait that sees no progress."""

    def __init__(self, client: ApiClient, *, dry_run: bool, timeout: float) -> None:
        self.changed: list[str] = []
        self._client, self._dry_run, self._timeout = client, dry_run, timeout
        self._applier = Applier(client, namespace=None, field_manager="gpuhold", force=False, dry_run=dry_run)
        # Another controller may own CRDs of the same group.
        self._crds = self._find(CRD, OURS)
        self._own_paths = {_kind_of(crd).path() for crd in self._crds}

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
        grants = self._find(CLUSTER_ROLE_BINDING, OURS)
        narrowed = ("gpuhold:gpunode-writer", "gpuhold:vm-waker")
        self._delete([grant for grant in grants if grant["metadata"]["name"].startswith(narrowed)])
        guards = [item for kind in GUARDS for item in self._find(kind, OURS)]
        for kind in (*GUARDS, *WORKLOADS):
            self._delete([item for item in self._find(kind, OURS) if item["metadata"]["name"] not in NODE_GUARDS])
        # A binder that still ran would lose its rights in the middle of a handover.
        for pod in [] if self._dry_run else self._own_pods():
            self._applier.wait_until_gone(self._applier.delete(pod), self._deadline())
        self._remove_shares()
        for kind in RIGHTS:
            self._delete(self._find(kind, OURS))
        self._delete([item for item in guards if item["metadata"]["name"] in NODE_GUARDS])
        # A binder outside the cluster has gone on writing until now.
        self._remove_shares()
        self._delete(self._find_own(SETTINGS))
        for namespace in self._find(NAMESPACE, OURS):
            for kind, name in (*MADE_BY_THE_BINDER, DASHBOARD):
                found = self._find(kind, {"fieldSelector": f"metadata.name={name}"}, namespace["metadata"]["name"])
                self._delete(found)

    def purge(self) -> None:
        for kind, query in COZYSTACK_MIRRORS if self._crds else ():
            self._delete(self._find(kind, query))
        for node in self._find(NODE):
            self._drop_labels(NODE, node, lambda key: key.startswith(NODE_LABEL_PREFIXES))
        # The records go last, so that a purge that cannot finish has not destroyed what is still to be invoiced.
        # So do the accounts, which alone know the hours of records that have been swept.
        records = [crd for crd in self._crds if _kind_of(crd).path() in (USAGE_RECORD.path(), ACCOUNT.path())]
        self._delete_crds([crd for crd in self._crds if crd not in records])
        self._delete_crds(records)
        for namespace in self._find(NAMESPACE, OURS):
            # Any other may be shared with things that are not ours.
            if namespace["metadata"]["name"].startswith("gpuhold"):
                self._delete([namespace])
            else:
                self._drop_labels(NAMESPACE, namespace, lambda key: key == OWNER_LABEL)

    def _remove_shares(self) -> None:
        if not self._crds:
            return
        shares = ShareRemoval(self._client, self.changed, dry_run=self._dry_run)
        shares.clear_nodes()
        # Without a binder, the finalizer would keep a pod from ever going.
        query = {"labelSelector": f"{GROUP}/claim-reference"}
        self.changed += [title(pod) for pod in self._find(POD, query) if _has_our_finalizer(pod)]
        if not self._dry_run:
            self._drop_finalizers(POD, query)
        shares.delete_waiting_pods("gpuhold has been uninstalled")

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
        return find(self._client, kind, query, namespace)

    def _find_own(self, kind: Kind) -> list[Json]:
        return self._find(kind) if kind.path() in self._own_paths else []

    def _deadline(self) -> float:
        return time.monotonic() + self._timeout

    def _delete(self, items: list[Json]) -> None:
        for outcome in self._start_deleting(items):
            self._applier.wait_until_gone(outcome, self._deadline())

    def _start_deleting(self, items: list[Json]) -> list[Outcome]:
        """Returns what there is to wait for."""
        outcomes = for_each(self._applier.delete, items)
        self.changed += [title(item) for item, outcome in zip(items, outcomes) if outcome.changed]
        return [] if self._dry_run else outcomes

    def _delete_crds(self, crds: list[Json]) -> None:
        # A CRD that is being deleted takes no new objects, so no finalizer is missed.
        going = list(zip(map(_kind_of, crds), self._start_deleting(crds)))
        left = [self._drop_finalizers(kind) for kind, _ in going]
        for (kind, outcome), count in zip(going, left):
            self._wait_while_it_shrinks(kind, outcome, count)

    def _wait_while_it_shrinks(self, kind: Kind, crd: Outcome, count: int) -> None:
        while True:
            try:
                return self._applier.wait_until_gone(crd, self._deadline())
            except TimedOutError:
                before, count = count, len(self._find(kind))
                if count >= before:
                    raise

    def _drop_labels(self, kind: Kind, item: Json, is_ours: Callable[[str], bool]) -> None:
        if labels := dict.fromkeys(filter(is_ours, item["metadata"].get("labels") or {})):
            self.changed.append(title(item))
            if not self._dry_run:
                self._client.merge_patch(kind.path_of(item["metadata"]), {"metadata": {"labels": labels}})

    def _drop_finalizers(self, kind: Kind, query: dict[str, str] | None = None) -> int:
        """Returns how many objects the API server has yet to delete."""
        deadline = self._deadline()
        while True:
            items = self._find(kind, query)
            held = list(filter(_has_our_finalizer, items))
            if not held:
                return len(items)
            refusals = list(filter(None, for_each(partial(self._release, kind), held)))
            if len(refusals) < len(held):
                deadline = self._deadline()
            elif time.monotonic() >= deadline:
                raise refusals[0]
            else:
                time.sleep(POLL_INTERVAL)

    def _release(self, kind: Kind, item: Json) -> ApiError | None:
        metadata, field = item["metadata"], "/metadata/finalizers"
        others = [name for name in metadata["finalizers"] if not _is_our_finalizer(name)]
        # Not guarded by the resourceVersion, which the API server changes as it marks each object for deletion.
        patch = [
            {"op": "test", "path": field, "value": metadata["finalizers"]},
            {"op": "replace", "path": field, "value": others},
        ]
        try:
            self._client.json_patch(kind.path_of(metadata), patch)
        except ApiError as error:
            if error.status in BUSY:
                raise
            # Beside a failed test, a policy or a webhook goes on refusing for a moment after its deletion.
            return None if error.status == 404 else error
        return None


def _kind_of(crd: Json) -> Kind:
    plural = crd["metadata"]["name"].partition(".")[0]
    return Kind(GPU_VERSION, plural, plural)


def _is_our_finalizer(name: str) -> bool:
    return name.startswith(f"{GROUP}/")


def _has_our_finalizer(item: Json) -> bool:
    return any(map(_is_our_finalizer, item["metadata"].get("finalizers") or []))
