"""Budgets that are suspended or out of hours. A namespace's GPUAccount names them, so tenants are told as well."""

from datetime import datetime

from gpuhold.api.names import Reason
from gpuhold.api.usage import MONTH, AccountBudget, next_period
from gpuhold.cli.output import stamp
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.budgets import why_stopped
from gpuhold.rules.output.refusals import Refusal

STOPS = (Reason.SUSPENDED, Reason.OUT_OF_HOURS)


def stop_of(view: View, namespace: str) -> Refusal | None:
    stopping = (why_stopped(each.name, each.gpu_hours, suspended=each.suspended) for each in _stopping(view, namespace))
    return next(stopping, None)


def stop_fixes(view: View, namespace: str, now: datetime) -> list[str]:
    """Each lifts every stop."""
    budgets = _stopping(view, namespace)
    steps = [f"set suspended to false in GPUBudget {each.name}" for each in budgets if each.suspended]
    steps += [f"raise gpuHours.limit in GPUBudget {each.name}" for each in budgets if each.exhausted]
    fixes = [f"have an administrator {', and '.join(steps)}"] if steps else []
    if budgets and all(not each.suspended and each.gpu_hours and each.gpu_hours.period == "Month" for each in budgets):
        fixes.append(f"wait for next month's hours, which come at {stamp(next_period(now, MONTH))}")
    return fixes


def _stopping(view: View, namespace: str) -> list[AccountBudget]:
    account = view.account_of(namespace)
    return [each for each in account.status.budgets if each.suspended or each.exhausted] if account else []
