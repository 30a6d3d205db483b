"""Prometheus metrics."""

import collections
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from prometheus_client import REGISTRY, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from gpuhold.kube.errors import ApiError
from gpuhold.rules.cache.missing_units import missing_units, working_units
from gpuhold.rules.engine.planner import Planner

BIND_SECONDS = Histogram(
    "gpuhold_bind_duration_seconds",
    "Time from a claim's creation to its first hold. Creation times have whole seconds.",
    buckets=(1, 2, 5, 15, 60, 300, 1800, 3600 * 6),
)
_API_ERRORS = Counter("gpuhold_api_errors", "Writes that failed, by HTTP status or as 'none' for no answer.", ["code"])
_LEADER = Gauge("gpuhold_leader", "1 on the replica that binds.")

_BY_CLASS = {
    "capacity": ("cozystack_gpu_class_capacity_units", "Units that the class's Ready nodes serve, held or not."),
    "bound": ("cozystack_gpu_class_bound_units", "Units of Bound and Attached claims."),
    "lost": ("cozystack_gpu_class_lost_units", "Units of Lost claims."),
    "waiting": ("cozystack_gpu_class_waiting_units", "Units of claims that have the Waiting condition."),
    "longest wait": ("gpuhold_longest_wait_seconds", "How long the oldest of those has been waiting."),
    "lost capacity": ("gpuhold_class_lost_capacity", "1 while the class has the LostCapacity condition."),
    "missing": ("gpuhold_missing_units", "Units that are unhealthy, gone or on a node that is not Ready, held or not."),
}
_BY_NAMESPACE = {
    "held": ("gpuhold_namespace_held_units", "Units of a namespace's Bound and Attached claims."),
    "attached": ("gpuhold_namespace_attached_units", "Units of a namespace's Attached claims."),
}


def count_api_error(error: Exception) -> None:
    _API_ERRORS.labels(str(error.status) if isinstance(error, ApiError) else "none").inc()


@contextmanager
def leading(planner: Planner, clock: Callable[[], datetime]) -> Iterator[None]:
    """Only the leader reports on the cluster, so that a sum over replicas is right."""
    collector = _ClusterCollector(planner, clock)
    REGISTRY.register(collector)
    _LEADER.set(1)
    try:
        yield
    finally:
        _LEADER.set(0)
        REGISTRY.unregister(collector)


class _ClusterCollector(Collector):
    def __init__(self, planner: Planner, clock: Callable[[], datetime]) -> None:
        self._planner = planner
        self._clock = clock

    def collect(self) -> Iterator[GaugeMetricFamily]:
        values = self._count()
        for figure, (name, text) in _BY_CLASS.items():
            family = GaugeMetricFamily(name, text, labels=["class"])
            for class_name in sorted(self._planner.view.classes):
                family.add_metric([class_name], values[figure][class_name,])
            yield family
        for figure, (name, text) in _BY_NAMESPACE.items():
            family = GaugeMetricFamily(name, text, labels=["namespace", "class"])
            for labels in sorted(values["held"]):
                family.add_metric(labels, values[figure][labels])
            yield family

    def _count(self) -> dict[str, collections.Counter[tuple[str, ...]]]:
        view, now = self._planner.view, self._clock()
        values: dict[str, collections.Counter[tuple[str, ...]]] = collections.defaultdict(collections.Counter)
        for node in view.nodes.values():
            for resource in {*view.supply.resources(node.name), *view.expected_units.get(node.name, ())}:
                for gpu_class in view.serving.selecting(node, resource):
                    values["capacity"][gpu_class.name,] += working_units(view, node, resource)
                    values["missing"][gpu_class.name,] += missing_units(view, node, resource)
        short = set[str]().union(*view.expected_units.values())
        for gpu_class in view.classes.values():
            values["lost capacity"][gpu_class.name,] = int(gpu_class.resource in short)
        for claim in view.claims.values():
            of_class, of_namespace = (claim.class_name,), (claim.namespace, claim.class_name)
            if claim.holds:
                values["bound"][of_class] += claim.count
                values["held"][of_namespace] += claim.count
                values["attached"][of_namespace] += claim.count if claim.consumer_uid else 0
            elif claim.lost:
                values["lost"][of_class] += claim.count
            if waiting := claim.waiting:
                values["waiting"][of_class] += claim.count
                seconds = int((now - (waiting.last_transition_time or now)).total_seconds())
                values["longest wait"][of_class] = max(values["longest wait"][of_class], seconds)
        return values
