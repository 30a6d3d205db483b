"""The sets that need a decision, most urgent first, and those that wait for a condition."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import count

from gpuhold.api.meta import ObjectRef
from gpuhold.rules.cache.changes import Changes, Topic
from gpuhold.rules.cache.index import Index
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.wake_conditions import WakeCondition
from gpuhold.rules.steps.shared.queue_key import QueueKey, Stage


class WorkQueue:
    """Sets that wait for the same condition stand in one line.

    Only the next set of a line is queued, and only while the condition is met. So one freed unit costs one decision,
    however many sets wait.
    """

    def __init__(self, view: View) -> None:
        self._view = view
        # An entry that comes from a line has that line's condition. Outdated entries are skipped when they come up.
        self._heap: list[tuple[QueueKey, int, WakeCondition | None]] = []
        self._tie_breaks = count()
        self._queued: dict[ObjectRef, QueueKey] = {}
        self._lines: dict[WakeCondition, list[QueueKey]] = {}
        self._next_in_line: dict[WakeCondition, QueueKey] = {}
        self._places: Index[ObjectRef, tuple[QueueKey, WakeCondition]] = Index()
        self._conditions: Index[Topic, WakeCondition] = Index()

    def __bool__(self) -> bool:
        return bool(self._heap)

    def has_stage(self, stage: Stage) -> bool:
        """Whether something of this stage, or of a more urgent one, is queued."""
        return bool(self._heap) and self._heap[0][0].stage <= stage

    def has_earlier(self, key: QueueKey) -> bool:
        return bool(self._heap) and self._heap[0][0] < key

    def push(self, key: QueueKey) -> None:
        queued = self._queued.get(key.ref)
        if queued is None or key < queued:
            self._queued[key.ref] = key
            heappush(self._heap, (key, next(self._tie_breaks), None))

    def pop(self) -> QueueKey | None:
        while self._heap:
            key, _, condition = heappop(self._heap)
            if condition is None:
                if self._queued.get(key.ref) == key:
                    return self._queued.pop(key.ref)
            elif self._next_in_line.get(condition) == key:
                del self._next_in_line[condition]
                if condition in self._lines and condition.is_met(self._view):
                    self._queue_from_line(condition, bisect_right(self._lines[condition], key))
                    return key
        return None

    def wait_for(self, key: QueueKey, condition: WakeCondition) -> None:
        if (key, condition) not in self._places[key.ref]:
            self._places.add(key.ref, (key, condition))
            for topic in condition.topics:
                self._conditions.add(topic, condition)
            insort(self._lines.setdefault(condition, []), key)

    def wake(self, changes: Changes) -> None:
        """Queue the first set of each line whose condition these changes meet."""
        for condition in {each: None for topic in changes.topics() for each in self._conditions[topic]}:
            if condition.is_met_by(self._view, changes):
                self._queue_from_line(condition, 0)

    def remove(self, refs: Iterable[ObjectRef]) -> None:
        for ref in refs:
            self._queued.pop(ref, None)
            for key, condition in self._places.pop(ref):
                line = self._lines[condition]
                del line[bisect_left(line, key)]
                if not line:
                    del self._lines[condition]
                    for topic in condition.topics:
                        self._conditions.discard(topic, condition)

    def _queue_from_line(self, condition: WakeCondition, position: int) -> None:
        line = self._lines[condition]
        if position < len(line) and self._next_in_line.get(condition) != line[position]:
            self._next_in_line[condition] = line[position]
            heappush(self._heap, (line[position], next(self._tie_breaks), condition))
