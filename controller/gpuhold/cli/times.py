"""Dates, times and durations as people type them. Each public function is an argparse `type`.

Nothing here depends on the local time zone, so a command means the same on every machine.
"""

import re
from argparse import ArgumentTypeError
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from math import ceil
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

_FORMS = "write 2026-12, 2026-12-01 or 2026-12-01T09:30:00Z"
_ZONES = "add Z for UTC, an offset like +01:00, or a name like Europe/Berlin"
_DURATIONS = "write it like 90s, 30m, 1.5h, 3d or 2w"

_DATE = re.compile(r"(\d{4})[-/](\d\d?)(?:[-/](\d\d?))?", re.ASCII)
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d+))?)? ?([-+a-z].*)?", re.ASCII)
_OFFSET = re.compile(r"(?:utc|gmt)?([-+])(\d\d?)(?::?([0-5]\d))?", re.ASCII)
_PART = re.compile(r"(\d{1,9}(?:[.,]\d{1,9})?|\.\d{1,9}) ?([a-z]+) ?", re.ASCII | re.IGNORECASE)
_UNITS = {
    spelling: seconds
    for seconds, spellings in (
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (7 * 86400, "w wk wks week weeks"),
    )
    for spelling in spellings.split()
}
_LONGEST = timedelta(days=36500)
# The first year that the CRDs refuse.
_TOO_FAR = 9000
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS_AHEAD = {"today": 0, "tomorrow": 1}


def duration(text: str) -> timedelta:
    """In whole seconds, rounded up."""
    typed, shown = " ".join(text.split()), repr(text[:80])
    if re.fullmatch(r"[\d.,:]+", typed):
        raise ArgumentTypeError(f"{shown} is ambiguous without a unit; {_DURATIONS}")
    if len(typed) > 80 or not re.fullmatch(f"(?:{_PART.pattern})+", typed, _PART.flags):
        raise ArgumentTypeError(f"{shown} is not a duration; {_DURATIONS}")
    parts, seconds = _PART.findall(typed), Decimal()
    for number, unit in parts:
        if unit == "M" and len(parts) == 1:
            raise ArgumentTypeError(f"{shown} is ambiguous; write {number}m for minutes, and months in days")
        if re.fullmatch(r"mo|mons?|months?|y|yrs?|years?", unit.lower()):
            raise ArgumentTypeError(f"{shown} is ambiguous, as months and years differ in length; write it in days")
        if unit.lower() not in _UNITS:
            raise ArgumentTypeError(f"{shown} has the unknown unit {unit}; {_DURATIONS}")
        if re.fullmatch(r"\d+,\d{3}", number):
            raise ArgumentTypeError(f"{shown} is ambiguous; leave the comma out, or write a point for a fraction")
        seconds += Decimal(number.replace(",", ".")) * _UNITS[unit.lower()]
    if not 0 < seconds <= _LONGEST.total_seconds():
        raise ArgumentTypeError(f"{shown} is not between a second and 100 years")
    return timedelta(seconds=ceil(seconds))


def moment(text: str) -> datetime:
    """A month or a day means its first instant in UTC."""
    day, clock = _split(text)
    found = _DATE.fullmatch(day)
    if found and (found[3] or not clock):
        try:
            return _instant(text, date(int(found[1]), int(found[2]), int(found[3] or 1)), _clock(text, clock))
        except (ValueError, OverflowError):
            raise ArgumentTypeError(f"{text[:80]!r} is not in the calendar; {_FORMS}") from None
    if re.fullmatch(r"\d\d?[-/.]\d\d?([-/.]\d{2,4})?", day):
        raise ArgumentTypeError(f"{text[:80]!r} is ambiguous, as countries order day and month differently; {_FORMS}")
    if re.fullmatch(r"\d\d?:\d\d.*", day):
        raise ArgumentTypeError(f"{text[:80]!r} is ambiguous without a day; write it like 2026-12-01T09:30:00Z")
    raise ArgumentTypeError(f"{text[:80]!r} is not a date; {_FORMS}")


def month(text: str) -> tuple[datetime, datetime]:
    found = _DATE.fullmatch(text.strip())
    if not found or found[3]:
        raise ArgumentTypeError(f"{text[:80]!r} is not a month; write it like 2026-12")
    start = moment(text)
    if start.year >= _TOO_FAR:
        raise ArgumentTypeError(f"{text[:80]!r} is too far away; write a month like 2026-12")
    return start, start.replace(year=start.year + start.month // 12, month=start.month % 12 + 1)


class When(NamedTuple):
    """A start or an end. It is read before the API server has told the time, so `at` comes later."""

    text: str
    # One of these three.
    fixed: datetime | None = None
    ahead: timedelta | None = None
    day_word: str = ""
    # Whether no time of day was given.
    is_a_day: bool = False

    def at(self, now: datetime, after: datetime | None = None) -> datetime:
        """In whole seconds. A weekday is the first one after `after`, or else after today."""
        if self.fixed or self.ahead is not None:
            return (self.fixed or now + (self.ahead or timedelta())).replace(microsecond=0)
        clock = _clock(self.text, _split(self.text)[1])
        if self.day_word in _DAYS_AHEAD:
            day = now.astimezone(clock.tzinfo).date() + timedelta(days=_DAYS_AHEAD[self.day_word])
        else:
            day = (after or now).astimezone(clock.tzinfo).date()
            days = (_WEEKDAYS.index(self.day_word) - day.weekday()) % 7
            if not (days or after):
                raise ArgumentTypeError(
                    f"{self.text!r} is ambiguous on a {self.day_word.title()}; write {day} or {day + timedelta(days=7)}"
                )
            day += timedelta(days=days or 7)
        return _instant(self.text, day, clock).replace(microsecond=0)


def when(text: str) -> When:
    """A moment, `now`, `+2d`, or `today`, `tomorrow` or a weekday with or without a time of day."""
    day, clock = _split(text)
    if day == "now" and not clock:
        return When(text, ahead=timedelta())
    if later := re.fullmatch(r"\s*(?:\+|in\s)(.*)", text, re.IGNORECASE | re.DOTALL):
        return When(text, ahead=duration(later[1]))
    words = [each for each in (*_DAYS_AHEAD, *_WEEKDAYS) if len(day) >= 3 and each.startswith(day)]
    if words:
        _clock(text, clock)
        return When(text, day_word=words[0], is_a_day=not clock)
    if _PART.match(day) and day[-1].isalpha():
        raise ArgumentTypeError(f"{text[:80]!r} is not a time; for so long from now, write +{text[:80].strip()}")
    fixed = moment(text)
    if fixed.year >= _TOO_FAR:
        raise ArgumentTypeError(f"{text[:80]!r} is too far away; for no end, give none")
    return When(text, fixed=fixed, is_a_day=not clock)


def _split(text: str) -> tuple[str, str]:
    """The day and the time of day, in lower case."""
    day, _, clock = re.sub(r"(?<=\d)t(?=\d)", " ", " ".join(text.lower().split())).partition(" ")
    return day, clock


def _clock(text: str, typed: str) -> time:
    if not typed:
        return time(tzinfo=timezone.utc)
    found = _CLOCK.fullmatch(typed)
    if not found or int(found[1]) > 23 or int(found[2]) > 59 or int(found[3] or 0) > 59:
        raise ArgumentTypeError(f"{text[:80]!r} has no time of day from 00:00 to 23:59; write it like 17:30Z")
    microseconds = int(f"{found[4] or '':0<6.6}")
    return time(int(found[1]), int(found[2]), int(found[3] or 0), microseconds, _zone(text, found[5] or ""))


def _zone(text: str, typed: str) -> tzinfo:
    if not typed:
        raise ArgumentTypeError(f"{text[:80]!r} is ambiguous without a time zone; {_ZONES}")
    if typed in ("z", "utc", "gmt"):
        return timezone.utc
    if (offset := _OFFSET.fullmatch(typed)) and int(offset[2]) < 24:
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    if re.match(r"[ap]m\b", typed):
        raise ArgumentTypeError(f"{text[:80]!r} has am or pm; write the hour from 0 to 23, and {_ZONES}")
    # Abbreviations are left out: IST is India's, Ireland's and Israel's.
    if "/" in typed and (name := next((each for each in available_timezones() if each.lower() == typed), None)):
        return ZoneInfo(name)
    raise ArgumentTypeError(f"{text[:80]!r} has an unknown or ambiguous time zone; in its place, {_ZONES}")


def _instant(text: str, day: date, clock: time) -> datetime:
    first, second = (datetime.combine(day, clock.replace(fold=fold)) for fold in (0, 1))
    if first.utcoffset() != second.utcoffset():
        raise ArgumentTypeError(
            f"{text[:80]!r} is ambiguous, as the clocks change then; give the offset, {first:%z} or {second:%z}"
        )
    return first.astimezone(timezone.utc)
