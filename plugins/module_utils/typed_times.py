"""Read durations and times as people type them. Each ValueError's text continues a sentence about the option."""

from __future__ import annotations

import re
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from math import ceil
from typing import Any

_SECONDS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}
_UNIT_WORDS = {
    "w": ("wk", "wks", "week", "weeks"),
    "d": ("day", "days"),
    "h": ("hr", "hrs", "hour", "hours"),
    "m": ("min", "mins", "minute", "minutes"),
    "s": ("sec", "secs", "second", "seconds"),
}
_UNITS = {word: unit for unit, words in _UNIT_WORDS.items() for word in (unit, *words)}
_UNEVEN_UNITS = ("mo", "month", "months", "y", "yr", "yrs", "year", "years")
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9}|,[0-9]{1,2})?) ?([A-Za-z]+) ?")
_DURATIONS = "Write it like 90s, 30m, 1.5h, 3d or 2w"

_TIME = re.compile(
    r"(?P<year>[0-9]{4})[-/](?P<month>[0-9]{1,2})[-/](?P<day>[0-9]{1,2})"
    r"(?:[T ](?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:\.[0-9]+)?)?"
    r" ?(?P<zone>Z|UTC|[-+][0-9]{2}:?[0-5][0-9])?)?"
)
_TIMES = "Write it like 2030-01-31 or 2030-01-31T18:00:00Z"


def duration(given: Any) -> str:
    """As the API takes it, and in the units that were typed, so that a diff reads like the entry."""
    text = " ".join(str(given).split())
    if re.fullmatch(r"[0-9.,]+", text):
        raise ValueError(f"is {text[:40]}, which has no unit. {_DURATIONS}")
    parts = _PART.findall(text) if re.fullmatch(f"(?:{_PART.pattern}){{1,5}}", text) else []
    if any(word.lower() in _UNEVEN_UNITS for _, word in parts):
        raise ValueError(f"is {text!r}, but months and years differ in length. Write it in days, like 30d")
    if [word for _, word in parts] == ["M"]:
        raise ValueError(f"is {text!r}, which could be minutes or months. Write minutes like 30m, and months like 30d")
    if not parts or any(word.lower() not in _UNITS for _, word in parts):
        raise ValueError(f"is {text[:40]!r}, which is not a duration. {_DURATIONS}")
    return "".join(number.replace(",", ".") + _UNITS[word.lower()] for number, word in parts)


def seconds_of(text: str) -> int:
    """`text` is a duration as the API has it."""
    return ceil(sum(Decimal(number) * _SECONDS[unit] for number, unit in _PART.findall(text)))


def moment(given: Any) -> datetime:
    """In whole seconds and UTC. A day means its first instant in UTC. Ansible passes YAML's own dates on as text."""
    text = " ".join(str(given).split())
    typed = _TIME.fullmatch(text.upper())
    if not typed:
        if re.fullmatch(r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}( .*)?", text):
            raise ValueError(f"is {text[:40]!r}, and countries order day and month differently. {_TIMES}")
        raise ValueError(f"is {text[:40]!r}, which is not a date. {_TIMES}")
    if typed["hour"] and not typed["zone"]:
        raise ValueError(f"is {text!r}, which has no time zone. Add Z for UTC, or an offset like +01:00")
    year, month, day, hour, minute, second = (int(each or 0) for each in typed.groups()[:6])
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=_zone(typed["zone"])).astimezone(timezone.utc)
    except (ValueError, OverflowError):
        raise ValueError(f"is {text!r}, which is not in the calendar. {_TIMES}") from None


def time_text(instant: datetime) -> str:
    return instant.isoformat().replace("+00:00", "Z")


def _zone(text: str | None) -> timezone:
    if text in (None, "Z", "UTC"):
        return timezone.utc
    digits = str(text).replace(":", "")
    return timezone(timedelta(hours=int(digits[:3]), minutes=int(digits[0] + digits[3:])))
