"""What an import does with each object of the file, given the cluster as it is. Nothing is written here."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from gpuhold.api import kinds
from gpuhold.api.claims import Claim, ClaimStatus, usage_record_name
from gpuhold.api.kinds import Kind
from gpuhold.api.lifetimes import earliest
from gpuhold.api.meta import EPOCH
from gpuhold.api.names import Phase
from gpuhold.api.reservations import Reservation, ReservationPhase
from gpuhold.api.usage import Account, Usage, UsageRecord
from gpuhold.cli.backups.export_file import ExportReader
from gpuhold.rules.cache.billing import last_period, usage_of
from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.cache.record_ends import RecordEnds
from gpuhold.rules.fit.restored_holds import finds_its_units, last_known_held, without_recorded_time

KEPT, QUEUED, SKIPPED = "kept", "queued", "skipped"
EXISTS = "it exists already"


class Item(NamedTuple):
    kind: Kind
    position: int
    result: str = KEPT


class Remark(NamedTuple):
    """About an object that does not come back as it was."""

    kind: Kind
    key: str
    result: str
    reason: str


@dataclass
class ImportPlan:
    # Each stage is finished before the next begins.
    namespaces: list[Item] = field(default_factory=list)
    catalog: list[Item] = field(default_factory=list)
    records: list[Item] = field(default_factory=list)
    # By name: the usage of claims that are skipped, which no binder would record.
    last_records: dict[str, Usage] = field(default_factory=dict)
    reservations: list[Item] = field(default_factory=list)
    holds: list[Item] = field(default_factory=list)
    # They come after the holds, whose units they would otherwise take.
    lost: list[Item] = field(default_factory=list)
    waiting: list[Item] = field(default_factory=list)
    # Objects whose earlier import lacks only its last write.
    unfinished: list[Item] = field(default_factory=list)

    remarks: list[Remark] = field(default_factory=list)
    # Too many for a remark each.
    skipped_records: int = 0
    ends: RecordEnds = field(default_factory=RecordEnds)


class Planner:
    """Takes the cluster's records one by one, and then makes the plan. It changes the cache as the import would."""

    def __init__(self, file: ExportReader, cache: Cache, namespace: str, now: datetime) -> None:
        self._file, self._cache, self._view = file, cache, cache.view
        self._namespace, self._now = namespace, now
        self._plan = ImportPlan()
        self._existing_records: set[int] = set()
        self._reservations: dict[str, Reservation] = {}
        self._skipped_reservations: set[str] = set()

    def add_existing(self, record: UsageRecord) -> None:
        self._existing_records.add(hash(record.metadata.name))
        self._plan.ends.add(record.metadata.name, record.spec)

    def plan(self) -> ImportPlan:
        plan = self._plan
        for kind, stage in (
            (kinds.NAMESPACE, plan.namespaces),
            (kinds.CLASS, plan.catalog),
            (kinds.BUDGET, plan.catalog),
        ):
            for position, found in self._objects(kind):
                if reason := "it was being deleted" if found.deleted else EXISTS if self._view.get(found.ref) else "":
                    plan.remarks.append(Remark(kind, found.key, SKIPPED, reason))
                else:
                    stage.append(Item(kind, position))
        gone = {each.key for each in plan.remarks if each.kind is kinds.NAMESPACE and each.reason != EXISTS}
        self._plan_records(self._plan_accounts(gone))
        for position, reservation in self._objects(kinds.RESERVATION):
            self._plan_reservation(position, reservation, gone)
        for position, claim in self._objects(kinds.CLAIM):
            self._plan_claim(position, claim, gone)
        return plan

    def _objects(self, kind: Kind) -> Iterator[tuple[int, Any]]:
        """Classes and budgets are no namespace's."""
        for position, found in self._file.objects(kind):
            if not self._namespace or self._namespace == (found.name if kind is kinds.NAMESPACE else found.namespace):
                yield position, found

    def _plan_accounts(self, gone: set[str]) -> dict[str, Account]:
        accounts = {}
        for position, account in self._objects(kinds.ACCOUNT):
            accounts[account.namespace], existing = account, self._view.account_of(account.namespace)
            if account.namespace in gone or (existing and existing.swept.usage):
                reason = "its namespace was being deleted" if account.namespace in gone else EXISTS
                self._plan.remarks.append(Remark(kinds.ACCOUNT, account.key, SKIPPED, reason))
            else:
                self._plan.catalog.append(Item(kinds.ACCOUNT, position))
        return accounts

    def _plan_records(self, accounts: dict[str, Account]) -> None:
        """A record that an account has summed up, there or here, would count twice."""
        summed = {name for account in accounts.values() for name in account.swept.records}
        swept_here = {
            each.namespace: each.swept.until
            for each in self._view.accounts.values()
            if each.swept.until
            and not (each.namespace in accounts and accounts[each.namespace].swept.until == each.swept.until)
        }
        for position, record in self._file.objects(kinds.USAGE_RECORD):
            name, usage = record.metadata.name, record.spec
            if self._namespace not in ("", usage.namespace):
                continue
            self._plan.ends.add(name, usage)
            if (
                hash(name) in self._existing_records
                or name in summed
                or usage.until <= swept_here.get(usage.namespace, EPOCH)
            ):
                self._plan.skipped_records += 1
            else:
                self._plan.records.append(Item(kinds.USAGE_RECORD, position))

    def _plan_reservation(self, position: int, reservation: Reservation, gone: set[str]) -> None:
        self._reservations[reservation.key] = reservation
        if reason := self._why_skipped(position, reservation, gone):
            self._skipped_reservations.add(reservation.key)
            self._plan.remarks.append(Remark(kinds.RESERVATION, reservation.key, SKIPPED, reason))
        elif reservation.status.phase in (None, ReservationPhase.PENDING):
            self._queue(self._plan.waiting, position, reservation, "it was waiting")
        else:
            self._plan.reservations.append(Item(kinds.RESERVATION, position))

    def _plan_claim(self, position: int, claim: Claim, gone: set[str]) -> None:
        status, reservation = claim.restored or claim.status, self._reservations.get(claim.reservation)
        is_order = status.phase in (None, Phase.PENDING)
        if reservation and not claim.deleted and (is_order or claim.batch == reservation.next_batch):
            self._plan.remarks.append(Remark(claim.kind, claim.key, SKIPPED, "its reservation orders it anew"))
        elif reason := self._why_skipped(position, claim, gone):
            self._plan.remarks.append(Remark(claim.kind, claim.key, SKIPPED, reason))
            if not (reservation and claim.batch == reservation.next_batch):
                self._plan.last_records.update(self._unrecorded(claim, status, reservation))
        elif is_order:
            self._queue(self._plan.waiting, position, claim, "it was waiting")
        elif status.phase is Phase.LOST:
            self._queue(self._plan.lost, position, claim, "it was Lost")
        elif not status.holds:
            self._plan.holds.append(Item(claim.kind, position))
        elif finds_its_units(self._view, claim, status, (reservation.status if reservation else status).granted_until):
            self._cache.put(replace(claim, status=status, restored=None), self._now, even_if_older=True)
            self._plan.holds.append(Item(claim.kind, position))
        else:
            problem = "has too few free units" if status.node_name in self._view.nodes else "does not exist"
            self._queue(self._plan.lost, position, claim, f"node {status.node_name} {problem}, so it ranks as Lost")

    def _queue(self, stage: list[Item], position: int, order: Claim | Reservation, reason: str) -> None:
        # A reservation has to have all its blocks before it is finished.
        is_block = isinstance(order, Claim) and order.reservation
        (self._plan.holds if is_block else stage).append(Item(order.kind, position, QUEUED))
        self._plan.remarks.append(Remark(order.kind, order.key, QUEUED, reason))

    def _why_skipped(self, position: int, order: Claim | Reservation, gone: set[str]) -> str:
        if (existing := self._view.get(order.ref)) and not existing.importing:
            if existing.from_backup:
                self._plan.unfinished.append(Item(order.kind, position))
            return EXISTS
        if order.deleted or order.namespace in gone:
            return "it was being deleted"
        if isinstance(order, Reservation):
            return ""
        if order.reservation and (
            order.reservation in self._skipped_reservations or order.reservation not in self._reservations
        ):
            return "its reservation is not imported"
        return "its pod or VM is gone" if order.origin and self._is_over(order, order.origin.uid) else ""

    def _is_over(self, claim: Claim, consumer_uid: str) -> bool:
        """A consumer that has finished tells the binder when the hold ended, unless a record does already."""
        consumer = self._view.consumers.get(consumer_uid)
        return not consumer or (consumer.finished and self._plan.ends.latest(claim.key).is_last)

    def _unrecorded(
        self, claim: Claim, status: ClaimStatus, reservation: Reservation | None
    ) -> Iterator[tuple[str, Usage]]:
        """Up to the export, or to when a claim of its name began to hold here. That may be this very hold."""
        existing = self._view.claims.get(claim.key)
        taken_over = existing and (existing.restored or existing.status).held_since
        status = without_recorded_time(status, self._plan.ends.latest(claim.key), self._now)
        is_idle = not (status.attached_to or status.deleted_in_use or claim.reservation)
        until = last_known_held(status, self._file.exported_at, reservation)
        until = earliest(until, taken_over or None, claim.deleted if is_idle and status.holds else None) or until
        claim = replace(claim, status=status)
        if (closed := status.closed_period) and not (taken_over and taken_over < closed.until):
            yield usage_record_name(claim, closed), usage_of(claim, closed)
        last = last_period(claim, until)
        if last.since < last.until and status.recorded_hold != status.hold_number:
            yield usage_record_name(claim), usage_of(claim, last)
