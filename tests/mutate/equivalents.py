"""Reads the list of mutants that change no behaviour."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from mutate.mutants import Mutant

LIST = Path(__file__).with_name("equivalents.toml")


@dataclass(frozen=True)
class Equivalent:
    file: str
    scope: str
    before: str
    after: list[str]
    reason: str

    def covers(self, mutant: Mutant) -> bool:
        return (
            (self.file, self.scope) == (mutant.file, mutant.scope)
            and _squeezed(self.before) == _squeezed(*mutant.change.before)
            and _squeezed(*mutant.change.after) in map(_squeezed, self.after)
        )

    def is_stale(self, root: Path) -> bool:
        path = root / self.file
        return not path.exists() or _squeezed(self.before) not in _squeezed(path.read_text())


def read_equivalents() -> list[Equivalent]:
    return [Equivalent(**entry) for entry in tomllib.loads(LIST.read_text()).get("equivalent", [])]


def _squeezed(*lines: str) -> str:
    return " ".join(" ".join(lines).split())
