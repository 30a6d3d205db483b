"""The Lease, the webhooks and the watches share one thread with the rules, so long work has to be cut up."""

import time

# A pass of the event loop can hold several slices, and each overruns by its last item. 50 ms is the most for a pass.
_SECONDS = 0.005


class TimeSlice:
    def __init__(self) -> None:
        self._ends = time.monotonic() + _SECONDS

    def is_over(self) -> bool:
        return time.monotonic() >= self._ends
