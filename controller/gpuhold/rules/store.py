"""The cluster's objects, and the questions that the rules ask of them."""

from collections.abc import Iterable
from datetime import datetime
from enum import Enum
from typing import Any

from gpuhold.api import kinds
from gpuhold.api.catalog import Budget, GPUClass, Namespace, Settings, SettingsCopy
from gpuhold.api.claims import Claim, ClaimStatus, Rejection
from gpuhold.api.cozystack import Monitor, Tenant, Workload
from gpuhold.api.kinds import Kind
from gpuhold.api.kubevirt import VM, VMI, KubeVirt
from gpuhold.api.meta import Subject
from gpuhold.api.nodes import GPUNode, Node
from gpuhold.api.pods import Consumer, Pod
from gpuhold.api.volumes import Volume, VolumeClaim
from gpuhold.rules.index import Index
from gpuhold.rules.ledger import Ledger
from gpuhold.rules.pools import Offers


class Availability(Enum):
    """What we know of a kind that a cluster need not have."""

    SERVED = "served"
    ABSENT = "absent"
    # Listing it fails, so its objects may exist unseen.
    UNREADABLE = "unreadable"


class Store:
    """Read-only for the rules. `World` keeps it up to date."""

    def __init__(self) -> None:
        self.objects: dict[Kind, dict[str, Any]] = {}
        self.claims: dict[str, Claim] = self._table(kinds.CLAIM)
        self.classes: dict[str, GPUClass] = self._table(kinds.CLASS)
        self.gpu_nodes: dict[str, GPUNode] = self._table(kinds.GPU_NODE)
        self.budgets: dict[str, Budget] = self._table(kinds.BUDGET)
        self.settings: dict[str, Settings] = self._table(kinds.SETTINGS)
        self.settings_copies: dict[str, SettingsCopy] = self._table(kinds.CONFIG_MAP)
        self.nodes: dict[str, Node] = self._table(kinds.NODE)
        self.pods: dict[str, Pod] = self._table(kinds.POD)
        self.namespaces: dict[str, Namespace] = self._table(kinds.NAMESPACE)
        self.volumes: dict[str, Volume] = self._table(kinds.VOLUME)
        self.volume_claims: dict[str, VolumeClaim] = self._table(kinds.VOLUME_CLAIM)
        self.vmis: dict[str, VMI] = self._table(kinds.VMI)
        self.vms: dict[str, VM] = self._table(kinds.VM)
        self.kubevirts: dict[str, KubeVirt] = self._table(kinds.KUBEVIRT)
        self.tenants: dict[str, Tenant] = self._table(kinds.HELM_RELEASE)
        self.workloads: dict[str, Workload] = self._table(kinds.WORKLOAD)
        self.monitors: dict[str, Monitor] = self._table(kinds.WORKLOAD_MONITOR)

        self.ledger = Ledger()
        self.offers = Offers()
        # By claim key: the status that a write under way would give it.
        self.bookings: dict[str, ClaimStatus] = {}
        self.availabilities: dict[Kind, Availability] = {}

        self.claims_on_node: Index[str, str] = Index()
        self.claims_in_namespace: Index[str, str] = Index()
        # By consumer UID: the claims attached to it or made for it, and its pods.
        self.claims_of_consumer: Index[str, str] = Index()
        self.pods_of_consumer: Index[str, str] = Index()
        self.consumers: dict[str, Consumer] = {}
        # The VMs and unfinished consumers that name a claim, and the reverse.
        self.named_by: Index[str, Subject] = Index()
        self.naming: dict[Subject, tuple[str, ...]] = {}
        # By volume claim key: the pods that wait for a node with it.
        self.pods_with_volume: Index[str, str] = Index()
        self.claims_of_volume: Index[str, str] = Index()
        # How many GPUNodes report each resource name.
        self.reported_names: dict[str, int] = {}

        # What follows is known only from watching, and costs at most a repeated wait or request when forgotten.
        self.unschedulable_since: dict[str, datetime] = {}
        self.vmis_absent_since: datetime | None = None
        self.recorded_holds: dict[str, int] = {}
        self.rejections_by_controller: dict[str, tuple[Rejection, ...]] = {}

    def _table(self, kind: Kind) -> dict[str, Any]:
        return self.objects.setdefault(kind, {})

    def version(self, subject: Subject) -> int | None:
        found = self.objects.get(subject.kind, {}).get(subject.key)
        return found.version if found else None

    def availability(self, kind: Kind) -> Availability:
        return self.availabilities.get(kind, Availability.ABSENT)

    def served(self, node: str, resource: str) -> int:
        """What kubelet offers, less the cards that the host knows to be gone."""
        found = self.nodes.get(node)
        offered = found.allocatable.get(resource, 0) if found else 0
        report = self.gpu_nodes.get(node)
        return min(offered, report.usable.get(resource, offered)) if report else offered

    def room(self, node: str, resource: str) -> int:
        """Free units, but negative on a node that has promised more than it has."""
        account = self.ledger.account(node, resource)
        return self.served(node, resource) - account.held - account.raw

    def claims_on(self, node: str) -> list[Claim]:
        return [self.claims[key] for key in self.claims_on_node[node]]

    def pods_of(self, consumer_uid: str) -> list[Pod]:
        return [self.pods[key] for key in self.pods_of_consumer[consumer_uid]]

    def released_pods(self, consumer_uid: str) -> list[Pod]:
        """The consumer's pods that run, or could at any moment."""
        return [pod for pod in self.pods_of(consumer_uid) if not pod.gated and not pod.finished]

    def is_pinned(self, claim: Claim) -> bool:
        return bool(claim.consumer_uid and self.released_pods(claim.consumer_uid))

    def is_running(self, claim: Claim) -> bool:
        return bool(claim.consumer_uid) and any(pod.node for pod in self.released_pods(claim.consumer_uid))

    def is_recorded(self, claim: Claim) -> bool:
        """False while a finished hold may lack its usage record."""
        status = claim.status
        return not status.held_until or status.hold_number in (status.recorded_hold, self.recorded_holds.get(claim.uid))

    def gpu_resource_names(self, extra: Iterable[str] = ()) -> set[str]:
        table = self.kubevirt.gpu_names if self.kubevirt else ()
        return set(extra).union(self.offers.classes_by_resource, self.reported_names, table)

    @property
    def kubevirt(self) -> KubeVirt | None:
        """A cluster has one. A later object, in a tenant's namespace say, counts for nothing."""
        return min(self.kubevirts.values(), key=lambda each: (each.created, each.version), default=None)

    def kubevirt_permits(self, resource: str) -> bool:
        permitted = self.kubevirt.permitted if self.kubevirt else None
        return permitted is None or resource in permitted
