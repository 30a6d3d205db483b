"""A GPUBudget's status."""

from collections.abc import Iterator
from datetime import datetime

from gpuhold.api.catalog import Budget
from gpuhold.api.usage import MONTH, GPUHours, Meter, next_period, period_start
from gpuhold.rules.cache.usage_totals import UsageTotals
from gpuhold.rules.fit.budgets import budget_use
from gpuhold.rules.output.writes import Write, replacing, report_status
from gpuhold.rules.reports.context import ReportContext
from gpuhold.rules.reports.metering import read_usage, runs_out_at


def report_budget(context: ReportContext, name: str) -> Iterator[Write | datetime]:
    view, _, now = context
    budget = view.budgets.get(name)
    if not budget:
        return
    used = {key: budget_use(view, budget, key) for key in budget.limits}
    hours, meter, exhausted = budget.terms.gpu_hours, budget.hours, budget.exhausted
    if not hours or budget.is_per_namespace:
        meter, exhausted = None, False
    elif view.usage_totals:
        meter = _shared_meter(context, view.usage_totals, budget, hours)
        end = runs_out_at(hours, meter)
        exhausted = end is not None and end <= now
        yield min(end, next_period(now, MONTH)) if end and not exhausted else next_period(now, MONTH)
    if (used, meter, exhausted) != (budget.used, budget.hours, budget.exhausted):
        yield report_status(
            budget, {"used": replacing(budget.used, used), "hours": meter, "exhausted": exhausted or None}
        )


def _shared_meter(context: ReportContext, totals: UsageTotals, budget: Budget, hours: GPUHours) -> Meter:
    """Deleting a namespace gives no hours back."""
    view, _, now = context
    gone = (each for each in totals.namespaces_by_budget[budget.name] if each not in view.namespaces)
    meters = [
        read_usage(view, totals, each, now).meter(hours.period) for each in (*view.namespaces_under(budget.name), *gone)
    ]
    as_of = max((each.as_of for each in meters), default=period_start(now, MONTH))
    return Meter(sum(each.at(as_of) for each in meters), as_of, sum(each.running_units for each in meters))
