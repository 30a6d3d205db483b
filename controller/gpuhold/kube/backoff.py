"""Pauses between tries."""

import random

from gpuhold.kube.errors import ApiError


class Backoff:
    """Doubles, with jitter so that clients do not return in step after an outage."""

    def __init__(self, first: float = 0.1, longest: float = 5.0) -> None:
        self._first = self._next = first
        self._longest = longest

    def reset(self) -> None:
        self._next = self._first

    def pause(self, error: Exception | None = None) -> float:
        seconds, self._next = self._next * random.uniform(0.5, 1), min(self._next * 2, self._longest)
        return max(seconds, min(error.retry_after, 60)) if isinstance(error, ApiError) else seconds
