"""When a command's request is sent again. The binder does without: it decides for itself what to repeat."""

from aiohttp import ClientResponse, ServerDisconnectedError
from aiohttp_retry import ExponentialRetry

RETRIES = 10
# Also what a load balancer answers while the API server behind it restarts.
BUSY = (429, 502, 503, 504)


class WhileBusy(ExponentialRetry):
    """Pauses as long as Retry-After says, up to a minute, or else for about 25 s in all."""

    def __init__(self) -> None:
        super().__init__(
            attempts=RETRIES + 1,
            start_timeout=0.05,
            max_timeout=4,
            statuses=set(BUSY),
            exceptions={ServerDisconnectedError},
            retry_all_server_errors=False,
            evaluate_response_callback=_is_final,
        )

    def get_timeout(self, attempt: int, response: ClientResponse | None = None) -> float:
        pause = super().get_timeout(attempt)
        if response is None:
            return pause
        response.release()  # The library would leave its connection open.
        asked = response.headers.get("Retry-After", "")
        return max(pause, min(int(asked), 60)) if asked.isdecimal() else pause


async def _is_final(response: ClientResponse) -> bool:
    """The API server marks with Retry-After those of its internal errors that pass."""
    return not (response.status == 500 and "Retry-After" in response.headers)
