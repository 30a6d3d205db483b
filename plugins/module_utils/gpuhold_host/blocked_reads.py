"""Keep a read that never returns, as one of a dying card can, from stopping the others.

Such a read cannot be interrupted. So the work runs on a thread, and starts again without that file if it gets stuck.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

# Counted in looks and not by the clock, so that a pause of the whole process is not blamed on a card.
LOOK_INTERVAL = 0.1
LOOKS = 30
# For further files of a card that has already blocked. It can have dozens of VFs.
LOOKS_NEARBY = 2


class AbandonedError(Exception):
    """The read has returned after all, and another thread has done the work meanwhile."""


class Reader(threading.Thread):
    """One attempt at the work. `sysfs.read_bytes` leaves out what is `skipped`, and keeps `reading` current."""

    def __init__(self, work: Callable[[], Any], skipped: frozenset[str]) -> None:
        super().__init__(daemon=True)
        self.skipped = skipped
        # A new list for each read, which tells two reads of one path apart.
        self.reading: list[str] | None = None
        self.abandoned = False
        self.result: Any = None
        self.error: Exception | None = None
        self._work = work

    def run(self) -> None:
        current.reader = self
        try:
            self.result = self._work()
        except Exception as error:
            self.error = error


class _Current(threading.local):
    reader: Reader | None = None


current = _Current()
# By path, the thread that is stuck there and the file's inode. Each file costs one thread, however often it is wanted.
_stuck: dict[str, tuple[Reader, int | None]] = {}


def without_blocking(work: Callable[[], Result], card_of: Callable[[str], str | None]) -> Result:
    """`work` must only read, since it may run several times. `card_of` gives the same for all files of one card."""
    for path, (reader, inode) in list(_stuck.items()):
        if not reader.is_alive() or _inode(path) != inode:
            _stuck.pop(path, None)
    skipped = frozenset(_stuck)
    while True:
        reader = Reader(work, skipped)
        reader.start()
        blocked = _watch(reader, card_of)
        if blocked is None:
            break
        reader.abandoned = True
        _stuck[blocked] = reader, _inode(blocked)
        skipped |= {blocked}
    if reader.error:
        raise reader.error
    result: Result = reader.result
    return result


def skipped_paths() -> frozenset[str]:
    """The files that the work in hand does without."""
    return current.reader.skipped if current.reader else frozenset()


def _watch(reader: Reader, card_of: Callable[[str], str | None]) -> str | None:
    """The path at which the reader is stuck, or None once it has finished."""
    suspects = set(map(card_of, reader.skipped)) - {None}
    seen, looks = None, 0
    while True:
        reader.join(LOOK_INTERVAL)
        if not reader.is_alive():
            return None
        reading = reader.reading
        seen, looks = reading, looks + 1 if reading is seen else 0
        if reading and looks >= (LOOKS_NEARBY if card_of(reading[0]) in suspects else LOOKS):
            return reading[0]


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None
