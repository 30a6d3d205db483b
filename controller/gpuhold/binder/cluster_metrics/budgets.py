"""Budgets and tenants' quotas against their limits."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from gpuhold.api.catalog import Budget, Namespace
from gpuhold.api.names import TOTAL
from gpuhold.api.usage import AccountStatus, GPUHours, Meter
from gpuhold.binder.cluster_metrics import gauges
from gpuhold.binder.cluster_metrics.gauges import Values
from gpuhold.binder.cluster_metrics.money import this_month
from gpuhold.rules.cache.ledger import BUDGET_SCOPE, use_limited_by
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.budgets import budget_use, tenant_of


def count_budget(values: Values, view: View, budget: Budget, now: datetime) -> None:
    for key, units in _known_limits(view, budget.limits):
        values[gauges.LIMIT][BUDGET_SCOPE, budget.name, key] = units
        values[gauges.USED][BUDGET_SCOPE, budget.name, key] = budget_use(view, budget, key)
    if (hours := budget.terms.gpu_hours) and not budget.is_per_namespace:
        _set_hours(values, budget.name, "", hours, _seconds(budget.hours, now))


def count_namespace(values: Values, view: View, namespace: Namespace, now: datetime) -> None:
    """The quotas of the tenants that it belongs to, and the hours that it has to itself."""
    for scope in view.ledger.scopes(namespace.name):
        tenant = tenant_of(view, scope)
        for key, units in _known_limits(view, tenant.limits) if tenant else ():
            values[gauges.LIMIT][scope.source, scope.name, key] = units
            values[gauges.USED][scope.source, scope.name, key] = view.ledger.used(scope, use_limited_by(key))
    for budget in view.budgets_of(namespace.name):
        if (hours := budget.terms.gpu_hours) and budget.is_per_namespace:
            account = view.account_of(namespace.name)
            used = _own_seconds(account.status, hours, now) if account else 0
            _set_hours(values, budget.name, namespace.name, hours, used)


def _known_limits(view: View, limits: Mapping[str, int]) -> Iterator[tuple[str, int]]:
    return ((key, units) for key, units in limits.items() if key == TOTAL or key in view.classes)


def _own_seconds(account: AccountStatus, hours: GPUHours, now: datetime) -> int:
    if hours.period == "Month":
        return sum(line.unit_seconds for line in this_month(account, now))
    return _seconds(account.total, now)


def _seconds(meter: Meter | None, now: datetime) -> int:
    return meter.at(now) if meter else 0


def _set_hours(values: Values, budget: str, namespace: str, hours: GPUHours, used_seconds: int) -> None:
    values[gauges.TIME_LIMIT][budget, namespace, hours.period] = hours.limit * 3600
    values[gauges.TIME_USED][budget, namespace, hours.period] = used_seconds
