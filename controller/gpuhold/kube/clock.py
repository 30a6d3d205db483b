"""The API server's time, which is the time of every timestamp that ours are compared with."""

import asyncio
import logging
import time
from collections.abc import Callable
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from functools import lru_cache
from statistics import median_low

log = logging.getLogger(__name__)

# API servers differ a little. Up to this many seconds, the clock follows the one that is ahead without question.
_TOLERANCE = 2.0
# Any other correction needs this many replies in a row that contradict the clock, over at least this many seconds.
_CONFIRMING_REPLIES, _CONFIRMING_SECONDS = 3, 5.0
# The clock never steps back. While it is ahead, it loses this much of each second.
_SLOWDOWN = 0.5
# Beyond this many seconds ahead, it would be wrong for too long that way.
_FAR_AHEAD = 30.0


@lru_cache(maxsize=4)
def _timestamp(date: str) -> float:
    """Hundreds of replies a second have the same header."""
    return parsedate_to_datetime(date).replace(tzinfo=timezone.utc).timestamp()


class Clock:
    """A monotonic clock, plus an offset that the Date headers of the API server's replies correct.

    The machine's own time is read once, as a guess that the first reply confirms or replaces.
    """

    def __init__(self, monotonic: Callable[[], float] = time.monotonic, wall: Callable[[], float] = time.time) -> None:
        self.monotonic = monotonic
        # Set once the API server's clock has gone far back. Whoever can start again with a new Clock should.
        self.far_ahead = asyncio.Event()
        self._read_at = monotonic()
        # The offset in use, and the API server's. They differ only while the clock runs slow.
        self._offset = self._server_offset = wall() - self._read_at
        self._has_reply = False
        self._contradictions: list[float] = []
        self._contradicted_since = 0.0

    def now(self) -> datetime:
        return datetime.fromtimestamp(self._advance() + self._offset, timezone.utc)

    def observe(self, date: str, sent: float) -> None:
        """Takes the Date header of a reply that has just come, and the `monotonic()` at which its request left."""
        try:
            stamp = _timestamp(date)
        except ValueError:
            return
        received = self._advance()
        # The header was written at some moment of the round trip, and lacks the fraction of its second.
        least, most = stamp - received, stamp + 1 - sent
        if not self._has_reply:
            self._has_reply = True
            if not least <= self._offset <= most:
                self._offset = self._server_offset = least
        elif least - _TOLERANCE <= self._server_offset <= most:
            self._server_offset = max(self._server_offset, least)
            self._contradictions.clear()
        else:
            self._contradict(least, received)

    def _advance(self) -> float:
        moment = self.monotonic()
        self._offset = max(self._server_offset, self._offset - (moment - self._read_at) * _SLOWDOWN)
        self._read_at = moment
        return moment

    def _contradict(self, offset: float, received: float) -> None:
        if not self._contradictions:
            self._contradicted_since = received
        self._contradictions.append(offset)
        lasted = received - self._contradicted_since
        if len(self._contradictions) < _CONFIRMING_REPLIES or lasted < _CONFIRMING_SECONDS:
            return
        confirmed = median_low(self._contradictions)
        self._contradictions.clear()
        if abs(step := confirmed - self._server_offset) > _TOLERANCE:
            log.warning("the API server's clock has jumped", extra={"seconds": round(step)})
        self._server_offset = confirmed
        if self._offset - confirmed > _FAR_AHEAD:
            self.far_ahead.set()
