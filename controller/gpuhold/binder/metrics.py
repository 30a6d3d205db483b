"""Prometheus metrics of the binder itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from prometheus_client import REGISTRY, Counter, Gauge, Histogram

from gpuhold.binder.cluster_metrics import ClusterCollector
from gpuhold.kube.errors import ApiError
from gpuhold.rules.engine.planner import Planner

BIND_SECONDS = Histogram(
    "gpuhold_bind_duration_seconds",
    "Time from a claim's creation to its first hold. Creation times have whole seconds.",
    buckets=(1, 2, 5, 15, 60, 300, 1800, 3600 * 6),
)
_API_ERRORS = Counter("gpuhold_api_errors", "Writes that failed, by HTTP status or as 'none' for no answer.", ["code"])
_LEADER = Gauge("gpuhold_leader", "1 on the replica that binds.")


def count_api_error(error: Exception) -> None:
    _API_ERRORS.labels(str(error.status) if isinstance(error, ApiError) else "none").inc()


@contextmanager
def leading(planner: Planner, clock: Callable[[], datetime]) -> Iterator[None]:
    """Only the leader reports on the cluster, so that a sum over replicas is right."""
    collector = ClusterCollector(planner.view, clock)
    REGISTRY.register(collector)
    _LEADER.set(1)
    try:
        yield
    finally:
        _LEADER.set(0)
        REGISTRY.unregister(collector)
