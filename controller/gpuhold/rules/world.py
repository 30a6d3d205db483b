"""Keeps the store, its indexes and the ledger up to date, and notes what each event can affect."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, TypeVar

from msgspec.structs import replace

from gpuhold.api import kinds, names
from gpuhold.api.catalog import Budget, GPUClass, Namespace
from gpuhold.api.claims import Claim, ClaimStatus
from gpuhold.api.cozystack import Tenant, Workload, tenant_chain
from gpuhold.api.kinds import Kind
from gpuhold.api.kubevirt import VM, VMI
from gpuhold.api.meta import Object, Subject
from gpuhold.api.nodes import GPUNode, Node
from gpuhold.api.pods import Consumer, Pod
from gpuhold.api.volumes import Volume, VolumeClaim
from gpuhold.rules.changes import Changes
from gpuhold.rules.ledger import BUDGET_SCOPE, TENANT_SCOPE, Scope, add
from gpuhold.rules.store import Availability, Store

T = TypeVar("T", bound=Object)

SETTINGS = Subject(kinds.SETTINGS, names.SETTINGS_NAME)
# We never write these, so a new version that reads the same, such as a heartbeat, is no news.
_READ_ONLY = frozenset(
    [kinds.NODE, kinds.NAMESPACE, kinds.VOLUME, kinds.VOLUME_CLAIM, kinds.VM, kinds.KUBEVIRT, kinds.HELM_RELEASE]
)


class World(Store):
    def __init__(self) -> None:
        super().__init__()
        self.changes = Changes()
        self._reactions: dict[Kind, Callable[[Any, Any], None]] = {
            kinds.CLAIM: self._claim_changed,
            kinds.CLASS: self._class_changed,
            kinds.GPU_NODE: self._gpu_node_changed,
            kinds.BUDGET: self._budget_changed,
            kinds.SETTINGS: self._settings_changed,
            kinds.CONFIG_MAP: self._settings_changed,
            kinds.NODE: self._node_changed,
            kinds.POD: self._pod_changed,
            kinds.NAMESPACE: self._namespace_changed,
            kinds.VOLUME: self._volume_changed,
            kinds.VOLUME_CLAIM: self._volume_claim_changed,
            kinds.VMI: self._consumer_changed,
            kinds.VM: self._vm_changed,
            kinds.KUBEVIRT: self._kubevirt_changed,
            kinds.HELM_RELEASE: self._tenant_changed,
            kinds.WORKLOAD: self._workload_changed,
            kinds.WORKLOAD_MONITOR: self._monitor_changed,
        }

    def put(self, new: Object, now: datetime, *, even_if_older: bool = False) -> None:
        """An older version is ignored, so a late watch event cannot undo the reply to a write."""
        table = self.objects[new.kind]
        old = table.get(new.key)
        if old and (old.version == new.version or (old.version > new.version and not even_if_older)):
            return
        if old and old.uid != new.uid:
            self.drop(old.subject)
            old = None
        table[new.key] = new
        self._remember(old, new, now)
        self._react(new.subject, old, new)

    def drop(self, subject: Subject) -> None:
        if old := self.objects[subject.kind].pop(subject.key, None):
            self._react(subject, old, None)

    def book(self, key: str, booking: ClaimStatus | None) -> None:
        """Count a write that is under way, or with None stop counting it."""
        claim = self.claims.get(key)
        if claim and (booking or key in self.bookings):
            self.ledger.count_claim(claim, self.bookings.pop(key, None), -1)
            self.ledger.count_claim(claim, booking, +1)
            if booking:
                self.bookings[key] = booking
            self._report_class(claim.class_name)
            self._recount()

    def set_availability(self, kind: Kind, availability: Availability, now: datetime) -> None:
        if self.availabilities.get(kind) is not availability:
            self.availabilities[kind] = availability
            if kind is kinds.VMI:
                self.vmis_absent_since = now if availability is Availability.ABSENT else None
            self._revisit(self.claims, with_workloads=True)

    def take_changes(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        return changes

    def revisit_everything(self) -> None:
        """For a planner that starts with no memory."""
        self.changes = Changes()
        self._revisit(self.claims, with_workloads=True)
        self.changes.sets.update(dict.fromkeys(self.naming))
        self.changes.nodes.update(dict.fromkeys([*self.ledger.accounts, *self.gpu_nodes]))
        for table in (self.classes, self.budgets, self.gpu_nodes):
            self.changes.reports.update((each.subject, None) for each in table.values())
        self.changes.workloads.update((each.claim_key, None) for each in self.workloads.values())
        self._settings_changed()

    def _react(self, subject: Subject, old: Object | None, new: Object | None) -> None:
        if subject.kind in _READ_ONLY and old and new and replace(old, version=new.version) == new:
            return
        self.changes.versions[subject] = None
        self._reactions[subject.kind](old, new)
        self._recount()

    def _remember(self, old: Object | None, new: Object, now: datetime) -> None:
        if isinstance(new, Pod) and new.unschedulable:
            # The condition's own time is no use: it has been False since the pod was gated.
            self.unschedulable_since.setdefault(new.uid, now)
        elif isinstance(old, Node) and isinstance(new, Node):
            if (old.schedulable, old.allocatable) != (new.schedulable, new.allocatable):
                # The scheduler has refused the node as it was, and needs time to try it as it is.
                pods = (pod for claim in self.claims_on(new.name) for pod in self.pods_of(claim.consumer_uid))
                self.unschedulable_since.update((pod.uid, now) for pod in pods if pod.unschedulable)
        elif isinstance(new, Claim) and new.origin and new.origin.controller_uid and new.status.rejected_nodes:
            known = self.rejections_by_controller | {new.origin.controller_uid: new.status.rejected_nodes}
            self.rejections_by_controller = {
                uid: rejections for uid, rejections in known.items() if any(each.until > now for each in rejections)
            }

    def _recount(self) -> None:
        """Carry the ledger's changes over to the pools."""
        ledger = self.ledger
        for node in ledger.touched_nodes:
            self.changes.nodes[node] = None
            for class_name, resource in self.offers.serving.get(node, {}).items():
                # Holds still under the class's former resource name are the same cards.
                accounts = ledger.accounts.get(node, {}).items()
                renamed = sum(each.held_by_class.get(class_name, 0) for name, each in accounts if name != resource)
                change = self.offers.pools[class_name].set(node, max(self.room(node, resource) - renamed, 0))
                if change:
                    self._report_class(class_name)
                if change > 0:
                    self.changes.room.add(class_name, node)
        self.changes.scopes |= ledger.touched_scopes
        ledger.touched_nodes.clear()
        ledger.touched_scopes.clear()

    def _revisit(self, claim_keys: Iterable[str], *, with_workloads: bool = False) -> None:
        for key in claim_keys:
            self.changes.sets[Subject(kinds.CLAIM, key)] = None
            if with_workloads:
                self.changes.workloads[key] = None

    def _report_class(self, name: str) -> None:
        self.changes.reports[Subject(kinds.CLASS, name)] = None

    def _survey(self, name: str) -> None:
        for class_name in self.offers.survey(name, self.nodes.get(name)):
            self._report_class(class_name)
            # New labels can suit a waiting order although no unit came free.
            self.changes.room.add(class_name, name)
        self.ledger.touched_nodes.add(name)
        self.changes.reports[Subject(kinds.GPU_NODE, name)] = None
        self._revisit(self.claims_on_node[name])

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        if old:
            # Whatever write was under way has landed or no longer can.
            self.ledger.count_claim(old, self.bookings.pop(old.key, None), -1)
            self._index_claim(old, present=False)
            if not new:
                if old.holds or not self.is_recorded(old):
                    self.changes.vanished.append(old)
                self.recorded_holds.pop(old.uid, None)
        if new:
            self.ledger.count_claim(new, None, +1)
            self._index_claim(new, present=True)

    def _index_claim(self, claim: Claim, *, present: bool) -> None:
        for index, key in (
            (self.claims_on_node, claim.node),
            (self.claims_in_namespace, claim.namespace),
            (self.claims_of_consumer, claim.consumer_uid),
            (self.claims_of_consumer, claim.origin.uid if claim.origin else ""),
        ):
            (index.add if present else index.discard)(key, claim.key)
        self._revisit([claim.key], with_workloads=self.availability(kinds.WORKLOAD) is Availability.SERVED)
        self._report_class(claim.class_name)

    def _class_changed(self, old: GPUClass | None, new: GPUClass | None) -> None:
        name = _either(old, new).name
        self.offers.replace_class(old, new)
        self._report_class(name)
        if old and new and (old.spec, old.deleted, old.protected) == (new.spec, new.deleted, new.protected):
            return
        resources = {each.resource for each in (old, new) if each}
        for node in self.nodes.values():
            if not resources.isdisjoint(node.allocatable):
                self._survey(node.name)
        for claim in self.claims.values():
            if claim.class_name == name:
                self._revisit([claim.key])
                self.changes.nodes[claim.node] = None
        self.changes.nodes.update((each.name, None) for each in self.gpu_nodes.values() if each.expected)
        self._settings_changed()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        self._survey(_either(old, new).name)

    def _gpu_node_changed(self, old: GPUNode | None, new: GPUNode | None) -> None:
        name = _either(old, new).name
        known = set(self.reported_names)
        for report, sign in ((old, -1), (new, +1)):
            for resource in report.resource_names if report else ():
                add(self.reported_names, resource, sign)
        if known != self.reported_names.keys():
            self._settings_changed()
        self.changes.reports[Subject(kinds.GPU_NODE, name)] = None
        if not new:
            self.changes.accepted_losses.append(name)
        if not (old and new and old.usable == new.usable):
            self._survey(name)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            self.ledger.count_pod(old, -1)
            self.pods_of_consumer.discard(old.consumer_uid, old.key)
            for key in old.constraints.volume_claims:
                self.pods_with_volume.discard(key, old.key)
            if not (new and new.unschedulable):
                self.unschedulable_since.pop(old.uid, None)
        if new:
            self.ledger.count_pod(new, +1)
            self.pods_of_consumer.add(new.consumer_uid, new.key)
            for key in new.constraints.volume_claims:
                self.pods_with_volume.add(key, new.key)
        pod = _either(old, new)
        if pod.vmi_uid:
            self._revisit_consumer(pod.vmi_uid)
        else:
            self._consumer_changed(old, new)

    def _consumer_changed(self, old: Pod | VMI | None, new: Pod | VMI | None) -> None:
        consumer: Consumer = _either(old, new)
        if new:
            self.consumers[new.uid] = new
        else:
            self.consumers.pop(consumer.uid, None)
        self._set_named(consumer.subject, new.claim_keys() if new and not new.finished else ())
        self._revisit_consumer(consumer.uid)

    def _revisit_consumer(self, uid: str) -> None:
        for key in self.claims_of_consumer[uid]:
            self._revisit([key])
            self.changes.nodes[self.claims[key].node] = None
        consumer = self.consumers.get(uid)
        if consumer and consumer.references:
            self.changes.sets[consumer.subject] = None

    def _vm_changed(self, old: VM | None, new: VM | None) -> None:
        self._set_named(_either(old, new).subject, new.claim_keys if new else ())
        self._revisit(new.claim_keys if new else ())

    def _set_named(self, namer: Subject, claim_keys: tuple[str, ...]) -> None:
        before = self.naming.get(namer, ())
        if before == claim_keys:
            return
        for key in self.naming.pop(namer, ()):
            self.named_by.discard(key, namer)
        for key in claim_keys:
            self.named_by.add(key, namer)
        if claim_keys:
            self.naming[namer] = claim_keys
        self.changes.sets[namer] = None
        self._revisit(before + claim_keys)
        # Who stays on a crowded node is decided by set.
        self.changes.nodes.update((self.claims[key].node, None) for key in before + claim_keys if key in self.claims)

    def _volume_claim_changed(self, old: VolumeClaim | None, new: VolumeClaim | None) -> None:
        if old:
            self.claims_of_volume.discard(old.volume, old.key)
        if new:
            self.claims_of_volume.add(new.volume, new.key)
        self._revisit_volume_users(_either(old, new).key)

    def _volume_changed(self, old: Volume | None, new: Volume | None) -> None:
        for key in self.claims_of_volume[_either(old, new).name]:
            self._revisit_volume_users(key)

    def _revisit_volume_users(self, volume_claim: str) -> None:
        for key in self.pods_with_volume[volume_claim]:
            self._revisit_consumer(self.pods[key].consumer_uid)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        name = _either(old, new).name
        self._rescope(name)
        self._revisit(self.claims_in_namespace[name])

    def _budget_changed(self, old: Budget | None, new: Budget | None) -> None:
        budget = _either(old, new)
        self.changes.reports[budget.subject] = None
        if old and new and (old.selector, old.limits) == (new.selector, new.limits):
            return
        scope = Scope(BUDGET_SCOPE, budget.name)
        for namespace in self.namespaces.values():
            if scope in self.ledger.scopes(namespace.name) or (new and new.selector.admits(namespace.labels)):
                self._rescope(namespace.name)
                self._revisit_orders(namespace.name)

    def _tenant_changed(self, old: Tenant | None, new: Tenant | None) -> None:
        scope = Scope(TENANT_SCOPE, _either(old, new).own_namespace)
        for namespace in self.namespaces:
            if scope in self.ledger.scopes(namespace):
                self._revisit_orders(namespace)

    def _revisit_orders(self, namespace: str) -> None:
        self._revisit(key for key in self.claims_in_namespace[namespace] if not self.claims[key].status.counts)

    def _rescope(self, name: str) -> None:
        scopes: list[Scope] = []
        if namespace := self.namespaces.get(name):
            budgets = sorted(each.name for each in self.budgets.values() if each.selector.admits(namespace.labels))
            scopes += (Scope(BUDGET_SCOPE, budget) for budget in budgets)
            scopes += (Scope(TENANT_SCOPE, tenant) for tenant in tenant_chain(name))
        self.ledger.set_scopes(name, tuple(scopes))

    def _settings_changed(self, *_: Object | None) -> None:
        self.changes.reports[SETTINGS] = None
        # A gated pod's request is checked against these names, perhaps before it has a claim that could be revisited.
        for pod in self.pods.values():
            if pod.gated:
                self._revisit_consumer(pod.consumer_uid)

    def _kubevirt_changed(self, *_: Object | None) -> None:
        self._settings_changed()
        for name in self.classes:
            self._report_class(name)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        for workload in filter(None, (old, new)):
            self.changes.workloads[workload.claim_key] = None

    def _monitor_changed(self, old: Object | None, new: Object | None) -> None:
        self.changes.workloads.update(dict.fromkeys(self.claims_in_namespace[_either(old, new).namespace]))


def _either(old: T | None, new: T | None) -> T:
    found = new or old
    assert found is not None
    return found
