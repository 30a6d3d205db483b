"""Writes that are planned and have booked their units, but wait for a handover before they are sent."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.engine.in_flight import InFlight
from gpuhold.rules.engine.timers import Timers
from gpuhold.rules.fit.handovers import Handover, handovers_of
from gpuhold.rules.output.writes import Write

# While a write to a Node is outstanding, the pause between two looks is a quarter of the wait so far, within these.
_SHORTEST_PAUSE, _LONGEST_PAUSE = timedelta(milliseconds=10), timedelta(seconds=5)


@dataclass(eq=False, slots=True)
class _Group:
    """The writes of one plan. All are sent, or none."""

    writes: tuple[Write, ...]
    handovers: Sequence[Handover]
    since: datetime


class WaitingWrites:
    def __init__(self, view: View, config: Config, in_flight: InFlight) -> None:
        self._view = view
        self._config = config
        self._in_flight = in_flight
        self._looks: Timers[_Group] = Timers()
        self._due: deque[_Group] = deque()

    @property
    def next_deadline(self) -> datetime | None:
        return self._looks.next

    @property
    def has_due(self) -> bool:
        return bool(self._due)

    def run_timers(self, now: datetime) -> None:
        self._due += self._looks.pop_due(now)

    def send_or_keep(self, writes: tuple[Write, ...], now: datetime) -> tuple[Write, ...]:
        """Takes writes that are in flight but unsent, and returns them if they need not wait."""
        with self._cancelling_on_error(writes, now):
            handovers = handovers_of(self._view, self._config, writes, now)
            return self._look_at(_Group(writes, handovers, now), now) if handovers else writes

    def take_due(self, now: datetime) -> tuple[Write, ...]:
        """Looks at one group. A plan that has been overtaken is dropped, and its set is decided again."""
        group = self._due.popleft()
        with self._cancelling_on_error(group.writes, now):
            is_whole = all(map(self._in_flight.is_unsettled, group.writes))
            if is_whole and not any(each.is_overtaken(self._view) for each in group.handovers):
                return self._look_at(group, now)
        for write in group.writes:
            self._in_flight.cancel(write, now)
        return ()

    def _look_at(self, group: _Group, now: datetime) -> tuple[Write, ...]:
        soon = now + min(max((now - group.since) / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        moment = max(each.ready_at(self._view, self._config, now) or soon for each in group.handovers)
        if moment <= now:
            for write in group.writes:
                self._in_flight.sent(write, now)
            return group.writes
        self._looks.set(group, moment)
        return ()

    @contextmanager
    def _cancelling_on_error(self, writes: tuple[Write, ...], now: datetime) -> Iterator[None]:
        """Or their units would stay booked for ever."""
        try:
            yield
        except Exception:
            for write in writes:
                self._in_flight.pause(write.ref, now + _LONGEST_PAUSE)
                self._in_flight.cancel(write, now)
            raise
