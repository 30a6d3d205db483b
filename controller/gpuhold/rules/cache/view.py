"""The cache as the rules see it: tables that cannot be changed, and the questions that are asked of them."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from types import MappingProxyType
from typing import Any

from gpuhold.api import kinds
from gpuhold.api.catalog import Budget, GPUClass, Namespace, Settings
from gpuhold.api.claims import Claim, ClaimStatus, Rejection
from gpuhold.api.cozystack import Monitor, Tenant, Workload
from gpuhold.api.kinds import Kind
from gpuhold.api.kubevirt import VM, KubeVirt
from gpuhold.api.meta import ObjectRef
from gpuhold.api.nodes import Cards, GPUNode, Node
from gpuhold.api.pods import Consumer, Pod
from gpuhold.api.volumes import Volume, VolumeClaim
from gpuhold.rules.cache.free_units import FreeUnits, ReadOnlyFreeUnits
from gpuhold.rules.cache.index import ReadOnlyIndex
from gpuhold.rules.cache.ledger import ReadOnlyLedger
from gpuhold.rules.cache.renames import Renames
from gpuhold.rules.cache.serving import ReadOnlyServing
from gpuhold.rules.cache.store import Availability, HoldProblem, Store

__all__ = ["Availability", "HoldProblem", "View"]

_NO_FREE_UNITS = FreeUnits()


class View:
    """Always current. `Store` says what each index holds."""

    def __init__(self, store: Store) -> None:
        def table(kind: Kind) -> Mapping[str, Any]:
            return MappingProxyType(store.objects[kind])

        self._store = store
        self.claims: Mapping[str, Claim] = table(kinds.CLAIM)
        self.classes: Mapping[str, GPUClass] = table(kinds.CLASS)
        self.gpu_nodes: Mapping[str, GPUNode] = table(kinds.GPU_NODE)
        self.budgets: Mapping[str, Budget] = table(kinds.BUDGET)
        self.settings: Mapping[str, Settings] = table(kinds.SETTINGS)
        self.nodes: Mapping[str, Node] = table(kinds.NODE)
        self.pods: Mapping[str, Pod] = table(kinds.POD)
        self.namespaces: Mapping[str, Namespace] = table(kinds.NAMESPACE)
        self.volumes: Mapping[str, Volume] = table(kinds.VOLUME)
        self.volume_claims: Mapping[str, VolumeClaim] = table(kinds.VOLUME_CLAIM)
        self.vms: Mapping[str, VM] = table(kinds.VM)
        self.tenants: Mapping[str, Tenant] = table(kinds.HELM_RELEASE)
        self.workloads: Mapping[str, Workload] = table(kinds.WORKLOAD)
        self.monitors: Mapping[str, Monitor] = table(kinds.WORKLOAD_MONITOR)

        self.supply = store.supply
        self.serving: ReadOnlyServing = store.serving
        self.ledger: ReadOnlyLedger = store.ledger
        self.bookings: Mapping[str, ClaimStatus] = MappingProxyType(store.bookings)

        self.claims_of_consumer: ReadOnlyIndex[str, str] = store.claims_of_consumer
        self.consumers: Mapping[str, Consumer] = MappingProxyType(store.consumers)
        self.named_by: ReadOnlyIndex[str, ObjectRef] = store.named_by
        self.named_claims: Mapping[ObjectRef, tuple[str, ...]] = MappingProxyType(store.named_claims)

        self.unschedulable_since: Mapping[str, datetime] = MappingProxyType(store.unschedulable_since)
        self.absent_since: Mapping[Kind, datetime] = MappingProxyType(store.absent_since)
        self.expected_units: Mapping[str, Mapping[str, int]] = MappingProxyType(store.expected_units)
        self.vanished_holds: Mapping[str, tuple[Claim, datetime]] = MappingProxyType(store.vanished_holds)

    def get(self, ref: ObjectRef) -> Any:
        """The object, or None."""
        return self._store.objects[ref.kind].get(ref.key)

    def version(self, ref: ObjectRef) -> int | None:
        found = self.get(ref)
        return found.version if found else None

    def availability(self, kind: Kind) -> Availability:
        return self._store.availabilities.get(kind, Availability.ABSENT)

    def free_units(self, class_name: str) -> ReadOnlyFreeUnits:
        return self._store.free_units.get(class_name, _NO_FREE_UNITS)

    def room(self, node: str, resource: str) -> int:
        """The units that are neither held nor raw. Negative on a node that has promised more than it has."""
        account = self.ledger.account(node, resource)
        return self.supply.served(node, resource) - account.held - account.raw

    def renamed_units(self, node: str, resource: str) -> int:
        """The part of that room which holds and pods take under another name of the same cards."""
        accounts = self.ledger.accounts_on(node)
        has_other_names = len(accounts) > (resource in accounts)
        return Renames(self._store, node).units_against(resource) if has_other_names else 0

    def cards_to_store(self, node: str) -> tuple[Cards, ...]:
        return tuple(Renames(self._store, node).cards_to_store())

    def closing_taints(self, class_name: str) -> tuple[str, ...]:
        """If no node takes new holds of the class: the keys of the taints that it does not tolerate."""
        return () if self.free_units(class_name).by_node else self._store.serving.untolerated_taints(class_name)

    def claims_on(self, node: str) -> list[Claim]:
        return [self.claims[key] for key in self._store.claims_on_node[node]]

    def pods_of(self, consumer_uid: str) -> list[Pod]:
        return [self.pods[key] for key in self._store.pods_of_consumer[consumer_uid]]

    def ungated_pods(self, consumer_uid: str) -> list[Pod]:
        """The consumer's pods that run, or could at any moment."""
        return [pod for pod in self.pods_of(consumer_uid) if not pod.gated and not pod.finished]

    def is_pinned(self, claim: Claim) -> bool:
        """Whether a pod that is pinned to the claim's node keeps the claim there."""
        return bool(claim.consumer_uid and self.ungated_pods(claim.consumer_uid))

    def is_running(self, claim: Claim) -> bool:
        return bool(claim.consumer_uid) and any(pod.node for pod in self.ungated_pods(claim.consumer_uid))

    def hold_problem(self, claim: Claim) -> HoldProblem | None:
        return self._store.hold_problems.get(claim.key)

    def is_recorded(self, claim: Claim) -> bool:
        """False while a finished hold may lack its usage record."""
        status, written = claim.status, self._store.recorded_holds.get(claim.uid)
        return not status.held_until or status.hold_number in (status.recorded_hold, written)

    def has_failed_card(self, claim: Claim) -> bool:
        return claim.key in self._store.on_failed_cards

    def rejections_of_consumer(self, uid: str) -> tuple[Rejection, ...]:
        """The nodes that refused its pods, oldest first."""
        return self._store.rejections_by_consumer.of(uid)

    def rejections_of_workload(self, consumer: Consumer) -> tuple[Rejection, ...]:
        """The same for the consumers that came before it."""
        return self._store.rejections_by_workload.of(consumer.workload)

    def gpu_resource_names(self, extra: Iterable[str] = ()) -> set[str]:
        in_kubevirt = self.kubevirt.gpu_names if self.kubevirt else ()
        return set(extra).union(self.serving.classes_by_resource, self._store.reported_names, in_kubevirt)

    @property
    def kubevirt(self) -> KubeVirt | None:
        """A cluster has one. A later object, in a tenant's namespace say, is ignored."""
        found: Iterable[KubeVirt] = self._store.objects[kinds.KUBEVIRT].values()
        return min(found, key=lambda each: (each.created, each.version), default=None)

    def kubevirt_permits(self, resource: str) -> bool:
        permitted = self.kubevirt.permitted if self.kubevirt else None
        return permitted is None or resource in permitted
