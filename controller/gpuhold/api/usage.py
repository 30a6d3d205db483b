"""Prices, GPUUsageRecords and GPUAccounts."""

from datetime import datetime, timedelta
from decimal import Decimal

from msgspec.json import Decoder

from gpuhold.api import kinds
from gpuhold.api.meta import Metadata, Object, Wire
from gpuhold.api.restores import restore_name

HELD, ON_DEMAND, SPOT = "Held", "OnDemand", "Spot"
NO_PERIODS, DAY, MONTH = "none", "day", "month"


class Rate(Wire, frozen=True):
    """The price of one unit for an hour, as the class wrote it."""

    per_hour: str
    currency: str


class Price(Wire, frozen=True):
    currency: str
    per_hour: str
    on_demand_per_hour: str = ""
    spot_per_hour: str = ""

    def rate(self, usage_type: str) -> Rate:
        special = {ON_DEMAND: self.on_demand_per_hour, SPOT: self.spot_per_hour}.get(usage_type)
        return Rate(special or self.per_hour, self.currency)


def cost_of(unit_seconds: int, per_hour: str) -> Decimal:
    """Unrounded. Round only what is shown."""
    return Decimal(per_hour or 0) * unit_seconds / 3600


def period_start(moment: datetime, period: str) -> datetime:
    day = moment.replace(hour=0, minute=0, second=0, microsecond=0)
    return day if period == DAY else day.replace(day=1)


def next_period(moment: datetime, period: str) -> datetime:
    """The first boundary after the moment, in UTC."""
    return period_start(period_start(moment, period) + timedelta(days=1 if period == DAY else 31), period)


def month_of(moment: datetime) -> str:
    return f"{moment.year:04}-{moment.month:02}"


_USAGE_NAMES = {"claim_uid": "claimUID", "class_name": "className", "since": "from"}


class Usage(Wire, frozen=True, omit_defaults=True, rename=_USAGE_NAMES):
    """One finished hold, or one period of a hold. Records of release 0.1.0 have nothing after `until`."""

    namespace: str
    claim: str
    claim_uid: str
    class_name: str
    count: int
    since: datetime
    until: datetime
    type: str = ""
    reservation: str = ""
    price: str = ""
    currency: str = ""
    labels: dict[str, str] = {}
    # The GPUBudgets that selected its namespace, so that they still count it when that is gone.
    budgets: tuple[str, ...] = ()


class UsageRecord(Wire, frozen=True):
    metadata: Metadata
    spec: Usage


class UsageLine(Wire, frozen=True, omit_defaults=True):
    """What one namespace has used of one class in one month, at one price."""

    month: str
    class_name: str
    type: str
    unit_seconds: int
    price: str = ""
    currency: str = ""
    # Each second after the account's `asOf` adds this many.
    running_units: int = 0
    # To the cent, for people. The other fields are exact.
    cost: str = ""


class GPUHours(Wire, frozen=True):
    limit: int
    period: str = "Month"


class Meter(Wire, frozen=True):
    """A count that grows with time, and so is written only when a hold starts or ends."""

    unit_seconds: int
    as_of: datetime
    running_units: int

    def at(self, moment: datetime) -> int:
        return self.unit_seconds + self.running_units * max(int((moment - self.as_of).total_seconds()), 0)


class AccountBudget(Wire, frozen=True, omit_defaults=True):
    """One budget as a tenant may see it."""

    name: str
    scope: str
    limits: dict[str, int] = {}
    gpu_hours: GPUHours | None = None
    max_duration: str = ""
    max_advance: str = ""
    on_exhausted: str = ""
    suspended: bool = False
    priority: int | None = None
    # The keys of `limits` that are reached, and whether the hours are used up.
    full: tuple[str, ...] = ()
    exhausted: bool = False


class Swept(Wire, frozen=True):
    """What deleted records said."""

    usage: tuple[UsageLine, ...] = ()
    # Those of them that may still exist.
    records: tuple[str, ...] = ()
    # When the latest of them ended. An import does not bring such records back.
    until: datetime | None = None


class AccountStatus(Wire, frozen=True):
    budgets: tuple[AccountBudget, ...] = ()
    # By class, as budgets count them.
    units: dict[str, int] = {}
    total: Meter | None = None
    # For this month and the last, up to `total.asOf`.
    usage: tuple[UsageLine, ...] = ()


class Account(Object, kw_only=True, frozen=True):
    kind = kinds.ACCOUNT
    status: AccountStatus = AccountStatus()
    swept: Swept = Swept()
    restore_name: str = ""


class _Account(Wire, frozen=True):
    metadata: Metadata
    status: AccountStatus = AccountStatus()
    swept: Swept = Swept()


_accounts = Decoder(_Account)


def decode_account(raw: bytes) -> Account:
    wire = _accounts.decode(raw)
    restore = restore_name(wire.metadata)
    return Account(**wire.metadata.identity(), status=wire.status, swept=wire.swept, restore_name=restore)
