"""What a namespace has used: its records, and the holds that have none yet."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from gpuhold.api.claims import usage_record_name
from gpuhold.api.meta import EPOCH
from gpuhold.api.usage import MONTH, GPUHours, Meter, Usage, month_of, period_start
from gpuhold.rules.cache.billing import last_period, usage_of
from gpuhold.rules.cache.usage_totals import Item, UsageTotals, by_month, item_of
from gpuhold.rules.cache.view import View

_A_CENTURY = 100 * 365 * 86400


class Reading(NamedTuple):
    """Taken at the last change or the start of the month, not now, so that it changes only when a hold does."""

    as_of: datetime
    seconds: Counter[Item]
    running: Counter[Item]

    def meter(self, period: str) -> Meter:
        """For the month of `as_of`, or in total."""
        month = month_of(self.as_of)
        seconds = sum(count for item, count in self.seconds.items() if period != "Month" or item.month == month)
        return Meter(seconds, self.as_of, self.running.total())


def read_usage(view: View, totals: UsageTotals, namespace: str, now: datetime) -> Reading:
    parts = list(_unrecorded(view, totals, namespace))
    account = view.account_of(namespace)
    # The stored time counts too, because the record that set it may have been swept.
    stored = account.status.total.as_of if account and account.status.total else EPOCH
    changes = (
        min(each, now) for each in (stored, totals.until.get(namespace, EPOCH), *(part.until for part, _ in parts))
    )
    as_of = max(period_start(now, MONTH), *changes).replace(microsecond=0)
    seconds: Counter[Item] = Counter(totals.seconds.get(namespace, {}))
    running: Counter[Item] = Counter()
    for part, is_open in parts:
        seconds.update(dict(by_month(replace(part, until=as_of) if is_open else part)))
        if is_open:
            running[item_of(part, as_of)] += part.count
    return Reading(as_of, seconds, running)


def runs_out_at(hours: GPUHours, meter: Meter) -> datetime | None:
    """None if it never does, as things stand."""
    left = hours.limit * 3600 - meter.unit_seconds
    if left <= 0:
        return meter.as_of
    seconds = ceil(left / meter.running_units) if meter.running_units else None
    return None if seconds is None or seconds > _A_CENTURY else meter.as_of + timedelta(seconds=seconds)


def _unrecorded(view: View, totals: UsageTotals, namespace: str) -> Iterator[tuple[Usage, bool]]:
    """With whether it is still open. Then it ends, for now, where it starts."""
    for claim in view.claims_in(namespace):
        status, counted = claim.status, totals.counted[claim.uid]
        if not status.held_since or (claim.holds and view.is_tentative(claim)):
            continue
        if status.closed_period and usage_record_name(claim, status.closed_period) not in counted:
            yield usage_of(claim, status.closed_period), False
        if status.recorded_hold != status.hold_number and usage_record_name(claim) not in counted:
            yield usage_of(claim, last_period(claim, status.held_until or EPOCH)), claim.holds
