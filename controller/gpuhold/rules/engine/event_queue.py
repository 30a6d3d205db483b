"""The Events that wait to be sent."""

from collections import deque

from gpuhold.api.meta import ObjectRef
from gpuhold.rules.output.events import Event


class EventQueue:
    def __init__(self) -> None:
        # Nothing depends on an Event, so a flood drops the oldest.
        self.pending: deque[Event] = deque(maxlen=4096)
        self._last: dict[ObjectRef, Event] = {}

    def add(self, event: Event) -> None:
        self.pending.append(event)

    def add_if_new(self, event: Event) -> None:
        """For Events that every look at a set would repeat."""
        last = self._last.get(event.about.ref)
        if not last or (last.about.uid, last.message) != (event.about.uid, event.message):
            self._last[event.about.ref] = event
            self.add(event)

    def forget(self, ref: ObjectRef) -> None:
        self._last.pop(ref, None)
