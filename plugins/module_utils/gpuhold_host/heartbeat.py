"""The sign of life in a GPUNode. Without it, a dead agent would look like a host where nothing changes."""

from __future__ import annotations

from datetime import datetime, timedelta

from .api_client import Json

# Each renewal is a write that every replica of the binder reads, so they are rare.
RENEW_AFTER = timedelta(minutes=10)
_SPARE_SYNCS, _SPARE_SECONDS = 3, 300


def renewal(stored: Json | None, now: datetime, interval: timedelta) -> Json | None:
    """The heartbeat to write, or None while the stored one will do. `interval` is the time between two syncs."""
    seconds = int(RENEW_AFTER.total_seconds() + max(_SPARE_SYNCS * interval.total_seconds(), _SPARE_SECONDS))
    if stored and stored["durationSeconds"] == seconds:
        renewed = datetime.fromisoformat(stored["renewTime"].replace("Z", "+00:00"))
        # A time far ahead is from before the clock was set back.
        if abs(now - renewed) < RENEW_AFTER:
            return None
    return {"renewTime": now.strftime("%Y-%m-%dT%H:%M:%SZ"), "durationSeconds": seconds}
