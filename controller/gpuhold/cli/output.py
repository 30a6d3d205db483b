"""What a command has to say, and how it is printed. Nothing from the cluster is ever read as markup."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, NamedTuple

import yaml
from msgspec import to_builtins
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

Cell = str | int | Text | None

_GAP = 3
_FORMULA_STARTS = ("=", "+", "-", "@")


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]


class Field(NamedTuple):
    """A labelled sentence, which a terminal wraps beside its label."""

    label: str | Text
    text: str | Text
    width: int = 9


Block = Table | Field | Text | str


@dataclass
class Report:
    # For -o json and -o yaml.
    data: Any
    blocks: list[Block]
    # For people. They go to stderr, so that a pipe gets the table alone.
    hints: list[str | Text] = field(default_factory=list)
    failed: bool = False


def show(report: Report, output: str | None) -> None:
    if output == "json":
        json.dump(report.data, sys.stdout, indent=2, default=to_builtins)
        print()
    elif output == "yaml":
        _print_yaml(report.data)
    elif output == "csv":
        (table,) = report.blocks
        assert isinstance(table, Table)
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(table.headers)
        writer.writerows(map(_no_formula, row) for row in table.rows)
    else:
        console = Console()
        for block in report.blocks:
            _print_block(console, block)
        sys.stdout.flush()
        for hint in report.hints:
            _print_block(Console(stderr=True), Text.assemble(hint, style="dim"))


def tell(message: str | Text, style: str = "") -> None:
    """One line on stderr."""
    _print_line(Console(stderr=True), Text.assemble(message, style=style))


def draws_blocks() -> bool:
    console = Console()
    return console.is_terminal and not console.options.ascii_only


def stamp(moment: datetime) -> str:
    return moment.astimezone(timezone.utc).isoformat().replace("+00:00", "Z")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def some(names: Iterable[str], most: int = 8) -> str:
    listed = sorted(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def _printable(text: str) -> str:
    """Of the same length, so that styles stay in place."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else " " if each.isspace() else "?" for each in text)


def _no_formula(cell: Cell) -> str:
    text = _printable(str(cell))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _print_yaml(data: dict[str, Any]) -> None:
    """Lists go item by item, because PyYAML needs kilobytes for each one that it is given at once."""
    for key, value in data.items():
        parts: Iterable[object] = [{key: value}]
        if value and isinstance(value, list):
            print(f"{key}:")
            parts = ([item] for item in value)
        for part in parts:
            yaml.safe_dump(to_builtins(part), sys.stdout, sort_keys=False)


def _print_block(console: Console, block: Block) -> None:
    if isinstance(block, Table):
        _print_table(console, block)
    elif isinstance(block, Field):
        _print_sentence(console, block)
    else:
        _print_sentence(console, Field("", block, 0))


def _print_sentence(console: Console, sentence: Field) -> None:
    label, text = Text.assemble(sentence.label, style="bold"), Text.assemble(sentence.text)
    text.plain = _printable(text.plain)
    lines = text.wrap(console, max(console.width - sentence.width, 20)) if console.is_terminal else [text]
    for line in lines:
        _print_line(console, Text.assemble(label, " " * (sentence.width - len(label)), line))
        label = Text()


def _print_table(console: Console, table: Table) -> None:
    """As kubectl does: columns are aligned, and a cell is never cut or wrapped."""
    if not table.rows:
        return
    widths = [len(header) for header in table.headers]
    for row in table.rows:
        widths = [max(width, cell_len(_printable(str(_filled(cell))))) for width, cell in zip(widths, row, strict=True)]
    for row in ([Text(header, "bold") for header in table.headers], *table.rows):
        line = Text()
        for cell, width in zip(map(_filled, row), widths, strict=True):
            line.append(cell).append(" " * (width + _GAP - cell_len(_printable(str(cell)))))
        _print_line(console, line)


def _filled(cell: Cell) -> str | Text:
    """An empty cell would shift the columns for awk and cut."""
    return str(cell) if isinstance(cell, int) else cell or "-"


def _print_line(console: Console, line: Text) -> None:
    line.plain = _printable(line.plain).rstrip()
    if console.is_terminal:
        console.print(line, soft_wrap=True)
    else:
        print(line.plain, file=console.file)
