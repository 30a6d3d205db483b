"""Whose turn it is."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, KeysView
from datetime import datetime
from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

from gpuhold.api.meta import Subject
from gpuhold.rules.decision import Stage, Turn
from gpuhold.rules.index import Index
from gpuhold.rules.ledger import Scope
from gpuhold.rules.store import Store
from gpuhold.rules.waiting import Gate

T = TypeVar("T")


class Agenda:
    """Sets to look at, most urgent first.

    Sets that wait for the same thing stand in a line behind its gate. A line is walked only while its gate is open,
    so one freed unit costs one decision however many wait.
    """

    def __init__(self) -> None:
        self._heap: list[tuple[Turn, int, Gate | None]] = []
        self._tie_breaks = count()
        self._queued: dict[Subject, Turn] = {}
        self._lines: dict[Gate, list[Turn]] = {}
        self._next_in_line: dict[Gate, Turn] = {}
        self._places: Index[Subject, tuple[Turn, Gate]] = Index()
        self._gates: Index[str | Scope, Gate] = Index()

    def __bool__(self) -> bool:
        return bool(self._heap)

    def push(self, turn: Turn) -> None:
        queued = self._queued.get(turn.subject)
        if queued is None or turn < queued:
            self._queued[turn.subject] = turn
            heappush(self._heap, (turn, next(self._tie_breaks), None))

    def has_due(self, stage: Stage) -> bool:
        """Whether a turn of this stage, or of a more urgent one, is queued."""
        return bool(self._heap) and self._heap[0][0].stage <= stage

    def has_earlier(self, turn: Turn) -> bool:
        return bool(self._heap) and self._heap[0][0] < turn

    def pop(self, store: Store) -> Turn | None:
        while self._heap:
            turn, _, gate = heappop(self._heap)
            if gate is None:
                if self._queued.get(turn.subject) == turn:
                    return self._queued.pop(turn.subject)
            elif self._next_in_line.get(gate) == turn:
                del self._next_in_line[gate]
                if gate in self._lines and gate.is_open(store):
                    self._call(gate, bisect_right(self._lines[gate], turn))
                    return turn
        return None

    def forget(self, subjects: Iterable[Subject]) -> None:
        for subject in subjects:
            self._queued.pop(subject, None)
            for turn, gate in self._places.pop(subject):
                line = self._lines[gate]
                del line[bisect_left(line, turn)]
                if not line:
                    del self._lines[gate]
                    self._gates.discard(gate.topic, gate)

    def line_up(self, turn: Turn, gate: Gate) -> None:
        if (turn, gate) not in self._places[turn.subject]:
            self._places.add(turn.subject, (turn, gate))
            self._gates.add(gate.topic, gate)
            insort(self._lines.setdefault(gate, []), turn)

    def gates(self, topic: str | Scope) -> KeysView[Gate]:
        return self._gates[topic]

    def open(self, gate: Gate) -> None:
        self._call(gate, 0)

    def _call(self, gate: Gate, position: int) -> None:
        line = self._lines[gate]
        if position < len(line) and self._next_in_line.get(gate) != line[position]:
            self._next_in_line[gate] = line[position]
            heappush(self._heap, (line[position], next(self._tie_breaks), gate))


class Alarms(Generic[T]):
    """Keeps the earliest alarm of each item. Whoever is woken early sets the later one again."""

    def __init__(self) -> None:
        self._heap: list[tuple[datetime, int, T]] = []
        self._tie_breaks = count()
        self._moments: dict[T, datetime] = {}

    @property
    def next(self) -> datetime | None:
        return self._heap[0][0] if self._heap else None

    def set(self, item: T, moment: datetime) -> None:
        if item not in self._moments or moment < self._moments[item]:
            self._moments[item] = moment
            heappush(self._heap, (moment, next(self._tie_breaks), item))

    def due(self, now: datetime) -> list[T]:
        items = []
        while self._heap and self._heap[0][0] <= now:
            moment, _, item = heappop(self._heap)
            if self._moments.get(item) == moment:
                del self._moments[item]
                items.append(item)
        return items
