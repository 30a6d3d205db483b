"""What a check of the doctor's comes to."""

from enum import Enum

from msgspec import Struct


class Level(str, Enum):
    OK = "ok"
    WARNING = "warning"
    FAULT = "fault"


class Finding(Struct, frozen=True):
    check: str
    level: Level
    message: str
    fix: str | None = None
    # Everything that the message is about, where it names only the first few.
    objects: tuple[str, ...] = ()
