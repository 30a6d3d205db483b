"""The sets that need a decision, most urgent first, and those that wait for a condition."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import count

from gpuhold.api import kinds
from gpuhold.api.meta import ObjectRef
from gpuhold.rules.cache.changes import Changes, Topic
from gpuhold.rules.cache.errors import Activity, Errors
from gpuhold.rules.cache.index import Index
from gpuhold.rules.cache.view import View
from gpuhold.rules.engine.suited_nodes import SuitedNodes
from gpuhold.rules.fit.label_needs import LabelNeeds
from gpuhold.rules.fit.wake_conditions import WakeCondition
from gpuhold.rules.steps.shared.queue_key import QueueKey, Stage


class WorkQueue:
    """Sets that wait for the same condition stand in one line.

    Only the next set of a line is queued, and only while the condition is met. So one freed unit costs one decision,
    however many sets wait.
    """

    def __init__(self, view: View, errors: Errors) -> None:
        self._view = view
        self._errors = errors
        # An entry that comes from a line has that line's condition. Outdated entries are skipped when they come up.
        self._heap: list[tuple[QueueKey, int, WakeCondition | None]] = []
        self._tie_breaks = count()
        self._queued: dict[ObjectRef, QueueKey] = {}
        self._lines: dict[WakeCondition, list[QueueKey]] = {}
        self._next_in_line: dict[WakeCondition, QueueKey] = {}
        self._places: Index[ObjectRef, tuple[QueueKey, WakeCondition]] = Index()
        self._conditions: Index[Topic, WakeCondition] = Index()
        self._label_needs: dict[WakeCondition, LabelNeeds] = {}
        self._suited = SuitedNodes(view)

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
        """None also after the test of a condition that is no longer met, which may have been a long search."""
        while self._heap:
            key, _, condition = heappop(self._heap)
            if condition is None:
                if self._queued.get(key.ref) == key:
                    return self._queued.pop(key.ref)
            elif self._next_in_line.get(condition) == key:
                del self._next_in_line[condition]
                if condition in self._lines:
                    if not self._is_met(condition):
                        return None
                    self._queue_from_line(condition, bisect_right(self._lines[condition], key))
                    return key
        return None

    def wait_for(self, key: QueueKey, condition: WakeCondition) -> None:
        if (key, condition) in self._places[key.ref]:
            return
        if condition not in self._lines:
            if needs := condition.label_needs:
                self._suited.add(needs)
                self._label_needs[condition] = needs
            for topic in condition.topics:
                self._conditions.add(topic, condition)
        self._places.add(key.ref, (key, condition))
        insort(self._lines.setdefault(condition, []), key)

    def object_changed(self, ref: ObjectRef) -> None:
        if ref.kind is kinds.NODE:
            self._suited.node_changed(ref.key)

    def wake(self, changes: Changes) -> Iterator[None]:
        """Queue the first set of each line whose condition these changes meet. Yields after each test."""
        conditions = {each: None for topic in changes.topics() for each in self._conditions[topic]}
        nodes = self._suited.group(node for name in changes.room for node in changes.room[name]) if conditions else 0
        for condition in conditions:
            needs = self._label_needs.get(condition)
            if needs is None or self._suited.suits_any(needs, nodes):
                if self._is_met(condition, changes):
                    self._queue_from_line(condition, 0)
                yield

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
                    if needs := self._label_needs.pop(condition, None):
                        self._suited.discard(needs)

    def _is_met(self, condition: WakeCondition, changes: Changes | None = None) -> bool:
        try:
            return condition.is_met(self._view) if changes is None else condition.is_met_by(self._view, changes)
        except Exception as error:
            self._errors.add(Activity.WAKING, self._lines[condition][0].key, error)
            return True  # A needless look does no harm, and a missed one does.

    def _queue_from_line(self, condition: WakeCondition, position: int) -> None:
        line = self._lines[condition]
        if position < len(line) and self._next_in_line.get(condition) != line[position]:
            self._next_in_line[condition] = line[position]
            heappush(self._heap, (line[position], next(self._tie_breaks), condition))
