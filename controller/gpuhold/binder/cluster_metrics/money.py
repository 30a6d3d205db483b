"""This month's cost, from what the GPUAccounts say."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from gpuhold.api.usage import Account, AccountStatus, Meter, UsageLine, cost_of, month_of
from gpuhold.binder.cluster_metrics import gauges
from gpuhold.binder.cluster_metrics.gauges import Values
from gpuhold.rules.cache.view import View


def count_account(values: Values, view: View, account: Account, now: datetime) -> None:
    for line in this_month(account.status, now):
        _count_line(values, account.namespace, line)


def count_former_namespace(values: Values, view: View, name: str, now: datetime) -> None:
    """An account goes with its namespace. The cost stays, under no name, so that short-lived ones add no series."""
    if view.usage_totals and not view.account_of(name):
        month = month_of(now)
        for item, count in view.usage_totals.seconds.get(name, {}).items():
            if item.month == month:
                _count_line(values, "", item.line(count))


def this_month(account: AccountStatus, now: datetime) -> Iterator[UsageLine]:
    """With the time that has run since the account was written."""
    month, as_of = month_of(now), account.total.as_of if account.total else now
    for line in account.usage:
        if line.month == month:
            yield replace(line, unit_seconds=Meter(line.unit_seconds, as_of, line.running_units).at(now))


def _count_line(values: Values, namespace: str, line: UsageLine) -> None:
    if line.price:
        labels = (namespace, line.class_name, line.type, line.currency)
        values[gauges.MONTH_COST][labels] += float(cost_of(line.unit_seconds, line.price))
        values[gauges.HOURLY_COST][labels] += float(cost_of(line.running_units * 3600, line.price))
