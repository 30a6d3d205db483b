"""The leader's loop: watch events update the cache, the planner turns them into writes, the writer sends them."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from datetime import datetime
from typing import Any

from gpuhold.api import kinds
from gpuhold.binder.events import send_event
from gpuhold.binder.writer import Writer
from gpuhold.cluster.watcher import Watcher
from gpuhold.kube.client import Client
from gpuhold.kube.time_slice import TimeSlice
from gpuhold.rules.cache.errors import Activity
from gpuhold.rules.config import Config
from gpuhold.rules.engine.planner import Planner
from gpuhold.rules.output.writes import Write

# Writes that arrive together cost the API server and etcd less for each. But whatever is urgent waits behind them.
_CLAIM_WRITES = 48
# A pod waits for two writes in a row, and a busy API server is as much slower for each as there are others under way.
# So for a while after such a write, orders and moves get fewer slots, and so do reports.
_WRITES_BESIDE_PODS = 2
_PODS_FIRST_SECONDS = 0.5
# A set's writes beyond this many follow in as many slots of their own, which such sets take in turns. Otherwise a pod
# with hundreds of claims would open as many connections at once, and leave no slot for anybody else.
_WRITES_OF_A_SET = 8
# Enough to keep up with a burst of orders, which fills a node for every eight or so.
_REPORT_WRITES = 6
_EVENT_WRITES = 2
# Writes that are being retried give up their slot. With this many they do so only after a pause: it may be an outage,
# in which haste is no use, or one tenant's broken webhook, which must not stop the others.
_MANY_TASKS = 256
_CROWDED_PAUSE = 1.0
_PAUSE_AFTER_ERROR = 0.1
# Deadlines follow the API server's clock, which can jump ahead while the loop sleeps, as when this machine was paused.
_LONGEST_SLEEP = 2.0


class Loop:
    """A set is decided only when its writes can leave at once, so no queue holds stale decisions."""

    def __init__(self, client: Client, watcher: Watcher, config: Config, may_write: Callable[[], bool]) -> None:
        self._client = client
        self._watcher = watcher
        self._may_write = may_write
        self.planner = Planner(watcher.cache, config, watcher.clock())
        self._writer = Writer(client, watcher, self.planner, may_write)
        self._tasks: set[asyncio.Task[None]] = set()
        self._claim_writes: set[object] = set()
        self._further_writes: set[object] = set()
        self._large_sets: deque[deque[Write]] = deque()
        self._report_writes: set[object] = set()
        self._event_writes: set[object] = set()
        self._pods_first: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        try:
            while self._may_write():
                self._watcher.news.clear()
                try:
                    more = self._dispatch()
                except Exception as error:  # The planner contains those that it can blame on one object.
                    self.planner.errors.add(Activity.DECISION, "", error)
                    await asyncio.sleep(_PAUSE_AFTER_ERROR)
                    more = True
                await (asyncio.sleep(0) if more else self._wait())
        finally:
            for task in self._tasks:
                task.cancel()
            # The webhooks go on reading this cache.
            self._watcher.cache.drop_bookings(self._watcher.clock())

    def _dispatch(self) -> bool:
        """Fill the free slots. Returns whether to come back without waiting for news."""
        planner, now = self.planner, self._watcher.clock()
        self._send_claim_writes(now)
        self._send_further_writes()
        self._send_reports(now)
        event_slots = 1 if planner.has_work else _EVENT_WRITES
        while planner.events and len(self._event_writes) < event_slots:
            self._start(send_event(self._client, planner.events.pop(), now), object(), self._event_writes)
        return (
            not planner.catch_up(now, TimeSlice().is_over)
            or (planner.has_work and self._has_claim_slot())
            or (planner.reports.has_work and self._has_report_slot())
        )

    def _send_claim_writes(self, now: datetime) -> None:
        planner, time_is_up = self.planner, TimeSlice().is_over
        if not planner.catch_up(now, time_is_up):
            return
        while self._has_claim_slot() and (writes := planner.next_writes(now, time_is_up)):
            if any(write.kind is kinds.POD or (write.booking and write.booking.attached_to) for write in writes):
                self._put_pods_first()
            for write in writes[:_WRITES_OF_A_SET]:
                self._deliver(write, self._claim_writes)
            if further := writes[_WRITES_OF_A_SET:]:
                self._large_sets.append(deque(further))
            if time_is_up():
                break

    def _send_further_writes(self) -> None:
        while self._large_sets and len(self._further_writes) < _WRITES_OF_A_SET:
            writes = self._large_sets.popleft()
            self._deliver(writes.popleft(), self._further_writes)
            if writes:
                self._large_sets.append(writes)

    def _send_reports(self, now: datetime) -> None:
        """In a slice of their own, so that they get one however much there is to decide."""
        planner, time_is_up = self.planner, TimeSlice().is_over
        if planner.catch_up(now, time_is_up):
            while self._has_report_slot() and (report := planner.reports.next_write(now, time_is_up)):
                self._deliver(report, self._report_writes)

    def _has_claim_slot(self) -> bool:
        yielding = self._pods_first and not self.planner.has_urgent_work
        return len(self._claim_writes) < (_WRITES_BESIDE_PODS if yielding else _CLAIM_WRITES)

    def _has_report_slot(self) -> bool:
        return len(self._report_writes) < (_WRITES_BESIDE_PODS if self._pods_first else _REPORT_WRITES)

    def _put_pods_first(self) -> None:
        def resume() -> None:
            self._pods_first = None
            # The few writes under way may hang, and then no reply would wake the loop.
            self._watcher.news.set()

        if self._pods_first:
            self._pods_first.cancel()
        self._pods_first = asyncio.get_running_loop().call_later(_PODS_FIRST_SECONDS, resume)

    def _deliver(self, write: Write, slots: set[object]) -> None:
        def step_aside() -> None:
            if write in slots:
                pause = _CROWDED_PAUSE if len(self._tasks) >= _MANY_TASKS else 0
                asyncio.get_running_loop().call_later(pause, self._vacate, write, slots)

        self._start(self._writer.deliver(write, step_aside), write, slots)

    def _start(self, job: Coroutine[Any, Any, None], token: object, slots: set[object]) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            self._vacate(token, slots)
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self.planner.errors.add(Activity.WRITE, "", error)

        slots.add(token)
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(finished)

    def _vacate(self, token: object, slots: set[object]) -> None:
        slots.discard(token)
        self._watcher.news.set()

    async def _wait(self) -> None:
        alarm = None
        if deadline := self.planner.next_deadline:
            seconds = min((deadline - self._watcher.clock()).total_seconds(), _LONGEST_SLEEP)
            alarm = asyncio.get_running_loop().call_later(seconds, self._watcher.news.set)
        try:
            await self._watcher.news.wait()
        finally:
            if alarm:
                alarm.cancel()
