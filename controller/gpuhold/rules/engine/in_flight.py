"""The writes in flight: at most one for each object, with the units that they have booked."""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta

from gpuhold.api import kinds
from gpuhold.api.meta import ObjectRef
from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.cache.index import Index
from gpuhold.rules.engine.timers import Timers
from gpuhold.rules.output.writes import Outcome, Verb, Write

# How long the watch gets to show the result of a create or a delete before the write is planned again.
_WATCH_LAG = timedelta(seconds=2)
_FIRST_BACKOFF = timedelta(milliseconds=250)
_LONGEST_BACKOFF = timedelta(seconds=30)


class InFlight:
    """A write is settled once the cache shows what became of it. That can be later than its answer."""

    def __init__(self, cache: Cache, revisit: Callable[[ObjectRef], None]) -> None:
        self._cache = cache
        self._revisit = revisit
        self._writes: dict[ObjectRef, Write] = {}
        # By object: who gets another look when it can be written again.
        self._waiters: Index[ObjectRef, ObjectRef] = Index()
        # By the object that they were planned for, and the reverse.
        self._planned: Index[ObjectRef, ObjectRef] = Index()
        self._planned_for: dict[ObjectRef, ObjectRef] = {}
        self._failures: dict[ObjectRef, int] = {}
        self._paused: set[ObjectRef] = set()
        self._pause_ends: Timers[ObjectRef] = Timers()
        self._watch_timeouts: Timers[Write] = Timers()

    def __contains__(self, ref: ObjectRef) -> bool:
        return ref in self._writes

    @property
    def next_deadline(self) -> datetime | None:
        return min(filter(None, (self._pause_ends.next, self._watch_timeouts.next)), default=None)

    def is_unsettled(self, write: Write) -> bool:
        return self._writes.get(write.ref) is write

    def is_writable(self, ref: ObjectRef) -> bool:
        return ref not in self._writes and ref not in self._paused

    def revisit_when_writable(self, ref: ObjectRef, waiter: ObjectRef) -> None:
        self._waiters.add(ref, waiter)

    def add(self, write: Write, planned_for: ObjectRef, now: datetime) -> None:
        self._writes[write.ref] = write
        self.revisit_when_writable(write.ref, planned_for)
        self._planned.add(planned_for, write.ref)
        self._planned_for[write.ref] = planned_for
        self._cache.write_started(write, now)

    def sent(self, write: Write, now: datetime) -> None:
        """For a write that had to wait for a handover."""
        self._cache.write_sent(write, now)

    def planned_for(self, ref: ObjectRef) -> Collection[ObjectRef]:
        return self._planned[ref]

    def cancel(self, write: Write, now: datetime) -> None:
        """For a write that has never been sent."""
        if self.is_unsettled(write):
            self._settle(write.ref, now)

    def pause(self, ref: ObjectRef, until: datetime) -> None:
        self._paused.add(ref)
        self._pause_ends.set(ref, until)

    def answered(self, write: Write, outcome: Outcome, now: datetime) -> None:
        """The reply, if there was one, is already in the cache."""
        ref, is_record = write.ref, write.kind is kinds.USAGE_RECORD
        if is_record and outcome is not Outcome.REFUSED:
            self._cache.usage_recorded(write)
        if not self.is_unsettled(write):
            return
        if outcome is Outcome.REFUSED:
            failures = self._failures[ref] = self._failures.get(ref, 0) + 1
            self.pause(ref, now + min(_FIRST_BACKOFF * 2 ** min(failures - 1, 10), _LONGEST_BACKOFF))
            self._settle(ref, now)
        elif is_record or self._cache.view.version(ref) != write.version:
            self._failures.pop(ref, None)
            self._settle(ref, now)
        elif outcome is Outcome.APPLIED or write.verb is Verb.CREATE:
            self._watch_timeouts.set(write, now + _WATCH_LAG)
        # Otherwise the object has changed unseen, perhaps by an earlier try of this very write. The booking
        # stands until the watch says how.

    def version_changed(self, ref: ObjectRef, now: datetime) -> None:
        write = self._writes.get(ref)
        if write is None or self._cache.view.version(ref) != write.version:
            self._failures.pop(ref, None)
            if write:
                self._settle(ref, now)

    def run_timers(self, now: datetime) -> None:
        for write in self._watch_timeouts.pop_due(now):
            if self.is_unsettled(write):
                self._settle(write.ref, now)
        for ref in self._pause_ends.pop_due(now):
            self._paused.discard(ref)
            self._revisit_waiters(ref)

    def _settle(self, ref: ObjectRef, now: datetime) -> None:
        self._planned.discard(self._planned_for.pop(ref), ref)
        self._cache.write_settled(self._writes.pop(ref), now)
        if ref not in self._paused:
            self._revisit_waiters(ref)

    def _revisit_waiters(self, ref: ObjectRef) -> None:
        for waiter in self._waiters.pop(ref):
            self._revisit(waiter)
