"""Usage as a namespace's viewers see it: this month and the last, from its GPUAccount."""

from datetime import datetime

from gpuhold.api.usage import MONTH, Account, Usage, period_start
from gpuhold.cli.billing.records import covers, last_month
from gpuhold.cli.billing.tally import ACCOUNT_GROUPINGS, Tally, month_window
from gpuhold.cli.output import some
from gpuhold.cli.session import CommandError

_LIMITED = "Only administrators may read usage records, and a GPUAccount"


def check_accounts_can_answer(tally: Tally, now: datetime) -> None:
    (start, end), last = tally.window, last_month(now)
    if others := set(tally.by) - set(ACCOUNT_GROUPINGS):
        raise CommandError(f"{_LIMITED} has no sums by {some(others)}. Use --by {','.join(ACCOUNT_GROUPINGS[1:])}.")
    if start < last.start or start != period_start(start, MONTH) or (end < now and end != last.end):
        months = f"--month {last.start:%Y-%m} or --month {now:%Y-%m}"
        raise CommandError(f"{_LIMITED} has only this month and the last, each as a whole. Use {months}.")


def add_account(tally: Tally, account: Account, now: datetime) -> None:
    """It changes only when a hold does, so what has run since then is added here."""
    total = account.status.total
    for line in account.status.usage:
        if covers(tally.window, month_window(line.month), now):
            tally.add_month(account.namespace, line)
        if total and line.running_units:
            running = Usage(
                namespace=account.namespace,
                claim="",
                claim_uid="",
                class_name=line.class_name,
                count=line.running_units,
                since=total.as_of,
                until=now,
                type=line.type,
                price=line.price,
                currency=line.currency,
            )
            tally.add(running)
