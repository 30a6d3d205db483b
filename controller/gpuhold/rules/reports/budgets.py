"""A GPUBudget's status."""

from collections.abc import Iterator

from gpuhold.rules.cache.ledger import BUDGET_SCOPE, Scope, use_limited_by
from gpuhold.rules.output.writes import Write, replacing, report_status
from gpuhold.rules.reports.context import ReportContext


def report_budget(context: ReportContext, name: str) -> Iterator[Write]:
    if budget := context.view.budgets.get(name):
        scope = Scope(BUDGET_SCOPE, name)
        used = {key: context.view.ledger.used(scope, use_limited_by(key)) for key in budget.limits}
        if used != budget.used:
            yield report_status(budget, {"used": replacing(budget.used, used)})
