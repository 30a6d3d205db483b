"""The GPUAccount, in which a namespace's viewers see their limits, use and cost, and nothing of other tenants."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal

from msgspec.structs import asdict, replace

from gpuhold.api import kinds, names
from gpuhold.api.catalog import Budget
from gpuhold.api.usage import (
    MONTH,
    AccountBudget,
    AccountStatus,
    UsageLine,
    cost_of,
    month_of,
    next_period,
    period_start,
)
from gpuhold.rules.cache.ledger import ClassUse, use_limited_by
from gpuhold.rules.output.writes import Write, create, delete, patch, replacing
from gpuhold.rules.reports.context import ReportContext
from gpuhold.rules.reports.metering import Reading, read_usage, runs_out_at

ACCOUNT_INTERVAL = timedelta(seconds=2)


def report_account(context: ReportContext, key: str) -> Iterator[Write | datetime]:
    view, config, now = context
    namespace, account = view.namespaces.get(key.partition("/")[0]), view.accounts.get(key)
    if not (namespace and view.usage_totals) or namespace.deleted:
        return
    reading, budgets = read_usage(view, view.usage_totals, namespace.name, now), view.budgets_of(namespace.name)
    uses = view.ledger.uses_in(namespace.name)
    units = {use.class_name: count for use, count in uses.items() if isinstance(use, ClassUse)}
    if not (budgets or units or reading.seconds or reading.running):
        if account:
            yield delete(account, "deleted account")
        return
    ends = (_own_hours_end(each, reading) for each in budgets)
    yield min([next_period(now, MONTH), *(end for end in ends if end and end > now)])
    shown = tuple(_as_a_tenant_sees_it(context, namespace.name, each, reading) for each in budgets)
    status = AccountStatus(shown, units, reading.meter("Total"), tuple(_lines(reading)))
    if not account and not config.enabled:
        return  # A restore may be about to bring it, and would leave an existing one alone.
    if not account:
        metadata = {"name": names.ACCOUNT_NAME, "namespace": namespace.name}
        yield replace(create(kinds.ACCOUNT, metadata, {"status": status}, "created account"), is_report=True)
    elif status != account.status:
        fields = asdict(status) | {"units": replacing(account.status.units, units)}
        yield patch(account, {"status": fields}, "reported", is_report=True)


def _own_hours_end(budget: Budget, reading: Reading) -> datetime | None:
    hours = budget.terms.gpu_hours
    return runs_out_at(hours, reading.meter(hours.period)) if hours and budget.is_per_namespace else None


def _as_a_tenant_sees_it(context: ReportContext, namespace: str, budget: Budget, reading: Reading) -> AccountBudget:
    terms, full, exhausted = budget.terms, budget.full, budget.exhausted
    if budget.is_per_namespace:
        uses, end = context.view.ledger.uses_in(namespace), _own_hours_end(budget, reading)
        full = tuple(sorted(key for key, limit in budget.limits.items() if uses.get(use_limited_by(key), 0) >= limit))
        exhausted = end is not None and end <= context.now
    return AccountBudget(name=budget.name, limits=budget.limits, full=full, exhausted=exhausted, **asdict(terms))


def _lines(reading: Reading) -> Iterator[UsageLine]:
    last_month = month_of(period_start(reading.as_of, MONTH) - timedelta(days=1))
    for item in sorted({*reading.seconds, *reading.running}):
        if item.month >= last_month:
            seconds = reading.seconds[item]
            cost = str(cost_of(seconds, item.price).quantize(Decimal("0.01"), ROUND_HALF_UP)) if item.price else ""
            yield replace(item.line(seconds), running_units=reading.running[item], cost=cost)
