"""Usage as administrators see it: the records, the holds that have none yet, and the sums of swept records."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from gpuhold.api.claims import Claim, usage_record_name
from gpuhold.api.lifetimes import earliest
from gpuhold.api.usage import MONTH, Account, Usage, UsageLine, UsageRecord, period_start
from gpuhold.cli.arguments import LABEL_GROUPING
from gpuhold.cli.billing.tally import Tally, Window, month_window
from gpuhold.cli.output import some
from gpuhold.rules.cache.billing import last_period, usage_to_record
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config


class RecordReader:
    """Fills a tally. The view must be listed before the records: a hold that has left its claim by then already has
    its record, and one that ends later is still found in its claim."""

    def __init__(self, tally: Tally, view: View, now: datetime) -> None:
        self._tally = tally
        self._now = now
        self._accounts = list(view.accounts.values())
        self._swept = {name for account in self._accounts for name in account.swept.records}
        self._labels = [each.removeprefix(LABEL_GROUPING) for each in tally.by if each.startswith(LABEL_GROUPING)]
        self._recorded_labels: set[str] = set()
        self._oldest_end: datetime | None = None
        config = Config(usage_labels=tuple(self._labels))
        # By the name of the record that each will get.
        self._unrecorded = dict(part for claim in view.claims.values() for part in _parts(view, config, claim, now))

    def add(self, record: UsageRecord) -> None:
        """A record replaces what its claim said, since it knows the end."""
        name, usage = record.metadata.name, record.spec
        self._unrecorded.pop(name, None)
        # A period may have been closed since the claim was listed. Its record is named after the hold's last one.
        hold = name.rpartition("-")[0]
        if rest := self._unrecorded.get(hold):
            self._unrecorded[hold] = replace(rest, since=max(rest.since, usage.until))
        if name not in self._swept:
            self._tally.add(usage)
            self._oldest_end = earliest(self._oldest_end, usage.until)
            self._recorded_labels.update(usage.labels)

    def finish(self) -> list[str]:
        """After the last record. Returns what the user should be warned of."""
        for name, usage in self._unrecorded.items():
            if name not in self._swept:
                self._tally.add(usage)
        for namespace, line in swept_within(self._accounts, self._tally.window, self._now):
            self._tally.add_month(namespace, line)
        warnings = []
        if incomplete := self._incomplete():
            warnings.append(
                f"usage of {some(incomplete)} may be missing: records have been swept after --usage-retention, "
                "and their sums are kept only for this month and the last, each as a whole"
            )
        if self._oldest_end and (unknown := set(self._labels) - self._recorded_labels):
            warnings.append(f"no record has the label {some(unknown)}; they get only those of binder_usage_labels")
        return warnings

    def _incomplete(self) -> set[str]:
        window, now = self._tally.window, self._now
        # Records are swept in the order of their ends.
        if self._oldest_end and self._oldest_end <= window.start:
            return set()

        def is_left_out(line: UsageLine) -> bool:
            if not line.month:
                return window.start < last_month(now).start
            month = month_window(line.month)
            return month.start < window.end and window.start < month.end and not covers(window, month, now)

        return {each.namespace for each in self._accounts if any(map(is_left_out, each.swept.usage))}


def last_month(now: datetime) -> Window:
    end = period_start(now, MONTH)
    return Window(period_start(end - timedelta(days=1), MONTH), end)


def covers(window: Window, month: Window, now: datetime) -> bool:
    """Whether it has all of the month that has passed."""
    return window.start <= month.start and min(month.end, now) <= window.end


def swept_within(accounts: Iterable[Account], window: Window, now: datetime) -> set[tuple[str, UsageLine]]:
    """Each with its namespace."""
    lines = ((account.namespace, line) for account in accounts for line in account.swept.usage if line.month)
    return {(namespace, line) for namespace, line in lines if covers(window, month_window(line.month), now)}


def _parts(view: View, config: Config, claim: Claim, now: datetime) -> Iterator[tuple[str, Usage]]:
    status = claim.status
    # The blocks of a batch that has not been granted may yet be deleted unbilled.
    if not status.held_since or (claim.holds and view.is_tentative(claim)):
        return
    if closed := status.closed_period:
        yield usage_record_name(claim, closed), usage_to_record(view, config, claim, closed)
    if status.recorded_hold != status.hold_number:
        period = last_period(claim, status.held_until or _billed_until(view, claim, now))
        yield usage_record_name(claim), usage_to_record(view, config, claim, period)


def _billed_until(view: View, claim: Claim, now: datetime) -> datetime:
    """However late the binder gets to it, it ends a hold at its expiry, and an unused one at its deletion."""
    status, reservation = claim.status, view.reservations.get(claim.reservation)
    ends = [status.expires_at, reservation.status.expires_at if reservation else None]
    if not (status.attached_to or status.deleted_in_use):
        ends.append(claim.deleted)
        if reservation and not reservation.status.used_units:
            ends.append(reservation.deleted)
    return min([now, *filter(None, ends)])
