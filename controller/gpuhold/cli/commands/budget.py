"""kubectl gpu budget"""

from argparse import Namespace
from datetime import datetime
from typing import Any

from rich.text import Text

from gpuhold.api import kinds
from gpuhold.api.usage import MONTH, Account, month_of, period_start
from gpuhold.cli.billing.accounts import add_account
from gpuhold.cli.billing.money import costs_data, costs_text
from gpuhold.cli.billing.records import last_month
from gpuhold.cli.billing.tally import Tally, Window
from gpuhold.cli.command import Command
from gpuhold.cli.output import Block, Field, Report
from gpuhold.cli.session import Session
from gpuhold.cli.views.budgets import budget_tables, of_account, of_budget
from gpuhold.rules.cache.view import View

_LABEL_WIDTH = 13


async def run(session: Session, _: Namespace) -> Report:
    """Shows the budgets that bind a namespace, its own use of them, and its hours and cost in this month and the
    last. With -A, administrators get every budget with the use of all its namespaces."""
    if not session.namespace:
        view = await session.view([kinds.BUDGET, kinds.ACCOUNT])
        return all_budgets(view, session.now().replace(microsecond=0))
    accounts = await session.accounts(session.namespace)
    account = accounts[0] if accounts else Account(key="", name="", namespace=session.namespace)
    return own_budgets(account, session.now().replace(microsecond=0))


def own_budgets(account: Account, now: datetime) -> Report:
    budgets = [of_account(account, each, now) for each in account.status.budgets]
    blocks: list[Block] = [f"No GPUBudget is known to bind namespace {account.namespace}."]
    if budgets:
        blocks = budget_tables(budgets, with_namespace=False)
    blocks.append("")
    data: dict[str, Any] = {"namespace": account.namespace, "items": budgets, "months": []}
    for label, window in ("This month:", Window(period_start(now, MONTH), now)), ("Last month:", last_month(now)):
        tally = Tally(window, [], with_cost=True)
        add_account(tally, account, now)
        cost = f", which cost {costs_text(tally.costs)}" if tally.costs else ""
        blocks.append(Field(label, f"{tally.hours:.2f} GPU-hours{cost}", _LABEL_WIDTH))
        data["months"].append(
            {"month": month_of(window.start), "gpuHours": round(tally.hours, 6), "costs": costs_data(tally.costs)}
        )
    hints: list[str | Text] = ["Months are in UTC. 'kubectl gpu usage --statement' has the lines."]
    if any(each["scope"] == "Shared" for each in budgets):
        hints.insert(0, "USED is this namespace's own. Others may use a Shared budget too, and STATE counts them.")
    return Report(data, blocks, hints)


def all_budgets(view: View, now: datetime) -> Report:
    """A budget for each namespace by itself has rows for each."""
    own = [
        of_account(account, each, now)
        for account in view.accounts.values()
        for each in account.status.budgets
        if each.scope == "PerNamespace"
    ]
    shown = {each["name"] for each in own}
    budgets = [*own, *(of_budget(each, now) for name, each in view.budgets.items() if name not in shown)]
    budgets.sort(key=lambda each: (each["name"], each["namespace"] or ""))
    hints: list[str | Text] = (
        [] if budgets else ["There are no GPUBudgets. The playbook gpuhold.k8s.catalog makes them."]
    )
    return Report({"items": budgets}, budget_tables(budgets, with_namespace=True), hints)


COMMAND = Command(name="budget", summary="my limits, hours and cost", examples=("", "-n acme -o json", "-A"), run=run)
