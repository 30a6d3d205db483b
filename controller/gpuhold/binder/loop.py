"""The leader's loop: watch events update the cache, the planner turns them into writes, the writer sends them."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from gpuhold.api import kinds
from gpuhold.binder.events import send_event
from gpuhold.binder.writer import Writer
from gpuhold.cluster.watcher import Watcher
from gpuhold.kube.client import Client
from gpuhold.rules.config import Config
from gpuhold.rules.engine.planner import Planner
from gpuhold.rules.output.writes import Write

log = logging.getLogger(__name__)

# The API server gains nothing from more writes at once, and whatever is urgent would wait behind them.
_CLAIM_WRITES = 16
# A pod waits for two writes in a row, and a busy API server is as much slower for each as there are others under way.
# So for a while after such a write, orders and moves get fewer slots.
_WRITES_BESIDE_PODS = 2
_PODS_FIRST_SECONDS = 0.5
_REPORT_WRITES = 2
_EVENT_WRITES = 2
# Writes that are being retried give up their slot. With this many they do so only after a pause: it may be an outage,
# in which haste is no use, or one tenant's broken webhook, which must not stop the others.
_MANY_TASKS = 256
_CROWDED_PAUSE = 1.0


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
        self._report_writes: set[object] = set()
        self._event_writes: set[object] = set()
        self._pods_first: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        try:
            while self._may_write():
                self._watcher.news.clear()
                try:
                    more = self._dispatch()
                except Exception:
                    log.exception("a decision failed; the others go on")
                    more = True
                await (asyncio.sleep(0) if more else self._wait())
        finally:
            for task in self._tasks:
                task.cancel()
            # The webhooks go on reading this cache.
            self._watcher.cache.drop_bookings()

    def _dispatch(self) -> bool:
        """Fill the free slots. Returns whether to come back without waiting for news."""
        planner, now = self.planner, self._watcher.clock()
        planner.catch_up(now)
        while self._has_claim_slot() and (writes := planner.next_writes(now)):
            for write in writes:
                if write.kind is kinds.POD or (write.booking and write.booking.attached_to):
                    self._put_pods_first()
                self._deliver(write, self._claim_writes)
        planner.catch_up(now)
        while len(self._report_writes) < _REPORT_WRITES and (report := planner.reports.next_write(now)):
            self._deliver(report, self._report_writes)
        event_slots = 1 if planner.has_work else _EVENT_WRITES
        while planner.events.pending and len(self._event_writes) < event_slots:
            token = object()
            self._start(send_event(self._client, planner.events.pending.popleft(), now), token, self._event_writes)
        return (planner.has_work and self._has_claim_slot()) or (
            planner.reports.has_work and len(self._report_writes) < _REPORT_WRITES
        )

    def _has_claim_slot(self) -> bool:
        yielding = self._pods_first and not self.planner.has_urgent_work
        return len(self._claim_writes) < (_WRITES_BESIDE_PODS if yielding else _CLAIM_WRITES)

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
            if not task.cancelled() and (error := task.exception()):
                log.error("a write crashed", exc_info=error)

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
            seconds = (deadline - self._watcher.clock()).total_seconds()
            alarm = asyncio.get_running_loop().call_later(seconds, self._watcher.news.set)
        try:
            await self._watcher.news.wait()
        finally:
            if alarm:
                alarm.cancel()
