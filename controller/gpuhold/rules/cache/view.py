"""The cache as the rules see it: tables that cannot be changed, and the questions that are asked of them."""

from collections.abc import Collection, Iterable, Mapping, Set
from datetime import datetime
from types import MappingProxyType
from typing import Any

from gpuhold.api import kinds, names
from gpuhold.api.catalog import Budget, GPUClass, Namespace, Settings
from gpuhold.api.claims import Claim, ClaimStatus, Period, Rejection, usage_record_name
from gpuhold.api.cozystack import Monitor, Tenant, Workload
from gpuhold.api.disruption import DisruptionBudget
from gpuhold.api.kinds import Kind
from gpuhold.api.kubevirt import VM, KubeVirt
from gpuhold.api.lifetimes import Ends
from gpuhold.api.maintenance import Maintenance
from gpuhold.api.meta import ObjectRef, object_key
from gpuhold.api.nodes import Cards, GPUNode, Node
from gpuhold.api.pods import Consumer, Pod
from gpuhold.api.reservations import Reservation
from gpuhold.api.usage import Account
from gpuhold.api.volumes import Volume, VolumeClaim
from gpuhold.rules.cache.claim_totals import ReadOnlyClaimTotals
from gpuhold.rules.cache.earmarks import Earmarked, Purpose
from gpuhold.rules.cache.free_units import FreeUnits, ReadOnlyFreeUnits
from gpuhold.rules.cache.index import ReadOnlyIndex
from gpuhold.rules.cache.ledger import BUDGET_SCOPE, ReadOnlyLedger, Scope
from gpuhold.rules.cache.node_totals import ReadOnlyNodeTotals
from gpuhold.rules.cache.renames import Renames
from gpuhold.rules.cache.serving import ReadOnlyServing
from gpuhold.rules.cache.store import Availability, HoldProblem, Store
from gpuhold.rules.cache.usage_totals import UsageTotals

__all__ = ["Availability", "HoldProblem", "View"]

_NO_FREE_UNITS = FreeUnits()
_NO_SETTINGS = Settings(key="", name="")


class View:
    """Always current. `Store` says what each index holds."""

    def __init__(self, store: Store) -> None:
        def table(kind: Kind) -> Mapping[str, Any]:
            return MappingProxyType(store.objects[kind])

        self._store = store
        self.claims: Mapping[str, Claim] = table(kinds.CLAIM)
        self.reservations: Mapping[str, Reservation] = table(kinds.RESERVATION)
        self.classes: Mapping[str, GPUClass] = table(kinds.CLASS)
        self.gpu_nodes: Mapping[str, GPUNode] = table(kinds.GPU_NODE)
        self.budgets: Mapping[str, Budget] = table(kinds.BUDGET)
        self.accounts: Mapping[str, Account] = table(kinds.ACCOUNT)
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
        self.maintenances: Mapping[str, Maintenance] = MappingProxyType(store.maintenances.current)
        self.ledger: ReadOnlyLedger = store.ledger
        self.claim_totals: ReadOnlyClaimTotals = store.claim_totals
        self.node_totals: ReadOnlyNodeTotals = store.node_totals
        self.bookings: Mapping[str, ClaimStatus] = MappingProxyType(store.bookings)
        self.being_written: Set[ObjectRef] = store.being_written

        self.carriers = store.carriers
        self.calendar = store.calendar
        self.earmarks = store.earmarks
        self.lines = store.lines
        self.movable_on_node: ReadOnlyIndex[str, str] = store.movable_on_node
        self.set_aside = store.set_aside
        self.reclaims = store.reclaims
        self.share_history = store.share_history
        self.marks_due_since: Mapping[str, datetime] = MappingProxyType(store.marks_due_since)
        self.overstated: ReadOnlyIndex[str, str] = store.overstated
        self.last_used: Mapping[str, datetime] = MappingProxyType(store.last_used)

        self.claims_of_consumer: ReadOnlyIndex[str, str] = store.claims_of_consumer
        self.consumers: Mapping[str, Consumer] = MappingProxyType(store.consumers)
        self.named_by: ReadOnlyIndex[str, ObjectRef] = store.named_by
        self.named_claims: Mapping[ObjectRef, tuple[str, ...]] = MappingProxyType(store.named_claims)

        self.unschedulable_since: Mapping[str, datetime] = MappingProxyType(store.unschedulable_since)
        self.absent_since: Mapping[Kind, datetime] = MappingProxyType(store.absent_since)
        self.expected_units: Mapping[str, Mapping[str, int]] = MappingProxyType(store.expected_units)
        self.vanished_holds: Mapping[str, tuple[Claim, Period]] = MappingProxyType(store.vanished_holds)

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
        return self.supply.served(node, resource) - account.held - account.raw - account.restored

    def renamed_units(self, node: str, resource: str) -> int:
        """The part of that room which holds and pods take under another name of the same cards."""
        accounts = self.ledger.accounts_on(node)
        has_other_names = len(accounts) > (resource in accounts)
        return Renames(self._store, node).units_against(resource) if has_other_names else 0

    def spare(self, node: str, class_name: str, resource: str) -> int:
        """What a new order could take. Unlike the class's free units, it can be negative."""
        return self.room(node, resource) - self.renamed_units(node, resource) - self.set_aside.total(node, class_name)

    def earmarks_on(self, node: str, class_name: str) -> list[Earmarked]:
        """Those that count: a Lost claim's only while the loss lasts, and not while its pod has the units."""
        return [
            each
            for each in self.earmarks.on(node)
            if each.class_name == class_name
            and (
                each.purpose is not Purpose.LOST or (self._has_loss(node) and not self.is_in_use(self.get(each.owner)))
            )
        ]

    def earmarked_units(self, node: str, class_name: str) -> int:
        """The part of its free units that is earmarked."""
        wanted = sum(each.units[node] for each in self.earmarks_on(node, class_name))
        return min(wanted, self.free_units(class_name).by_node.get(node, 0))

    def _has_loss(self, node: str) -> bool:
        """Only the leader has the first, and it takes a moment to write the second."""
        return node in self.expected_units or (node in self.gpu_nodes and bool(self.gpu_nodes[node].expected))

    def has_set_aside_units(self, owner: ObjectRef) -> bool:
        """Whether all that was set aside for it is still there."""
        for node, class_name in self.set_aside.of(owner):
            resource = self.serving.by_node.get(node, {}).get(class_name)
            if not resource or self.spare(node, class_name, resource) < 0:
                return False
        return True

    def is_under_maintenance(self, node: str) -> bool:
        """Then it takes no new holds and loses none. `maintenances` says until when."""
        return node in self.maintenances

    def cards_to_store(self, node: str) -> tuple[Cards, ...]:
        return tuple(Renames(self._store, node).cards_to_store())

    def closing_taints(self, class_name: str) -> tuple[str, ...]:
        """If no node takes new holds of the class: the keys of the taints that it does not tolerate."""
        return () if self.free_units(class_name).by_node else self._store.serving.untolerated_taints(class_name)

    def claims_on(self, node: str) -> list[Claim]:
        """Without those of spot pods, which hold nothing."""
        return [claim for key in self._store.claims_on_node[node] if not (claim := self.claims[key]).spot]

    def spot_claims_on(self, node: str) -> list[Claim]:
        return [claim for key in self._store.claims_on_node[node] if (claim := self.claims[key]).spot]

    def disruption_budget_of(self, namespace: str, labels: Mapping[str, str]) -> DisruptionBudget | None:
        """One that selects a pod with these labels."""
        budgets = self._store.objects[kinds.DISRUPTION_BUDGET]
        found = (budgets[key] for key in self._store.disruption_budgets_in_namespace[namespace])
        return next((each for each in found if each.selector.admits(labels)), None)

    def claims_in(self, namespace: str) -> list[Claim]:
        return [self.claims[key] for key in self._store.claims_in_namespace[namespace]]

    def reservations_in(self, namespace: str) -> list[Reservation]:
        return [self.reservations[key] for key in self._store.reservations_in_namespace[namespace]]

    def blocks_of(self, reservation_key: str) -> list[Claim]:
        return [self.claims[key] for key in self._store.blocks_of_reservation[reservation_key]]

    def carriers_on(self, node: str) -> list[Pod]:
        """The unfinished pods there that have a share."""
        return [self.pods[key] for key in self.carriers.on_node[node]]

    def pods_of(self, consumer_uid: str) -> list[Pod]:
        return [self.pods[key] for key in self._store.pods_of_consumer[consumer_uid]]

    def ungated_pods(self, consumer_uid: str) -> list[Pod]:
        """The consumer's pods that run, or could at any moment."""
        return [pod for pod in self.pods_of(consumer_uid) if not pod.gated and not pod.finished]

    def is_pinned(self, claim: Claim) -> bool:
        """Whether a pod that is pinned to the claim's node keeps the claim there."""
        return bool(claim.consumer_uid and self.ungated_pods(claim.consumer_uid)) or self._is_drawn_on(claim)

    def is_running(self, claim: Claim) -> bool:
        if claim.consumer_uid:
            return any(pod.node for pod in self.ungated_pods(claim.consumer_uid))
        return self._is_drawn_on(claim)

    def is_in_use(self, claim: Claim) -> bool:
        """Whether it is attached, or is a block that counts as attached."""
        return bool(claim.consumer_uid) or self._is_drawn_on(claim)

    def is_leaving(self, claim: Claim) -> bool:
        """Whether a write in flight ends its hold on its node."""
        booking = self.bookings.get(claim.key)
        return booking is not None and not (booking.holds and booking.node_name == claim.node)

    def is_tentative(self, claim: Claim) -> bool:
        """Whether it is a block of a batch that has not been granted. No pod can use it, and it is not billed."""
        if not claim.reservation:
            return False
        reservation = self.reservations.get(claim.reservation)
        return claim.is_order or (reservation is not None and claim.batch == reservation.next_batch)

    def _is_drawn_on(self, claim: Claim) -> bool:
        """A reservation's pods on a node use its blocks there in a fixed order, with those that should go last."""
        drawn = claim.reservation and self.carriers.drawn(claim.node, claim.reservation)
        if not drawn or self.is_tentative(claim):
            return False

        def rank(block: Claim) -> tuple[bool, bool, bool, str]:
            return not block.holds, self.is_leaving(block), block.deleted is not None, block.key

        blocks = (each for each in self.claims_on(claim.node) if each.reservation == claim.reservation)
        own = rank(claim)
        return sum(each.count for each in blocks if rank(each) < own and not self.is_tentative(each)) < drawn

    def hold_problem(self, claim: Claim) -> HoldProblem | None:
        return self._store.hold_problems.get(claim.key)

    def is_recorded(self, claim: Claim) -> bool:
        """False while a finished hold may lack its usage record."""
        status, written = claim.status, self._store.recorded_holds.get(claim.uid)
        return not status.held_until or status.hold_number in (status.recorded_hold, written)

    def is_period_recorded(self, claim: Claim) -> bool:
        return self._store.recorded_periods.get(claim.uid) == usage_record_name(claim, claim.status.closed_period)

    def firm_end(self, claim: Claim) -> datetime | None:
        """The end that a booking can rely on, with any extension that is in flight. None if there is none."""
        if claim.on_demand:
            return None  # Its free share goes on to the next pod.
        statuses: list[Ends | None] = [claim.status, self.bookings.get(claim.key)]
        if claim.reservation:
            found = self.reservations.get(claim.reservation)
            statuses = [found.status if found else Ends(), self._store.planned_statuses.get(claim.reservation)]
        ends = [each.granted_until for each in statuses if each]
        return None if None in ends else max(filter(None, ends))

    @property
    def leading_since(self) -> datetime:
        return self._store.leading_since

    @property
    def usage_totals(self) -> UsageTotals | None:
        return self._store.usage_totals

    def budgets_of(self, namespace: str) -> list[Budget]:
        return [self.budgets[each.name] for each in self.ledger.scopes(namespace) if each.source == BUDGET_SCOPE]

    def priority_of(self, namespace: str) -> int:
        """The highest that one of its budgets sets."""
        priorities = [each.terms.priority for each in self.budgets_of(namespace) if each.terms.priority is not None]
        return max(priorities) if priorities else 0

    def namespaces_under(self, budget: str) -> Collection[str]:
        return self._store.budget_index.namespaces_in_scope[Scope(BUDGET_SCOPE, budget)]

    def account_of(self, namespace: str) -> Account | None:
        return self.accounts.get(object_key(namespace, names.ACCOUNT_NAME))

    def stopping_budgets(self, namespace: str) -> list[Budget]:
        """Those that are suspended or out of hours, by the stored verdicts, so that every replica agrees."""
        return [
            each for each in self.budgets_of(namespace) if each.terms.suspended or self._is_exhausted(each, namespace)
        ]

    def _is_exhausted(self, budget: Budget, namespace: str) -> bool:
        if not budget.terms.gpu_hours or not budget.is_per_namespace:
            return budget.exhausted and budget.terms.gpu_hours is not None
        account = self.account_of(namespace)
        return account is not None and any(
            each.name == budget.name and each.exhausted for each in account.status.budgets
        )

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

    @property
    def cluster_settings(self) -> Settings:
        """What the leader says of itself. Every replica's webhooks follow this, and not their own flags."""
        return self.settings.get(names.SETTINGS_NAME, _NO_SETTINGS)

    def kubevirt_permits(self, resource: str) -> bool:
        permitted = self.kubevirt.permitted if self.kubevirt else None
        return permitted is None or resource in permitted
