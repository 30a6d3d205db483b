"""When urllib3 sends a request again. Every write of this client is harmless to repeat."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

RETRIES = 10
# Also what a load balancer answers while the API server behind it restarts.
BUSY = (429, 502, 503, 504)


def retry_policy(time_left: Callable[[], float]) -> Any:
    """Pauses as long as Retry-After says, up to a minute, or else for about 20 s in all."""
    from urllib3 import Retry
    from urllib3.exceptions import InvalidHeader, ReadTimeoutError

    class WhileTimeIsLeft(Retry):
        # The API server marks in this way those of its internal errors that pass.
        RETRY_AFTER_STATUS_CODES = frozenset([500])

        def increment(self, *arguments: Any, **keywords: Any) -> Any:
            # A dropped connection is worth another try. Silence is not: it would multiply the timeout.
            if isinstance(keywords.get("error"), ReadTimeoutError):
                raise keywords["error"]
            return super().increment(*arguments, **keywords)

        def is_exhausted(self) -> bool:
            return super().is_exhausted() or time_left() <= 0

        def get_backoff_time(self) -> float:
            return max(0, min(super().get_backoff_time(), time_left()))

        def parse_retry_after(self, retry_after: str) -> float:
            try:
                return max(0, min(super().parse_retry_after(retry_after), time_left()))
            except InvalidHeader:
                return 0

    return WhileTimeIsLeft(
        total=RETRIES,
        connect=False,
        read=2,
        other=0,
        redirect=False,
        allowed_methods=None,
        status_forcelist=BUSY,
        raise_on_status=False,
        backoff_factor=0.1,
        backoff_max=4,
        backoff_jitter=0.1,
        retry_after_max=60,
    )
