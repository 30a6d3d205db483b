"""Polls with deadlines, so that nothing depends on the machine's speed."""

import time
from collections.abc import Callable
from typing import TypeVar

from lab.errors import LabError

T = TypeVar("T")
TIMEOUT = 60.0
POLL_INTERVAL = 0.05


def wait_for(probe: Callable[[], T | None], what: str = "a condition", timeout: float = TIMEOUT) -> T:
    """Return the probe's first truthy result."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"Gave up waiting for {what} after {timeout:g} s.")
        time.sleep(POLL_INTERVAL)
    return result


def eventually(check: Callable[[], T], timeout: float = TIMEOUT) -> T:
    """Repeat a function until it returns something truthy; else raise its last failure.

    Failed assertions and missing keys count as "not yet". A function that only asserts must end with `return True`.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            assert result, f"the check still returns {result!r}"
            return result
        except (AssertionError, LookupError):
            if time.monotonic() > deadline:
                raise
        time.sleep(POLL_INTERVAL)
