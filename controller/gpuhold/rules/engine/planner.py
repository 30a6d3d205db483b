"""Turns what changed into writes. The caller sends them and reports back; nothing here waits."""

from collections.abc import Callable
from datetime import datetime, timedelta

from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.cache.errors import Activity
from gpuhold.rules.cache.sets import ClaimSet, find_set, writable_objects
from gpuhold.rules.config import Config
from gpuhold.rules.engine.agenda import Agenda
from gpuhold.rules.engine.consumer_queues import own_part
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.writes import Outcome, Write
from gpuhold.rules.steps.pipeline import decide
from gpuhold.rules.steps.shared.plan import Plan
from gpuhold.rules.steps.shared.queue_key import QueueKey, Stage

# The second look at everything can be minutes away, if other objects keep failing.
_RETRY_AFTER_ERROR = timedelta(seconds=30)


class Planner:
    """Lives for one term of one leader, and starts with no memory.

    It has no clock, so a caller that shares its thread passes `time_is_up`, which is asked after each piece of work.
    """

    def __init__(self, cache: Cache, config: Config, now: datetime, *, hands_over: bool = True) -> None:
        """Without `hands_over`, no write waits for a Node's shares. That suits only a simulation."""
        self._hands_over = hands_over
        self.view = cache.view
        self.config = config
        self.errors = cache.errors
        self._cache = cache
        self._agenda = Agenda(cache, config)
        self._queue = self._agenda.sets
        self._waiting_writes = self._agenda.waiting_writes
        self.in_flight = self._agenda.in_flight
        self.reports = self._agenda.reports
        self.events = self._agenda.events
        cache.begin_term(config, now)

    @property
    def has_work(self) -> bool:
        return bool(self._queue) or self._waiting_writes.has_due or not self._agenda.is_caught_up

    @property
    def has_urgent_work(self) -> bool:
        return self._queue.has_stage(Stage.START) or self._waiting_writes.has_due

    @property
    def next_deadline(self) -> datetime | None:
        return self._agenda.next_deadline

    def catch_up(self, now: datetime, time_is_up: Callable[[], bool] = lambda: False) -> bool:
        """Queue what has come due and what the changes in the cache affect. Returns whether it is all done."""
        return self._agenda.catch_up(now, time_is_up)

    def next_writes(self, now: datetime, time_is_up: Callable[[], bool] = lambda: False) -> tuple[Write, ...]:
        """The writes of the most urgent set that has any. Ask only when they can be sent at once."""
        while self.catch_up(now, time_is_up) and (self._queue or self._waiting_writes.has_due):
            if self._waiting_writes.has_due:
                if writes := self._waiting_writes.take_due(now):
                    return writes
            elif key := self._queue.pop():
                try:
                    if writes := self._take_turn(key, now):
                        return writes
                except Exception as error:
                    self._agenda.timers.set(key.ref, now + _RETRY_AFTER_ERROR)
                    self.errors.add(Activity.DECISION, key.key, error)
            if time_is_up():
                break
        return ()

    def answered(self, write: Write, outcome: Outcome, now: datetime, error: str = "") -> None:
        if outcome is Outcome.REFUSED and write.needed_by:
            message = f"the API server refuses the binder's write to {write.kind.name} {write.name}: {error}"
            self.events.add_if_new(Event(write.needed_by, "WriteRefused", message), now)
            # It may be refused for ever, and nobody pays for units that are only set aside.
            self._cache.set_aside(write.needed_by.ref, {}, now)
        if outcome is Outcome.APPLIED and write.event:
            self.events.add(write.event)
        self.in_flight.answered(write, outcome, now)

    def _take_turn(self, key: QueueKey, now: datetime) -> tuple[Write, ...]:
        agenda = self._agenda
        if busy := agenda.busy_sets.find(key.ref, now):
            self.in_flight.revisit_when_writable(busy.written[-1], key.ref)
            agenda.timers.set(key.ref, busy.until)
        elif agenda.resume_reviews():
            self._queue.push(key)
        elif agenda.consumer_queues.is_at_the_back(key.ref):
            return self._look_at_the_back(key, now)
        else:
            return self._look_at(key, now)
        return ()

    def _look_at(self, key: QueueKey, now: datetime) -> tuple[Write, ...]:
        claim_set = find_set(self.view, key.ref, self._agenda.consumer_queues.at_the_front)
        self._queue.remove(claim_set.refs)
        if self._waits_for_writes(claim_set, key, now):
            self._book_ahead(claim_set, key, now)
            return ()
        plan = decide(self.view, self.config, claim_set, now)
        if not plan.writes:
            self._revisit_the_back(claim_set, key, now)
        return self._follow(plan, key, now)

    def _look_at_the_back(self, key: QueueKey, now: datetime) -> tuple[Write, ...]:
        """At one consumer that waits behind many others. It stands in for no look at the rest of its set."""
        claim_set = find_set(self.view, key.ref, self._agenda.consumer_queues.at_the_front)
        self._queue.remove([key.ref])
        if self._waits_for_writes(claim_set, key, now):
            return ()
        plan = decide(self.view, self.config, claim_set, now)
        if plan.writes:  # Whichever look sends them, they may have ended this one before it came to the consumer.
            self.in_flight.revisit_when_writable(plan.writes[0].ref, key.ref)
        return self._follow(own_part(plan, key.ref), key, now)

    def _revisit_the_back(self, claim_set: ClaimSet, key: QueueKey, now: datetime) -> None:
        for queue in self._agenda.consumer_queues.needing_a_round(claim_set.refs):
            if now < queue.next_round:
                self._agenda.timers.set(key.ref, queue.next_round)
            else:
                for ref in queue.begin_round(self.view, now):
                    self._agenda.revisit(ref)

    def _waits_for_writes(self, claim_set: ClaimSet, key: QueueKey, now: datetime) -> bool:
        written = [ref for ref in writable_objects(self.view, claim_set) if ref in self.in_flight]
        if not claim_set.claims:
            written += self.in_flight.planned_for(key.ref)
        if written:
            self.in_flight.revisit_when_writable(written[0], key.ref)
            self._agenda.busy_sets.remember(claim_set.refs, written, now)
        return bool(written)

    def _follow(self, plan: Plan, key: QueueKey, now: datetime) -> tuple[Write, ...]:
        """Returns the plan's writes if they may leave now."""
        self._stand_in_line(plan)
        if plan.queue_key and plan.queue_key > key and self._queue.has_earlier(plan.queue_key):
            self._queue.push(plan.queue_key)
            return ()
        if plan.wake_at:
            self._agenda.timers.set(key.ref, plan.wake_at)
        for event in plan.events:
            self.events.add_if_new(event, now)
        for write in plan.writes:
            if not self.in_flight.is_writable(write.ref):
                self.in_flight.revisit_when_writable(write.ref, key.ref)
                return ()
        for owner, units in plan.set_aside.items():
            self._cache.set_aside(owner, units, now)
        for write in plan.writes:
            self.in_flight.add(write, key.ref, now)
        return self._waiting_writes.send_or_keep(plan.writes, now) if plan.writes and self._hands_over else plan.writes

    def _stand_in_line(self, plan: Plan) -> None:
        for key, condition in plan.wake_on:
            self._queue.wait_for(key, condition)

    def _book_ahead(self, claim_set: ClaimSet, key: QueueKey, now: datetime) -> None:
        """It is this set's turn, but its last write is still in flight. Keep what it would get from those behind it."""
        if not claim_set.claims or any(claim.key in self.view.bookings for claim in claim_set.claims):
            return
        plan = decide(self.view, self.config, claim_set, now)
        self._stand_in_line(plan)
        for owner, units in plan.set_aside.items():
            # Another pod has landed in its place, and the place which that pod left must not go to a third.
            if units and not self.view.has_set_aside_units(owner):
                self._cache.set_aside(owner, units, now)
        if plan.queue_key and plan.queue_key <= key:
            for write in plan.writes:
                if write.booking and write.ref in self.in_flight:
                    self._cache.book(write.ref.key, write.booking)
