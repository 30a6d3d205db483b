"""Turns what changed into writes. The caller sends them and reports back; nothing here waits."""

from datetime import datetime, timedelta

from gpuhold.api import kinds
from gpuhold.api.meta import ObjectRef
from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.cache.sets import SET_KINDS, ClaimSet, find_set, writable_objects
from gpuhold.rules.config import Config
from gpuhold.rules.engine.event_queue import EventQueue
from gpuhold.rules.engine.in_flight import InFlight
from gpuhold.rules.engine.report_queue import ReportQueue
from gpuhold.rules.engine.timers import Timers
from gpuhold.rules.engine.work_queue import WorkQueue
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.writes import Outcome, Write
from gpuhold.rules.steps.pipeline import decide
from gpuhold.rules.steps.shared.plan import Plan
from gpuhold.rules.steps.shared.queue_key import QueueKey, Stage, key_before_deciding

# A decision that raised is a bug. Its set is tried again later, and the others go on.
_RETRY_AFTER_BUG = timedelta(seconds=30)
# Looks that find nothing to do, before the caller gets to run something else.
_LOOKS_PER_CALL = 100


class Planner:
    """Lives for one term of one leader, and starts with no memory."""

    def __init__(self, cache: Cache, config: Config, now: datetime) -> None:
        self.view = cache.view
        self.config = config
        self.in_flight = InFlight(cache, self._revisit)
        self.reports = ReportQueue(self.view, config, self.in_flight)
        self.events = EventQueue()
        self._cache = cache
        self._queue = WorkQueue(self.view)
        self._timers: Timers[ObjectRef] = Timers()
        cache.begin_term(config.grace, now)

    @property
    def has_work(self) -> bool:
        return bool(self._queue or self._cache.changes)

    @property
    def has_urgent_work(self) -> bool:
        return self._queue.has_stage(Stage.START)

    @property
    def next_deadline(self) -> datetime | None:
        return min(filter(None, (self._timers.next, self.in_flight.next_deadline)), default=None)

    def next_writes(self, now: datetime) -> tuple[Write, ...]:
        """The writes of the most urgent set that has any. Ask only when they can be sent at once."""
        for _ in range(_LOOKS_PER_CALL):
            self.catch_up(now)
            key = self._queue.pop()
            if key is None:
                break
            try:
                if writes := self._look_at(key, now):
                    return writes
            except Exception:
                self._timers.set(key.ref, now + _RETRY_AFTER_BUG)
                raise
        return ()

    def answered(self, write: Write, outcome: Outcome, now: datetime, error: str = "") -> None:
        if outcome is Outcome.REFUSED and write.needed_by:
            message = f"the API server refuses the binder's write to {write.kind.name} {write.name}: {error}"
            self.events.add_if_new(Event(write.needed_by, "WriteRefused", message))
        if outcome is Outcome.APPLIED and write.event:
            self.events.add(write.event)
        self.in_flight.answered(write, outcome, now)

    def catch_up(self, now: datetime) -> None:
        """Queue what has come due and what the changes in the cache affect."""
        self.in_flight.run_timers(now)
        for ref in self._timers.pop_due(now):
            self._revisit(ref)
        # Settling a write drops its booking, which is a change in turn.
        while self._cache.changes:
            changes = self._cache.take_changes()
            for ref in changes.versions:
                self.in_flight.version_changed(ref)
                if self.view.get(ref) is None:
                    self.events.forget(ref)
            for node, moment in self._cache.review(changes, now).items():
                self._timers.set(ObjectRef(kinds.NODE, node), moment)
            for ref in (*changes.sets, *changes.reports):
                self._revisit(ref)
            self._queue.wake(changes)

    def _revisit(self, ref: ObjectRef) -> None:
        if ref.kind in SET_KINDS:
            self._queue.push(key_before_deciding(self.view, ref))
        elif ref.kind is kinds.NODE:
            self._cache.review_again(ref.key)
        else:
            self.reports.push(ref)

    def _look_at(self, key: QueueKey, now: datetime) -> tuple[Write, ...]:
        claim_set = find_set(self.view, key.ref)
        self._queue.remove(claim_set.refs)
        if busy := [ref for ref in writable_objects(self.view, claim_set) if ref in self.in_flight]:
            self.in_flight.revisit_when_writable(busy[0], key.ref)
            self._book_ahead(claim_set, key, now)
            return ()
        plan = self._decide(claim_set, now)
        if plan.queue_key and plan.queue_key > key and self._queue.has_earlier(plan.queue_key):
            self._queue.push(plan.queue_key)
            return ()
        if plan.wake_at:
            self._timers.set(key.ref, plan.wake_at)
        for event in plan.events:
            self.events.add_if_new(event)
        for write in plan.writes:
            if not self.in_flight.is_writable(write.ref):
                self.in_flight.revisit_when_writable(write.ref, key.ref)
                return ()
        for write in plan.writes:
            self.in_flight.add(write, key.ref)
        return plan.writes

    def _decide(self, claim_set: ClaimSet, now: datetime) -> Plan:
        plan = decide(self.view, self.config, claim_set, now)
        for key, condition in plan.wake_on:
            self._queue.wait_for(key, condition)
        return plan

    def _book_ahead(self, claim_set: ClaimSet, key: QueueKey, now: datetime) -> None:
        """It is this set's turn, but its last write is still in flight. Keep what it would get from those behind it."""
        if any(claim.key in self.view.bookings for claim in claim_set.claims):
            return
        plan = self._decide(claim_set, now)
        if plan.queue_key and plan.queue_key <= key:
            for write in plan.writes:
                if write.booking and write.ref in self.in_flight:
                    self._cache.book(write.ref.key, write.booking)
