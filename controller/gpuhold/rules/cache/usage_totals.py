"""What the usage records of each namespace add up to. There can be a great many, so none is kept."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from gpuhold.api.meta import EPOCH
from gpuhold.api.usage import (
    HELD,
    MONTH,
    Account,
    Swept,
    Usage,
    UsageLine,
    UsageRecord,
    month_of,
    next_period,
    period_start,
)
from gpuhold.rules.cache.index import Index
from gpuhold.rules.cache.record_ends import RecordEnds


class Item(NamedTuple):
    """What a UsageLine is about."""

    month: str
    class_name: str
    type: str
    price: str
    currency: str

    def line(self, unit_seconds: int) -> UsageLine:
        return UsageLine(self.month, self.class_name, self.type, unit_seconds, self.price, self.currency)


def item_of(usage: Usage, moment: datetime) -> Item:
    return Item(month_of(moment), usage.class_name, usage.type or HELD, usage.price, usage.currency)


def by_month(usage: Usage) -> Iterator[tuple[Item, int]]:
    """Its unit-seconds."""
    since = usage.since
    while since < usage.until:
        until = min(next_period(since, MONTH), usage.until)
        yield item_of(usage, since), usage.count * int((until - since).total_seconds())
        since = until


def sum_of(lines: Iterable[UsageLine]) -> Counter[Item]:
    seconds: Counter[Item] = Counter()
    for each in lines:
        seconds[Item(each.month, each.class_name, each.type, each.price, each.currency)] += each.unit_seconds
    return seconds


def with_swept(swept: Swept, records: Sequence[UsageRecord], now: datetime) -> Swept:
    """Accounts show this month and the last, so older ones need only their sum."""
    seconds, known = sum_of(swept.usage), set(swept.records)
    new = [each for each in records if each.metadata.name not in known]
    for record in new:
        seconds.update(dict(by_month(record.spec)))
    last_month = month_of(period_start(now, MONTH) - timedelta(days=1))
    lines = [item.line(count) for item, count in sorted(seconds.items()) if item.month >= last_month]
    if older := sum(count for item, count in seconds.items() if item.month < last_month):
        lines.insert(0, UsageLine("", "", "", older))
    until = max(filter(None, [swept.until, *(each.spec.until for each in new)]), default=None)
    return Swept(tuple(lines), (*swept.records, *(each.metadata.name for each in new)), until)


class UsageTotals:
    """Starts from what the accounts say of swept records. Each other record is then added once."""

    def __init__(self, accounts: Iterable[Account]) -> None:
        self.seconds: dict[str, Counter[Item]] = {}
        # By namespace: when its last record ends.
        self.until: dict[str, datetime] = {}
        self.namespaces_by_budget: Index[str, str] = Index()
        # By claim UID: the names of its records, for as long as the claim exists.
        self.counted: Index[str, str] = Index()
        self._swept: set[str] = set()
        self._namespaces_swept: set[str] = set()
        self.ends = RecordEnds()
        for account in accounts:
            self.note_swept(account, is_counted=False)

    def note_swept(self, account: Account, *, is_counted: bool) -> None:
        """What this leader sweeps has been counted record by record. What a restored account brings has not."""
        if account.swept.usage and account.namespace not in self._namespaces_swept:
            self._namespaces_swept.add(account.namespace)
            if not is_counted:
                self.seconds.setdefault(account.namespace, Counter()).update(sum_of(account.swept.usage))
                self._swept.update(account.swept.records)

    def add(self, name: str, usage: Usage, *, claim_exists: bool) -> None:
        self.ends.add(name, usage)
        if claim_exists:
            self.counted.add(usage.claim_uid, name)
        if name not in self._swept:
            self.seconds.setdefault(usage.namespace, Counter()).update(dict(by_month(usage)))
        self.until[usage.namespace] = max(self.until.get(usage.namespace, EPOCH), usage.until)
        for budget in usage.budgets:
            self.namespaces_by_budget.add(budget, usage.namespace)
