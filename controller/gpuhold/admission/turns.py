"""Shares the event loop between the reviews of different tenants, and between reviews and everything else."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

# After this much work the loop is left to the Lease and to binding, for as long as the work took.
_SLICE_SECONDS = 0.005
# Work only seems to take longer than this, when the process was stopped meanwhile.
_LONGEST_REST = 0.05


class Turns:
    """Runs jobs one at a time, taking one from each line in turn."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lines: dict[Hashable, deque[tuple[Callable[[], Any], asyncio.Future[Any]]]] = {}
        self._scheduled = False

    async def run(self, line: Hashable, job: Callable[[], T]) -> T:
        loop = asyncio.get_running_loop()
        result: asyncio.Future[T] = loop.create_future()
        self._lines.setdefault(line, deque()).append((job, result))
        if not self._scheduled:
            self._scheduled = True
            loop.call_soon(self._work)
        return await result

    def _work(self) -> None:
        started = self._clock()
        while self._lines:
            self._run_next()
            if (worked := self._clock() - started) >= _SLICE_SECONDS:
                asyncio.get_running_loop().call_later(min(worked, _LONGEST_REST), self._work)
                return
        self._scheduled = False

    def _run_next(self) -> None:
        line = next(iter(self._lines))
        waiting = self._lines.pop(line)
        job, result = waiting.popleft()
        if waiting:
            self._lines[line] = waiting
        if not result.cancelled():
            try:
                result.set_result(job())
            except Exception as error:
                result.set_exception(error)
