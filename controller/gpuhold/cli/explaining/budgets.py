"""The budgets that an order has to fit."""

from collections.abc import Sequence
from typing import Any

from rich.text import Text

from gpuhold.api.catalog import GPUClass
from gpuhold.cli.output import Cell, Table
from gpuhold.rules.fit.budgets import limits_on
from gpuhold.rules.fit.trial import Trial

Budgets = Sequence[dict[str, Any]]


def budgets_of(trial: Trial, namespace: str, gpu_class: GPUClass, units: int) -> Budgets:
    """`units` are those that do not count against them yet."""
    budgets = []
    for limit in limits_on(trial.view, namespace, gpu_class):
        used = limit.used(trial.view) + sum(trial.tentative_use(limit.scope, use) for use in limit.uses)
        over = max(used + units - limit.units, 0) if units else 0
        name = f"{limit.scope.source}/{limit.scope.name}"
        budgets.append({"name": name, "key": limit.key, "used": used, "limit": limit.units, "over": over})
    return budgets


def raises(budgets: Budgets) -> list[str]:
    return [
        f"raise {each['key']} in {each['name']} to {each['limit'] + each['over']}" for each in budgets if each["over"]
    ]


def budgets_table(budgets: Budgets) -> Table:
    return Table(("BUDGET", "FOR", "USED", "LIMIT", "VERDICT"), [_row(each) for each in budgets])


def _row(budget: dict[str, Any]) -> tuple[Cell, ...]:
    verdict = Text(f"{budget['over']} over", "yellow") if budget["over"] else Text("fits", "green")
    return budget["name"], budget["key"], budget["used"], budget["limit"], verdict
