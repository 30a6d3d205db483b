"""The process around `main`. It imports next to nothing, so that Ctrl-C is handled from the first moment."""

import os
import signal
import sys
from collections.abc import Callable
from types import FrameType


def start() -> int:
    _on_signals(_leave)
    from gpuhold.cli.main import Interrupted, main

    def interrupt(number: int, _: FrameType | None) -> None:
        _on_signals(_leave)
        raise Interrupted(number)

    if sys.stdout is None:
        print("error: Cannot write the output: standard output is closed.", file=sys.stderr)
        return 1
    try:
        _on_signals(interrupt)
        return main()
    finally:
        _on_signals(_leave)


def _leave(number: int, _: FrameType | None) -> None:
    """Without an exception, which a library that is being imported may swallow or turn into another."""
    try:
        os.write(2, b"Interrupted.\n")
    finally:
        os._exit(128 + number)


def _on_signals(handler: Callable[[int, FrameType | None], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # As under nohup, or in a script's background job.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, handler)
