"""The writes under way: at most one for each object, with the units they have booked."""

from collections.abc import Callable
from datetime import datetime, timedelta

from gpuhold.api import kinds
from gpuhold.api.meta import Subject
from gpuhold.rules.agenda import Alarms
from gpuhold.rules.index import Index
from gpuhold.rules.world import World
from gpuhold.rules.writes import Outcome, Verb, Write

# How long the watch gets to show the result of a create or a delete before the write is planned again.
_WATCH_LAG = timedelta(seconds=2)
_FIRST_BACKOFF = timedelta(milliseconds=250)
_LONGEST_BACKOFF = timedelta(seconds=30)


class Outbox:
    def __init__(self, world: World, revisit: Callable[[Subject], None]) -> None:
        self._world = world
        self._revisit = revisit
        self.pending: dict[Subject, Write] = {}
        # Who wants another look when an object is free again.
        self._blocked: Index[Subject, Subject] = Index()
        self._failures: dict[Subject, int] = {}
        self._resting: set[Subject] = set()
        self._rests: Alarms[Subject] = Alarms()
        self._lags: Alarms[Write] = Alarms()

    @property
    def next_deadline(self) -> datetime | None:
        return min(filter(None, (self._rests.next, self._lags.next)), default=None)

    def is_pending(self, write: Write) -> bool:
        return self.pending.get(write.subject) is write

    def is_free(self, subject: Subject) -> bool:
        return subject not in self.pending and subject not in self._resting

    def block(self, waiter: Subject, on: Subject) -> None:
        self._blocked.add(on, waiter)

    def send(self, write: Write, on_behalf_of: Subject) -> None:
        self.pending[write.subject] = write
        self.block(on_behalf_of, write.subject)
        if write.booking:
            self._world.book(write.subject.key, write.booking)

    def rest(self, subject: Subject, until: datetime) -> None:
        self._resting.add(subject)
        self._rests.set(subject, until)

    def answered(self, write: Write, outcome: Outcome, now: datetime) -> None:
        """The reply, if there was one, is already in the world."""
        subject = write.subject
        if not self.is_pending(write):
            return
        if outcome is Outcome.REFUSED:
            failures = self._failures[subject] = self._failures.get(subject, 0) + 1
            self.rest(subject, now + min(_FIRST_BACKOFF * 2 ** min(failures - 1, 10), _LONGEST_BACKOFF))
            self._settle(subject)
        elif write.kind is kinds.USAGE_RECORD or self._world.version(subject) != write.version:
            self._failures.pop(subject, None)
            self._settle(subject)
        elif outcome is Outcome.APPLIED or write.verb is Verb.CREATE:
            self._lags.set(write, now + _WATCH_LAG)
        # Otherwise the object has changed unseen, perhaps by an earlier try of this very write. The booking
        # stands until the watch says how.

    def version_changed(self, subject: Subject) -> None:
        write = self.pending.get(subject)
        if write is None or self._world.version(subject) != write.version:
            self._failures.pop(subject, None)
            if write:
                self._settle(subject)

    def expire(self, now: datetime) -> None:
        for write in self._lags.due(now):
            if self.is_pending(write):
                self._settle(write.subject)
        for subject in self._rests.due(now):
            self._resting.discard(subject)
            self._unblock(subject)

    def _settle(self, subject: Subject) -> None:
        del self.pending[subject]
        if subject.kind is kinds.CLAIM:
            self._world.book(subject.key, None)
        if subject not in self._resting:
            self._unblock(subject)

    def _unblock(self, subject: Subject) -> None:
        for waiter in self._blocked.pop(subject):
            self._revisit(waiter)
