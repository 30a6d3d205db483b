"""Writes that follow behind the claims: other objects' status, the settings and Workloads."""

from datetime import datetime, timedelta

from gpuhold.api import kinds
from gpuhold.api.meta import Subject
from gpuhold.rules.changes import Changes
from gpuhold.rules.losses import Losses
from gpuhold.rules.outbox import Outbox
from gpuhold.rules.policy import Policy
from gpuhold.rules.reports import report_budget, report_class, report_node
from gpuhold.rules.settings import keep_settings
from gpuhold.rules.status import whole_seconds
from gpuhold.rules.store import Store
from gpuhold.rules.workloads import keep_workload
from gpuhold.rules.writes import Write, record_usage

# Most urgent first. A Workload's subject carries the key of its claim.
_ORDER = (kinds.USAGE_RECORD, kinds.CLASS, kinds.SETTINGS, kinds.BUDGET, kinds.GPU_NODE, kinds.WORKLOAD)
# Every bind changes a class and its budgets. One write stands for all the binds in this time.
_COALESCE = timedelta(milliseconds=500)
_LOOKS_PER_CALL = 200


class Reporter:
    def __init__(self, store: Store, policy: Policy, losses: Losses, outbox: Outbox) -> None:
        self._store = store
        self._policy = policy
        self._losses = losses
        self._outbox = outbox
        self._due: dict[kinds.Kind, dict[str, None]] = {kind: {} for kind in _ORDER}
        self._unbilled: dict[str, Write] = {}

    @property
    def has_work(self) -> bool:
        return any(self._due.values())

    def revisit(self, subject: Subject) -> None:
        self._due[subject.kind][subject.key] = None

    def take(self, changes: Changes, now: datetime) -> None:
        for subject in changes.reports:
            self.revisit(subject)
        self._due[kinds.WORKLOAD].update(changes.workloads)
        for claim in changes.vanished:
            unused_since = None if claim.consumer_uid else claim.deleted
            write = record_usage(claim, claim.status.held_until or unused_since or whole_seconds(now))
            self._unbilled[write.name] = write
            self.revisit(write.subject)

    def recorded(self, name: str) -> None:
        self._unbilled.pop(name, None)

    def loss_changed(self, node: str) -> None:
        self.revisit(Subject(kinds.GPU_NODE, node))
        self._due[kinds.CLASS].update(dict.fromkeys(self._store.classes))

    def next_write(self, now: datetime) -> Write | None:
        for _ in range(_LOOKS_PER_CALL):
            kind = next((kind for kind in _ORDER if self._due[kind]), None)
            if kind is None:
                break
            subject = Subject(kind, next(iter(self._due[kind])))
            del self._due[kind][subject.key]
            for write in self._plan(subject, now):
                if not self._outbox.is_free(write.subject):
                    self._outbox.block(subject, write.subject)
                    continue
                self._outbox.send(write, subject)
                if write.subresource and kind in (kinds.CLASS, kinds.BUDGET):
                    self._outbox.rest(subject, now + _COALESCE)
                return write
        return None

    def _plan(self, subject: Subject, now: datetime) -> list[Write]:
        store, (kind, key) = self._store, subject
        write = None
        if kind is kinds.SETTINGS:
            return keep_settings(store, self._policy)
        if kind is kinds.USAGE_RECORD:
            write = self._unbilled.get(key)
        elif kind is kinds.CLASS and key in store.classes:
            write = report_class(store, store.classes[key], self._losses.expected, now)
        elif kind is kinds.BUDGET and key in store.budgets:
            write = report_budget(store, store.budgets[key])
        elif kind is kinds.GPU_NODE and key in store.gpu_nodes:
            write = report_node(store, store.gpu_nodes[key], self._losses.expected, now)
        elif kind is kinds.WORKLOAD:
            write = keep_workload(store, key)
        return [write] if write else []
