"""Makes mutants with mutmut's operators.

mutmut's own walk over a file skips properties, other decorated functions and constants, so the walk is ours.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.mutators import mutation_operators

# Each string is already mutated once. With two more mutants each, messages would crowd logic out of a sample.
OPERATORS = [
    (kind, change) for kind, name, change in mutation_operators if name not in ("string.lower", "string.upper")
]


@dataclass(frozen=True)
class Change:
    line: int
    before: list[str]
    after: list[str]


@dataclass
class Mutant:
    file: str
    # The enclosing classes and functions, joined by dots.
    scope: str
    # The lines of the enclosing statement. Coverage does not see every line of a long expression.
    lines: range
    module: cst.Module
    original: cst.CSTNode
    replacement: cst.CSTNode

    @cached_property
    def source(self) -> str:
        return self.module.deep_replace(self.original, self.replacement).code

    @cached_property
    def change(self) -> Change:
        before, after = self.module.code.splitlines(), self.source.splitlines()
        same = next((at for at, (old, new) in enumerate(zip_longest(before, after)) if old != new), 0)
        before, after = before[same:], after[same:]
        while before and after and before[-1] == after[-1]:
            del before[-1], after[-1]
        return Change(same + 1, before, after)

    def __str__(self) -> str:
        heading = f"{self.file}:{self.change.line}" + (f" in {self.scope}" if self.scope else "")
        removed = (f"  - {line.strip()}" for line in self.change.before)
        added = (f"  + {line.strip()}" for line in self.change.after)
        return "\n".join([heading, *removed, *added])


class _Collector(cst.CSTVisitor):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, file: str, module: cst.Module) -> None:
        self.mutants: list[Mutant] = []
        self._file = file
        self._module = module
        self._statements: list[cst.BaseStatement] = []

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.Annotation):
            return False
        if isinstance(node, cst.BaseStatement):
            self._statements.append(node)
        for kind, change in OPERATORS:
            if isinstance(node, kind):
                self.mutants += (self._mutant(node, replacement) for replacement in change(node))
        return True

    def on_leave(self, original_node: cst.CSTNode) -> None:
        if isinstance(original_node, cst.BaseStatement):
            self._statements.pop()

    def _mutant(self, node: cst.CSTNode, replacement: cst.CSTNode) -> Mutant:
        names = (each.name.value for each in self._statements if isinstance(each, cst.ClassDef | cst.FunctionDef))
        span = self.get_metadata(PositionProvider, self._statements[-1])
        lines = range(span.start.line, span.end.line + 1)
        return Mutant(self._file, ".".join(names), lines, self._module, node, replacement)


def mutants_of(root: Path, file: str) -> list[Mutant]:
    wrapper = MetadataWrapper(cst.parse_module((root / file).read_text()))
    collector = _Collector(file, wrapper.module)
    wrapper.visit(collector)
    return collector.mutants
