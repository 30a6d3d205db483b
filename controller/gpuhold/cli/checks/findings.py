"""What a check of the doctor's comes to."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from msgspec import Struct

from gpuhold.cli.session import INSTALL

RUN_INSTALL = f"run '{INSTALL}'"
RUN_ONBOARD = "run 'ansible-playbook gpuhold.k8s.onboard'"
RUN_CATALOG = "run 'ansible-playbook gpuhold.k8s.catalog'"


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


class Problem(NamedTuple):
    level: Level
    message: str
    fix: str
    objects: tuple[str, ...] = ()


def findings_of(check: str, problems: Iterable[Problem], all_is_well: str) -> list[Finding]:
    return [Finding(check, *each) for each in problems] or [Finding(check, Level.OK, all_is_well)]
