"""The annotation with which an administrator takes a Node out for a while."""

from datetime import datetime, timezone
from typing import NamedTuple

from msgspec import ValidationError, convert

from gpuhold.api.lifetimes import time_text
from gpuhold.api.meta import whole_seconds


class Maintenance(NamedTuple):
    # None if the value cannot be read. Somebody meant to protect the node's holds, so that counts as having no end.
    until: datetime | None

    def is_over(self, now: datetime) -> bool:
        return self.until is not None and self.until <= now

    @property
    def description(self) -> str:
        if self.until:
            return f"under maintenance until {time_text(self.until)}"
        return "under maintenance with an end that cannot be read"


def read_maintenance(value: str) -> Maintenance | None:
    """Takes an RFC 3339 time. One without a zone could be hours off, so it counts as unreadable."""
    if not value.strip():
        return None
    try:
        until = convert(value.strip().strip("\"'"), datetime)
        return Maintenance(whole_seconds(until.astimezone(timezone.utc)) if until.tzinfo else None)
    except (ValidationError, OverflowError):
        return Maintenance(None)
