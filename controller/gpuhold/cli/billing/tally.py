"""Sums usage by group as it streams by, so that memory follows the number of rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta, timezone
from fractions import Fraction
from itertools import groupby, product
from typing import NamedTuple

from gpuhold.api.usage import HELD, MONTH, Usage, UsageLine, next_period
from gpuhold.cli.arguments import LABEL_GROUPING

# What a month's sum in a GPUAccount still tells apart. In any other grouping it is SWEPT.
ACCOUNT_GROUPINGS = ("namespace", "class", "type", "price")
SWEPT = "(swept)"

# Time is summed in whole ticks, so that adjoining windows add up exactly.
TICK = timedelta(microseconds=1)
_TICKS_PER_SECOND = timedelta(seconds=1) // TICK
_TICKS_PER_HOUR = timedelta(hours=1) // TICK
_FIELDS = {"class": "class_name"}


class Window(NamedTuple):
    start: datetime
    # Not included.
    end: datetime


class Row(NamedTuple):
    group: tuple[str, ...]
    ticks: int
    # Empty for usage without a price, and where costs are not asked for.
    currency: str
    cost: Fraction

    @property
    def hours(self) -> float:
        return self.ticks / _TICKS_PER_HOUR

    @property
    def seconds(self) -> int:
        return self.ticks // _TICKS_PER_SECOND


def month_window(month: str) -> Window:
    """Of a UsageLine's month."""
    start = datetime.strptime(month, "%Y-%m").replace(tzinfo=timezone.utc)
    return Window(start, next_period(start, MONTH))


class Tally:
    def __init__(self, window: Window, by: Sequence[str], *, with_cost: bool = False) -> None:
        self.window = window
        self.by = by
        self.with_cost = with_cost
        # By the group's values, then currency and price.
        self._ticks: Counter[tuple[str, ...]] = Counter()
        # By currency and price. Rows cannot be summed instead, since a hold is in the row of each of its budgets.
        self._totals: Counter[tuple[str, ...]] = Counter()

    def add(self, usage: Usage) -> None:
        span = min(usage.until, self.window.end) - max(usage.since, self.window.start)
        groups = product(*(_values(usage, name) for name in self.by))
        self._count(groups, usage.currency, usage.price, usage.count * (span // TICK))

    def add_month(self, namespace: str, line: UsageLine) -> None:
        """All of it, whatever the window."""
        known = dict(zip(ACCOUNT_GROUPINGS, (namespace, line.class_name, line.type, line.price), strict=True))
        group = tuple(known.get(name, SWEPT) for name in self.by)
        self._count([group], line.currency, line.price, line.unit_seconds * _TICKS_PER_SECOND)

    def rows(self) -> Iterator[Row]:
        """A group has one for each currency."""
        return _rows(self._ticks)

    @property
    def hours(self) -> float:
        return self._totals.total() / _TICKS_PER_HOUR

    @property
    def costs(self) -> dict[str, Fraction]:
        return {row.currency: row.cost for row in _rows(self._totals) if row.currency}

    @property
    def rows_overlap(self) -> bool:
        return self._ticks.total() != self._totals.total()

    def _count(self, groups: Iterable[tuple[str, ...]], currency: str, price: str, ticks: int) -> None:
        if ticks > 0:
            rate = (currency, price) if self.with_cost and price else ("", "")
            self._totals[rate] += ticks
            for group in groups:
                self._ticks[(*group, *rate)] += ticks


def _values(usage: Usage, grouping: str) -> Sequence[str]:
    if grouping == "budget":
        return usage.budgets or [""]
    if grouping == "type":
        return [usage.type or HELD]
    if grouping.startswith(LABEL_GROUPING):
        return [usage.labels.get(grouping.removeprefix(LABEL_GROUPING), "")]
    return [getattr(usage, _FIELDS.get(grouping, grouping))]


def _rows(ticks: Counter[tuple[str, ...]]) -> Iterator[Row]:
    for (*group, currency), keys in groupby(sorted(ticks), lambda key: key[:-1]):
        by_price = {key[-1]: ticks[key] for key in keys}
        cost = sum(
            (Fraction(price) * count / _TICKS_PER_HOUR for price, count in by_price.items() if price), Fraction()
        )
        yield Row(tuple(group), sum(by_price.values()), currency, cost)
