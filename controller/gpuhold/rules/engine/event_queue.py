"""The Events that wait to be sent."""

from collections import OrderedDict, deque
from datetime import datetime, timedelta

from gpuhold.api.meta import ObjectRef
from gpuhold.rules.output.events import Event

# Nothing depends on an Event. Once this many wait, a namespace with more than its share drops its own oldest.
_MANY = 4096
_SHARE = 16
# A message can change with what others do, such as which pod has a claim now. That alone is seldom news.
_SAME_REASON_PAUSE = timedelta(minutes=30)


class EventQueue:
    """Namespaces take turns, so that a flood in one neither delays nor drops the Events of another."""

    def __init__(self) -> None:
        self._by_namespace: OrderedDict[str, deque[Event]] = OrderedDict()
        self._length = 0
        # By object and reason: the UID, the message and the time of the last Event.
        self._told: dict[ObjectRef, dict[str, tuple[str, str, datetime]]] = {}

    def __len__(self) -> int:
        return self._length

    @property
    def pending(self) -> list[Event]:
        return [event for events in self._by_namespace.values() for event in events]

    def add(self, event: Event) -> None:
        events = self._by_namespace.setdefault(event.about.namespace, deque())
        if self._length >= _MANY and len(events) >= _SHARE:
            events.popleft()
        else:
            self._length += 1
        events.append(event)

    def add_if_new(self, event: Event, now: datetime) -> None:
        """For Events that every look at a set would repeat."""
        told = self._told.setdefault(event.about.ref, {})
        if event.reason in told:
            uid, message, moment = told[event.reason]
            if uid == event.about.uid and (message == event.message or now - moment < _SAME_REASON_PAUSE):
                return
        told[event.reason] = (event.about.uid, event.message, now)
        self.add(event)

    def pop(self) -> Event:
        namespace, events = self._by_namespace.popitem(last=False)
        if len(events) > 1:
            self._by_namespace[namespace] = events
        self._length -= 1
        return events.popleft()

    def forget(self, ref: ObjectRef) -> None:
        self._told.pop(ref, None)
