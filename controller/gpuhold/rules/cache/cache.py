"""Takes in watch events and bookings, keeps the store up to date, and notes what each can affect."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from gpuhold.api import kinds
from gpuhold.api.claims import Claim, ClaimStatus, usage_record_name
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import Object, ObjectRef, whole_seconds
from gpuhold.api.reservations import ReservationStatus
from gpuhold.api.usage import Usage
from gpuhold.rules.cache.billing import last_period
from gpuhold.rules.cache.changes import Changes
from gpuhold.rules.cache.errors import Activity, Errors
from gpuhold.rules.cache.future_room import room_at_starts
from gpuhold.rules.cache.ledger import BUDGET_SCOPE
from gpuhold.rules.cache.node_health import NodeHealth
from gpuhold.rules.cache.reactions.by_kind import REACTIONS
from gpuhold.rules.cache.reactions.carriers import count_against_budgets
from gpuhold.rules.cache.reactions.nodes import update_maintenance, update_node_totals
from gpuhold.rules.cache.reactions.reservations import update_calendar
from gpuhold.rules.cache.reactions.update import Update
from gpuhold.rules.cache.reactions.waiting import update_earmarks
from gpuhold.rules.cache.set_aside import Units
from gpuhold.rules.cache.share_review import ShareReview
from gpuhold.rules.cache.store import Availability, Store
from gpuhold.rules.cache.usage_totals import UsageTotals
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.output.writes import Write


class Cache:
    def __init__(self) -> None:
        self._store = Store()
        self._health: NodeHealth | None = None
        self._shares: ShareReview | None = None
        self.view = View(self._store)
        self.changes = Changes()
        self.errors = Errors()

    # What the watches tell it.

    def table(self, kind: Kind) -> Mapping[str, Any]:
        return self._store.objects[kind]

    def put(self, new: Object, now: datetime, *, even_if_older: bool = False) -> None:
        """An older version is ignored, so a late watch event cannot undo the reply to a write."""
        table = self._store.objects[new.kind]
        old = table.get(new.key)
        if old and (old.version == new.version or (old.version > new.version and not even_if_older)):
            return
        if old and old.uid != new.uid:
            self.drop(old.ref, now)
            old = None
        table[new.key] = new
        if not (old and REACTIONS[new.kind].read_only and replace(old, version=new.version) == new):
            self._react(new.ref, old, new, now)
        elif new.ref in self._store.being_written:
            self.changes.versions[new.ref] = None

    def drop(self, ref: ObjectRef, now: datetime) -> None:
        if old := self._store.objects[ref.kind].pop(ref.key, None):
            self._react(ref, old, None, now)

    def set_availability(self, kind: Kind, availability: Availability, now: datetime) -> bool:
        """Returns whether it changed."""
        store = self._store
        if store.availabilities.get(kind) is availability:
            return False
        store.availabilities[kind] = availability
        store.absent_since.pop(kind, None)
        if availability is Availability.ABSENT:
            store.absent_since[kind] = now
        self._revisit_all_claims()
        return True

    def end_overdue_maintenance(self, now: datetime) -> None:
        """No watch event says that a time has passed, so every replica has to call this."""
        for node in self._store.maintenances.overdue(now):
            try:
                update_maintenance(Update(self._store, self.view, self.changes, now), node)
            except Exception as error:
                self.errors.add(Activity.REACTION, node, error)
            self._follow_ledger()

    # What the leader's planner tells it and asks of it.

    def begin_term(self, config: Config, now: datetime) -> None:
        """Forget what an earlier term worked out, and mark everything as changed."""
        self.drop_bookings(now)
        self._store.vanished_holds.clear()
        self._store.leading_since, self._store.usage_totals = whole_seconds(now), None
        self._health = NodeHealth(self._store, self.view, config.grace)
        self._shares = ShareReview(self._store, self.view, config, now)
        self.changes = Changes()
        self.revisit_everything(now)

    def revisit_everything(self, now: datetime) -> None:
        view, changes = self.view, self.changes
        self._revisit_all_claims()
        changes.sets.update(dict.fromkeys(view.named_claims))
        changes.nodes.update(dict.fromkeys([*self._store.ledger.accounts, *view.gpu_nodes, *view.maintenances]))
        changes.shares.update(dict.fromkeys(view.nodes))
        changes.report(kinds.RESERVATION_USE, *view.reservations)
        changes.report(
            kinds.POD_WITH_SHARE, *(pod.key for pod in view.pods.values() if pod.shares and not pod.finished)
        )
        changes.report(kinds.SPOT_POD, *(pod.key for pod in view.pods.values() if pod.is_spot))
        for kind in (kinds.CLASS, kinds.BUDGET, kinds.GPU_NODE):
            changes.report(kind, *self.table(kind))
        changes.report_accounts(view.namespaces)
        changes.report(kinds.REFUSED_VM, *view.vms)
        changes.report(kinds.WORKLOAD, *(each.claim_key for each in view.workloads.values()))
        Update(self._store, view, changes, now).resource_names_changed()

    def look_again(self, now: datetime) -> Iterator[None]:
        """After an error, which may have cut a reaction short. Yields after each node."""
        for node in list(self.view.nodes):
            try:
                Update(self._store, self.view, self.changes, now).update_classes_on(node)
            except Exception as error:
                self.errors.add(Activity.REACTION, node, error)
            self._follow_ledger()
            yield
        self.changes.report(kinds.USAGE_RECORD, *self.view.vanished_holds)
        self.revisit_everything(now)

    def book(self, claim_key: str, booking: ClaimStatus | None) -> None:
        """Count the status that a write in flight would give the claim, or with None stop counting it."""
        store, claim = self._store, self.view.claims.get(claim_key)
        if claim and (booking or claim_key in store.bookings):
            store.ledger.count_claim(claim, store.bookings.pop(claim_key, None), -1)
            store.ledger.count_claim(claim, booking, +1)
            if booking:
                store.bookings[claim_key] = booking
            self.changes.report(kinds.CLASS, claim.class_name)
            update_earmarks(store, self.changes, claim.ref)
            # A new hold takes only free units, so it can put no other hold in trouble.
            self._follow_ledger(needs_review=claim.holds or not booking)

    def set_aside(self, owner: ObjectRef, units: Units, now: datetime) -> None:
        update = Update(self._store, self.view, self.changes, now)
        update.set_aside(owner, units)
        if owner.kind is kinds.POD and (pod := self.view.pods.get(owner.key)):
            count_against_budgets(update, pod)
        self._follow_ledger(needs_review=False)

    def write_started(self, write: Write, now: datetime) -> None:
        if write.reservation_status:
            self._plan_status(write.ref.key, write.reservation_status, now)
        if write.booking:
            self.book(write.ref.key, write.booking)
        elif write.ref.kind is kinds.NODE:
            self._store.being_written.add(write.ref)

    def write_sent(self, write: Write, now: datetime) -> None:
        """The scheduler can have a pod long before we learn that it is ungated."""
        if write.kind is kinds.POD:
            self._store.carriers.expect(self.view.pods[write.ref.key], now)

    def write_settled(self, write: Write, now: datetime) -> None:
        ref = write.ref
        self._store.being_written.discard(ref)
        if write.reservation_status:
            self._plan_status(ref.key, None, now)
        elif ref.kind is kinds.CLAIM:
            self.book(ref.key, None)
        elif ref.kind is kinds.POD and (pod := self.view.pods.get(ref.key)) and pod.gated:
            # It was not ungated after all.
            self._store.carriers.stop_expecting(pod)
            self.set_aside(ref, {}, now)

    def drop_bookings(self, now: datetime) -> None:
        """And all else that stands only for a leader's plans."""
        for key in list(self._store.bookings):
            self.book(key, None)
        for owner in list(self._store.set_aside.owners):
            self.set_aside(owner, {}, now)
        for pod in self.view.pods.values():
            if pod.gated:
                self._store.carriers.stop_expecting(pod)
        for key in list(self._store.planned_statuses):
            self._plan_status(key, None, now)
        self._store.being_written.clear()

    def _plan_status(self, key: str, status: ReservationStatus | None, now: datetime) -> None:
        self._store.planned_statuses.pop(key, None)
        if status:
            self._store.planned_statuses[key] = status
        update_calendar(Update(self._store, self.view, self.changes, now), key)
        update_earmarks(self._store, self.changes, ObjectRef(kinds.RESERVATION, key))
        if self.view.calendar.bookings:  # The status may have another end, and bookings count on that.
            booked = (block.node for block in self.view.blocks_of(key) if self.view.calendar.on(block.node))
            self._store.ledger.touched_nodes.update(dict.fromkeys(booked))
        self._follow_ledger()

    def usage_recorded(self, write: Write) -> None:
        """Usage records are not kept, so only the answer to the write shows that one exists."""
        claim = self.view.claims.get(write.ref.key)
        if claim and claim.version == write.version and write.name == usage_record_name(claim):
            self._store.recorded_holds[claim.uid] = claim.status.hold_number or 0
        elif claim and claim.version == write.version:
            self._store.recorded_periods[claim.uid] = write.name
        self._store.vanished_holds.pop(write.name, None)

    def replace_usage_totals(self, totals: UsageTotals | None) -> None:
        self._store.usage_totals = totals
        if totals:
            for account in self.view.accounts.values():  # One may have been restored while the records were listed.
                totals.note_swept(account, is_counted=False)
            self.changes.revisit_claims(each.key for each in self.view.claims.values() if each.restored)
        self.changes.report(kinds.BUDGET, *self.view.budgets)
        self.changes.report_accounts(self.view.namespaces)

    def usage_added(self, usage: Usage) -> None:
        """Once it is in the totals."""
        self.changes.report_accounts([usage.namespace])
        self.changes.report(
            kinds.BUDGET, *usage.budgets, *(each.name for each in self.view.budgets_of(usage.namespace))
        )

    def take_changes(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        return changes

    def review_again(self, node: str) -> None:
        self.changes.review_node(node)
        self.changes.shares[node] = None

    def review(self, changes: Changes, now: datetime) -> Iterator[tuple[str, datetime | None]]:
        """Work out what only the leader needs, and add what follows from it to these changes.

        Yields each node once it is reviewed. One that is in a grace period comes with the time of its next review.
        """
        assert self._health, "begin_term comes first"
        assert self._shares
        for claim in changes.vanished:
            try:
                self._remember_vanished(claim, changes, now)
            except Exception as error:
                self.errors.add(Activity.REVIEW, claim.key, error)
        for node in changes.accepted_losses:
            self._health.accept_loss(node)
            self._report_loss(node, changes)
        for scope in sorted(changes.scopes):
            if scope.source == BUDGET_SCOPE:
                changes.report(kinds.BUDGET, scope.name)
        for node in changes.nodes:
            next_review = None
            try:
                next_review = self._review_node(self._health, node, changes, now)
            except Exception as error:
                self.errors.add(Activity.REVIEW, node, error)
            yield node, next_review
        for node in changes.shares:
            next_review = None
            try:
                next_review = self._shares.review(node, changes, now)
            except Exception as error:
                self.errors.add(Activity.REVIEW, node, error)
            yield node, next_review

    def _review_node(self, health: NodeHealth, node: str, changes: Changes, now: datetime) -> datetime | None:
        if (maintenance := self.view.maintenances.get(node)) and maintenance.is_over(now):
            self.end_overdue_maintenance(now)
        expected = dict(self.view.expected_units.get(node, {}))
        review = health.review(node, now)
        if expected != self.view.expected_units.get(node, {}):
            self._report_loss(node, changes)
        changes.revisit_claims(review.changed_claims)
        changes.revisit_claims(claim.key for claim in self.view.claims_on(node) if self._waits_on_own_node(claim))
        changes.revisit_reservations(each.reservation.key for each in self.view.calendar.on(node))
        return review.next_review

    def _react(self, ref: ObjectRef, old: Object | None, new: Object | None, now: datetime) -> None:
        self.changes.versions[ref] = None
        try:
            REACTIONS[ref.kind].run(Update(self._store, self.view, self.changes, now), old, new)
        except Exception as error:
            self.errors.add(Activity.REACTION, ref.key, error)
        self._follow_ledger()

    def _follow_ledger(self, *, needs_review: bool = True) -> None:
        """Bring the classes' free units up to date with what has changed in the ledger."""
        changes, ledger = self.changes, self._store.ledger
        for node in ledger.touched_nodes:
            changes.shares[node] = None
            if needs_review:
                changes.review_node(node)
            try:
                self._count_free_units(node)
                self._count_room_beside_bookings(node)
                update_node_totals(self._store, self.view, node)
            except Exception as error:
                self.errors.add(Activity.REACTION, node, error)
        if ledger.emptied_resources:
            changes.report(kinds.CLASS, *(name for name, each in self.view.classes.items() if each.former_resources))
            ledger.emptied_resources.clear()
        changes.scopes |= ledger.touched_scopes
        ledger.touched_nodes.clear()
        ledger.touched_scopes.clear()

    def _count_free_units(self, node: str) -> None:
        store, changes = self._store, self.changes
        for class_name, resource in store.serving.by_node.get(node, {}).items():
            free = self.view.spare(node, class_name, resource)
            change = store.free_units[class_name].set(node, max(free, 0))
            if change:
                changes.report(kinds.CLASS, class_name)
            if change > 0:
                changes.room.add(class_name, node)
        report = self.view.gpu_nodes.get(node)
        if report and report.stored_cards != report.cards:
            changes.report(kinds.GPU_NODE, node)  # A former name may be unused by now.

    def _count_room_beside_bookings(self, node: str) -> None:
        calendar = self._store.calendar
        calendar.room_at_starts.pop(node, None)
        if calendar.on(node):
            served = self._store.serving.by_node.get(node, {}).items()
            calendar.room_at_starts[node] = {name: room_at_starts(self.view, node, name, each) for name, each in served}

    def _revisit_all_claims(self) -> None:
        self.changes.revisit_claims(self.view.claims)
        self.changes.revisit_reservations([*self.view.reservations, *self._store.blocks_of_reservation])
        self.changes.report(kinds.WORKLOAD, *self.view.claims)

    def _remember_vanished(self, claim: Claim, changes: Changes, now: datetime) -> None:
        unused_since = None if claim.consumer_uid else claim.deleted
        periods = {
            usage_record_name(claim): last_period(claim, claim.status.held_until or unused_since or whole_seconds(now))
        }
        if closed := claim.status.closed_period:
            periods[usage_record_name(claim, closed)] = closed
        self._store.vanished_holds.update((name, (claim, period)) for name, period in periods.items())
        changes.report(kinds.USAGE_RECORD, *periods)

    def _report_loss(self, node: str, changes: Changes) -> None:
        changes.report(kinds.GPU_NODE, node)
        changes.report(kinds.CLASS, *self.view.classes)
        changes.earmarks_changed(node, self._store.earmarks)

    def _waits_on_own_node(self, claim: Claim) -> bool:
        """Whether it may be waiting for units where it is: to use them again, or under its class's new name."""
        if claim.reservation and (claim.deleted or claim.lost):
            return True  # Whether a block is in use depends on the other blocks there.
        gpu_class = self.view.classes.get(claim.class_name)
        return claim.waiting is not None or (gpu_class is not None and gpu_class.resource != claim.resource)
