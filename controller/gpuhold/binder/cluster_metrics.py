"""Prometheus metrics of the cluster, counted at each scrape.

No label has a value that a tenant can choose: classes, namespaces and budgets all have to exist.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from gpuhold.api.meta import Condition
from gpuhold.api.names import TOTAL
from gpuhold.rules.cache.blocks import figures, sort_blocks
from gpuhold.rules.cache.ledger import BUDGET_SCOPE, Scope, use_limited_by
from gpuhold.rules.cache.missing_units import missing_units, working_units
from gpuhold.rules.cache.units_in_use import units_in_use
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.budgets import tenant_of

# By figure, then by the values of its labels.
Values = dict[str, Counter[tuple[str, ...]]]

_BY_CLASS = {
    "capacity": ("cozystack_gpu_class_capacity_units", "Units that the class's Ready nodes serve, held or not."),
    "bound": ("cozystack_gpu_class_bound_units", "Units of Bound and Attached claims, blocks included."),
    "lost": ("cozystack_gpu_class_lost_units", "Units of Lost claims."),
    "waiting": ("cozystack_gpu_class_waiting_units", "Units of Waiting claims, and that Waiting reservations lack."),
    "longest wait": ("gpuhold_longest_wait_seconds", "How long the oldest of those has been waiting."),
    "lost capacity": ("gpuhold_class_lost_capacity", "1 while the class has the LostCapacity condition."),
    "missing": ("gpuhold_missing_units", "Units that are unhealthy, gone or on a node that is not Ready, held or not."),
    "free": ("gpuhold_free_units", "Units that can be ordered now."),
    "largest order": ("gpuhold_largest_order_units", "The largest claim or block that fits now, budgets aside."),
    "raw": ("gpuhold_raw_units", "Units that pods use without a claim or a share."),
    "on demand": ("gpuhold_on_demand_units", "Units that are held for as long as one pod or VM runs."),
}
_BY_NAMESPACE = {
    "held": ("gpuhold_namespace_held_units", "Units of a namespace's Bound and Attached claims."),
    "attached": ("gpuhold_namespace_attached_units", "Units of a namespace's Attached claims and blocks in use."),
}
_OF_RESERVATIONS = {
    "wanted": ("gpuhold_reservation_wanted_units", "Units that a namespace's reservations ask for."),
    "reserved": ("gpuhold_reservation_held_units", "Units that a namespace's reservations hold."),
    "drawn": ("gpuhold_reservation_used_units", "Units that pods use of a namespace's reservations."),
}
_BY_BUDGET = {
    "limit": ("gpuhold_budget_limit_units", "What a GPUBudget or a tenant's quota allows of a class, or in total."),
    "used": ("gpuhold_budget_used_units", "What counts against that limit."),
}


class ClusterCollector(Collector):
    def __init__(self, view: View, clock: Callable[[], datetime]) -> None:
        self._view = view
        self._clock = clock

    def collect(self) -> Iterator[GaugeMetricFamily]:
        view, now = self._view, self._clock()
        values: Values = defaultdict(Counter)
        _count_nodes(view, values)
        _count_classes(view, values)
        _count_claims(view, values, now)
        _count_reservations(view, values, now)
        _count_budgets(view, values)
        # The figure that each series of a group has, even where it is 0.
        for metrics, labels, leading in (
            (_BY_CLASS, ["class"], "free"),
            (_BY_NAMESPACE, ["namespace", "class"], "held"),
            (_OF_RESERVATIONS, ["namespace", "class"], "wanted"),
            (_BY_BUDGET, ["kind", "budget", "key"], "limit"),
        ):
            series = sorted(values[leading])
            for figure, (name, text) in metrics.items():
                family = GaugeMetricFamily(name, text, labels=labels)
                for each in series:
                    family.add_metric(each, values[figure][each])
                yield family


def _count_nodes(view: View, values: Values) -> None:
    for node in view.nodes.values():
        for resource in {*view.supply.resources(node.name), *view.expected_units.get(node.name, ())}:
            for gpu_class in view.serving.selecting(node, resource):
                values["capacity"][gpu_class.name,] += working_units(view, node, resource)
                values["missing"][gpu_class.name,] += missing_units(view, node, resource)
                if view.ledger.account(node.name, resource).raw:
                    values["raw"][gpu_class.name,] += units_in_use(view, node.name, resource).raw


def _count_classes(view: View, values: Values) -> None:
    short = set[str]().union(*view.expected_units.values())
    for name, gpu_class in view.classes.items():
        free = view.free_units(name)
        values["lost capacity"][name,] = int(gpu_class.resource in short)
        values["free"][name,] = 0 if gpu_class.deleted else free.total
        values["largest order"][name,] = 0 if gpu_class.deleted else min(free.largest, gpu_class.max_count)


def _count_claims(view: View, values: Values, now: datetime) -> None:
    for claim in view.claims.values():
        if view.is_tentative(claim):
            continue
        of_class, of_namespace = (claim.class_name,), (claim.namespace, claim.class_name)
        if claim.holds:
            values["bound"][of_class] += claim.count
            values["on demand"][of_class] += claim.count if claim.origin else 0
            values["held"][of_namespace] += claim.count
            values["attached"][of_namespace] += claim.count if view.is_in_use(claim) else 0
        elif claim.lost:
            values["lost"][of_class] += claim.count
        if waiting := claim.waiting:
            _count_wait(values, claim.class_name, claim.count, waiting, now)


def _count_reservations(view: View, values: Values, now: datetime) -> None:
    for key, reservation in view.reservations.items():
        if reservation.class_name not in view.classes:
            continue
        labels, blocks = (reservation.namespace, reservation.class_name), sort_blocks(view, key)
        replicas, counted = 0 if reservation.deleted else reservation.replicas, figures(view, key, blocks)
        values["wanted"][labels] += replicas * reservation.count
        values["reserved"][labels] += counted["held_units"]
        values["drawn"][labels] += counted["used_units"]
        # A Lost block waits as a claim.
        if (waiting := reservation.waiting) and (lacking := replicas - len(blocks.granted)) > 0:
            _count_wait(values, reservation.class_name, lacking * reservation.count, waiting, now)


def _count_wait(values: Values, class_name: str, units: int, waiting: Condition, now: datetime) -> None:
    seconds = int((now - (waiting.last_transition_time or now)).total_seconds())
    values["waiting"][class_name,] += units
    values["longest wait"][class_name,] = max(values["longest wait"][class_name,], seconds)


def _count_budgets(view: View, values: Values) -> None:
    for scope, limits in _limits_by_scope(view):
        for key, units in limits.items():
            if key == TOTAL or key in view.classes:
                values["limit"][scope.source, scope.name, key] = units
                values["used"][scope.source, scope.name, key] = view.ledger.used(scope, use_limited_by(key))


def _limits_by_scope(view: View) -> Iterator[tuple[Scope, Mapping[str, int]]]:
    for name, budget in view.budgets.items():
        yield Scope(BUDGET_SCOPE, name), budget.limits
    scopes = {scope for name in view.namespaces for scope in view.ledger.scopes(name)} if view.tenants else ()
    for scope in scopes:
        if tenant := tenant_of(view, scope):
            yield scope, tenant.limits
