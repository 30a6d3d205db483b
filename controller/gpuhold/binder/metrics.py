"""Prometheus metrics of the binder itself."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from prometheus_client import Counter, Gauge, Histogram, generate_latest

from gpuhold.binder.cluster_metrics.page import cluster_page
from gpuhold.binder.errors import log_and_count
from gpuhold.kube.errors import ApiError
from gpuhold.rules.cache.view import View

BIND_SECONDS = Histogram(
    "gpuhold_bind_duration_seconds",
    "Time from a claim's creation to its first hold. Creation times have whole seconds.",
    buckets=(1, 2, 5, 15, 60, 300, 1800, 3600 * 6),
)
_API_ERRORS = Counter("gpuhold_api_errors", "Writes that failed, by HTTP status or as 'none' for no answer.", ["code"])
_LEADER = Gauge("gpuhold_leader", "1 on the replica that binds.")


def count_api_error(error: Exception) -> None:
    _API_ERRORS.labels(str(error.status) if isinstance(error, ApiError) else "none").inc()


class Page:
    """What /metrics serves. Only the leader reports on the cluster, so that a sum over replicas is right."""

    def __init__(self, view: View, clock: Callable[[], datetime]) -> None:
        self._view = view
        self._clock = clock
        self._is_leading = False
        # Many scrapes at once would each take a slice of every round of the loop.
        self._one_at_a_time = asyncio.Lock()

    @contextmanager
    def leading(self) -> Iterator[None]:
        self._set_leading(True)
        try:
            yield
        finally:
            self._set_leading(False)

    async def text(self) -> bytes:
        async with self._one_at_a_time:
            of_cluster = await cluster_page(self._view, self._clock(), log_and_count) if self._is_leading else b""
            return generate_latest() + (of_cluster if self._is_leading else b"")

    def _set_leading(self, is_leading: bool) -> None:
        self._is_leading = is_leading
        _LEADER.set(is_leading)
