"""When a claim or a reservation is to start and end."""

import re
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from math import ceil

from gpuhold.api.meta import Wire, whole_seconds

_SECONDS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhdw])")
_LONGEST = timedelta(days=36500)


def parse_duration(text: str) -> timedelta:
    """As the CRDs allow it, in whole seconds. Anything longer than a century is a century."""
    if not re.fullmatch(f"(?:{_PART.pattern}){{1,5}}", text):
        raise ValueError(f"{text[:40]!r} is not a duration; write it like 90s, 30m, 1.5h, 3d or 2w")
    seconds = sum(Decimal(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    return timedelta(seconds=min(ceil(seconds), _LONGEST.total_seconds()))


def duration_text(span: timedelta) -> str:
    """Such as 1d12h."""
    left, text = int(span.total_seconds()), ""
    for unit in "dhms":
        count, left = divmod(left, _SECONDS[unit])
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def time_text(moment: datetime) -> str:
    return moment.astimezone(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def earliest(*moments: datetime | None) -> datetime | None:
    """None stands for never."""
    return min(filter(None, moments), default=None)


def is_earlier(moment: datetime | None, other: datetime | None) -> bool:
    """None stands for never."""
    return moment is not None and (other is None or moment < other)


class Lifetime(Wire, frozen=True):
    """What the tenant asks for."""

    start_at: datetime | None = None
    end_at: datetime | None = None
    duration: timedelta | None = None
    idle_timeout: timedelta | None = None

    def starts_after(self, moment: datetime) -> bool:
        return self.start_at is not None and self.start_at > moment

    def end(self, start: datetime) -> datetime | None:
        """Whether or not it is used."""
        return earliest(self.end_at, None if self.duration is None else whole_seconds(start) + self.duration)


UNLIMITED = Lifetime()


class LifetimeSpec(Wire, frozen=True, kw_only=True):
    start_at: datetime | None = None
    end_at: datetime | None = None
    duration: str = ""
    idle_timeout: str = ""

    def lifetime(self) -> Lifetime:
        if not (self.start_at or self.end_at or self.duration or self.idle_timeout):
            return UNLIMITED
        start, end = (each and whole_seconds(each.astimezone(timezone.utc)) for each in (self.start_at, self.end_at))
        duration, idle = (parse_duration(each) if each else None for each in (self.duration, self.idle_timeout))
        return Lifetime(start, end, duration, idle)


class Ends(Wire, frozen=True, kw_only=True):
    """What the binder has granted. It is part of a claim's or a reservation's status."""

    # The first bind, from which a duration counts.
    started_at: datetime | None = None
    # The end that bookings can rely on. An extension takes effect only once it is here.
    granted_until: datetime | None = None
    idle_since: datetime | None = None
    # The earlier of that end and the idle timeout.
    expires_at: datetime | None = None
