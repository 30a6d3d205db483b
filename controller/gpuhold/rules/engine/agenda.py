"""What needs a look: the cache's changes and the timers, turned into queued sets and reports, a piece at a time."""

from collections.abc import Callable, Iterator
from datetime import datetime

from gpuhold.api import kinds
from gpuhold.api.meta import ObjectRef
from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.cache.changes import Changes
from gpuhold.rules.cache.errors import Activity
from gpuhold.rules.cache.sets import SET_KINDS
from gpuhold.rules.config import Config
from gpuhold.rules.engine.busy_sets import BusySets
from gpuhold.rules.engine.consumer_queues import ConsumerQueues
from gpuhold.rules.engine.event_queue import EventQueue
from gpuhold.rules.engine.in_flight import InFlight
from gpuhold.rules.engine.report_queue import ReportQueue
from gpuhold.rules.engine.second_look import SecondLook
from gpuhold.rules.engine.timers import Timers
from gpuhold.rules.engine.waiting_writes import WaitingWrites
from gpuhold.rules.engine.work_queue import WorkQueue
from gpuhold.rules.steps.shared.queue_key import key_before_deciding


class Agenda:
    def __init__(self, cache: Cache, config: Config) -> None:
        self.in_flight = InFlight(cache, self.revisit)
        self.sets = WorkQueue(cache.view, cache.errors)
        self.timers: Timers[ObjectRef] = Timers()
        self.reports = ReportQueue(cache.view, config, self.in_flight, self.timers, cache.errors)
        self.waiting_writes = WaitingWrites(cache.view, config, self.in_flight)
        self.events = EventQueue()
        self.busy_sets = BusySets(self.in_flight)
        self.consumer_queues = ConsumerQueues(cache.view)
        self._cache = cache
        self._second_look = SecondLook(cache.errors)
        # What is left of the changes that were being taken in when time was up.
        self._backlog: Iterator[None] | None = None
        self._postponed_reviews: dict[str, None] = {}

    @property
    def is_caught_up(self) -> bool:
        return not (self._backlog or self._cache.changes)

    @property
    def next_deadline(self) -> datetime | None:
        deadlines = (
            self.timers.next,
            self.in_flight.next_deadline,
            self.waiting_writes.next_deadline,
            self._second_look.due,
        )
        return min(filter(None, deadlines), default=None)

    def revisit(self, ref: ObjectRef) -> None:
        if ref.kind in SET_KINDS:
            self._cache.changes.sets[ref] = None
        elif ref.kind is kinds.NODE:
            self._cache.review_again(ref.key)
        else:
            self.reports.push(ref)

    def catch_up(self, now: datetime, time_is_up: Callable[[], bool]) -> bool:
        self.in_flight.run_timers(now)
        self.waiting_writes.run_timers(now)
        for ref in self.timers.pop_due(now):
            self.revisit(ref)
        if not self._backlog and self._second_look.take_if_due(now):
            self._backlog = self._cache.look_again(now)
        # Settling a write drops its booking, which is a change in turn.
        while not self.is_caught_up:
            self._backlog = self._backlog or self._take_in(self._cache.take_changes(), now)
            for _ in self._backlog:
                if time_is_up():
                    return False
            self._backlog = None
        self._second_look.schedule_if_needed(now)
        return True

    def resume_reviews(self) -> bool:
        """Returns whether any were postponed. Then nothing may be decided before catching up again."""
        nodes, self._postponed_reviews = self._postponed_reviews, {}
        for node in nodes:
            self._cache.review_again(node)
        return bool(nodes)

    def _take_in(self, changes: Changes, now: datetime) -> Iterator[None]:
        for ref in changes.versions:
            self._guarded(self._version_changed, ref, now)
            yield
        # A review reads all the claims on its node, so one for each reply to a large set would be quadratic.
        if changes.sets and all(self.busy_sets.find(ref, now) for ref in changes.versions or changes.sets):
            self._postponed_reviews |= changes.nodes
            changes.nodes.clear()
        for node, next_review in self._cache.review(changes, now):
            if next_review:
                self.timers.set(ObjectRef(kinds.NODE, node), next_review)
            yield
        for ref in changes.sets:
            self._guarded(self._set_changed, ref, now)
            yield
        for ref in changes.reports:
            self.reports.push(ref)
        yield from self.sets.wake(changes)

    def _guarded(self, react: Callable[[ObjectRef, datetime], None], ref: ObjectRef, now: datetime) -> None:
        try:
            react(ref, now)
        except Exception as error:
            self._cache.errors.add(Activity.REACTION, ref.key, error)

    def _version_changed(self, ref: ObjectRef, now: datetime) -> None:
        self.in_flight.version_changed(ref, now)
        self.sets.object_changed(ref)
        if self._cache.view.get(ref) is None:
            self.events.forget(ref)

    def _set_changed(self, ref: ObjectRef, _: datetime) -> None:
        if ref.kind is not kinds.CLAIM:
            self.consumer_queues.update(ref)
        self.sets.push(key_before_deciding(self._cache.view, ref))
