"""A budget's limits and their use: all of it for administrators, and one namespace's part for its viewers."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from rich.text import Text

from gpuhold.api import names
from gpuhold.api.catalog import Budget, BudgetTerms
from gpuhold.api.usage import MONTH, Account, AccountBudget, GPUHours, Meter, month_of, next_period, period_start
from gpuhold.cli.output import Block, Cell, Table, stamp
from gpuhold.rules.reports.metering import runs_out_at

Summary = dict[str, Any]


def of_account(account: Account, budget: AccountBudget, now: datetime) -> Summary:
    """The use is the namespace's own."""
    units = account.status.units | {names.TOTAL: sum(account.status.units.values())}
    meter = _own_meter(account, budget.gpu_hours, now) if budget.gpu_hours else None
    return _summary(budget, budget.name, account.namespace, now, meter, exhausted=budget.exhausted) | {
        "limits": _limits(budget.limits, units, budget.full)
    }


def of_budget(budget: Budget, now: datetime) -> Summary:
    """The use is that of all its namespaces."""
    meter, hours = budget.hours, budget.terms.gpu_hours
    if meter and hours and hours.period == "Month":
        meter = _in_this_month(meter, now)
    return _summary(budget.terms, budget.name, None, now, meter, exhausted=budget.exhausted) | {
        "limits": _limits(budget.limits, budget.used, budget.full)
    }


def budget_tables(budgets: Sequence[Summary], *, with_namespace: bool) -> list[Block]:
    first = 0 if with_namespace else 1
    headers = ("NAMESPACE", "BUDGET", "SCOPE", "FOR", "USED", "LIMIT", "STATE")[first:]
    rows = [(each["namespace"], each["name"], each["scope"], *row)[first:] for each in budgets for row in _rows(each)]
    terms = {
        each["name"]: (each["maxDuration"], each["maxAdvance"], each["onExhausted"], each["priority"])
        for each in budgets
        if each["maxDuration"] or each["maxAdvance"] or each["gpuHours"] or each["priority"] is not None
    }
    terms_headers = ("BUDGET", "MAX-DURATION", "MAX-ADVANCE", "ON-EXHAUSTED", "PRIORITY")
    terms_table = Table(terms_headers, [(name, *each) for name, each in terms.items()])
    return [Table(headers, rows), "", terms_table] if terms else [Table(headers, rows)]


def _summary(
    terms: BudgetTerms | AccountBudget,
    name: str,
    namespace: str | None,
    now: datetime,
    meter: Meter | None,
    *,
    exhausted: bool,
) -> Summary:
    hours = None
    if allowed := terms.gpu_hours:
        # One namespace's use does not tell when hours that it shares will run out.
        end = runs_out_at(allowed, meter) if meter and (terms.scope == "PerNamespace" or not namespace) else None
        is_renewed_first = end and allowed.period == "Month" and end >= next_period(now, MONTH)
        hours = {
            "used": round(meter.at(now) / 3600, 6) if meter else None,
            "limit": allowed.limit,
            "period": allowed.period,
            "exhausted": exhausted,
            "runsOutAt": None if exhausted or is_renewed_first else end,
        }
    return {
        "name": name,
        "namespace": namespace,
        "scope": terms.scope,
        "suspended": terms.suspended,
        "gpuHours": hours,
        "maxDuration": terms.max_duration or None,
        "maxAdvance": terms.max_advance or None,
        "onExhausted": terms.on_exhausted or "Block",
        "priority": terms.priority,
    }


def _limits(limits: dict[str, int], used: dict[str, int], full: Sequence[str]) -> list[Summary]:
    return [{"key": key, "used": used.get(key, 0), "limit": limits[key], "full": key in full} for key in sorted(limits)]


def _own_meter(account: Account, hours: GPUHours, now: datetime) -> Meter | None:
    total = account.status.total
    if not total or hours.period != "Month":
        return total
    seconds = sum(line.unit_seconds for line in account.status.usage if line.month == month_of(total.as_of))
    return _in_this_month(Meter(seconds, total.as_of, total.running_units), now)


def _in_this_month(meter: Meter, now: datetime) -> Meter:
    """The binder may not have written since the month began."""
    start = period_start(now, MONTH)
    return meter if meter.as_of >= start else Meter(0, start, meter.running_units)


def _rows(budget: Summary) -> Iterator[tuple[Cell, ...]]:
    def state(trouble: str, style: str = "red") -> Text:
        troubles = ",".join(filter(None, ["Suspended" if budget["suspended"] else "", trouble]))
        return Text(troubles, "red" if budget["suspended"] else style) if troubles else Text("Open", "green")

    for each in budget["limits"]:
        yield each["key"], each["used"], each["limit"], state("Full" if each["full"] else "", "yellow")
    if hours := budget["gpuHours"]:
        used = None if hours["used"] is None else f"{hours['used']:.2f}"
        verdict = state("OutOfHours" if hours["exhausted"] else "")
        if hours["runsOutAt"] and not budget["suspended"]:
            verdict.append(f" until {stamp(hours['runsOutAt'])}")
        yield "hours/month" if hours["period"] == "Month" else "hours", used, hours["limit"], verdict
    elif not budget["limits"]:
        yield None, None, None, state("")
