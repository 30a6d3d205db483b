"""kubectl gpu classes"""

from argparse import ArgumentParser, Namespace
from typing import Any

from msgspec.json import decode
from rich.text import Text

from gpuhold.api import kinds
from gpuhold.api.catalog import decode_class
from gpuhold.cli.command import Command
from gpuhold.cli.output import Cell, Report, Table
from gpuhold.cli.session import Session
from gpuhold.cli.views.classes import summary

_HEADERS = ("CLASS", "MODE", "FREE", "LARGEST", "MEMORY", "MODEL", "NOTES")
_PRICE_HEADERS = ("HELD", "ON-DEMAND", "SPOT", "CURRENCY")


async def run(session: Session, options: Namespace) -> Report:
    """Shows the catalog. FREE counts units on all nodes. LARGEST is the largest order that fits on one node now,
    budgets aside."""
    items = []
    async for raw in session.items(kinds.CLASS):
        spec = decode(raw)["spec"]
        items.append(summary(decode_class(raw)) | {key: spec.get(key) for key in ("displayName", "memory")})
    hints: list[str | Text] = []
    if not items:
        hints.append("There are no GPU classes. An administrator publishes them with the playbook gpuhold.k8s.catalog.")
    elif any(item["free"] is None for item in items):
        hints.append("The binder has not counted every class yet. If that lasts, run 'kubectl gpu doctor'.")
    if options.cost:
        table = Table((*_HEADERS, *_PRICE_HEADERS), [(*_row(item), *_price_cells(item)) for item in items])
    else:
        table = Table(_HEADERS, [_row(item) for item in items])
    return Report({"items": items}, [table], hints)


def _row(item: dict[str, Any]) -> tuple[Cell, ...]:
    free = None if item["free"] is None else Text(str(item["free"]), "green" if item["free"] else "yellow")
    model = item["displayName"] or item["profile"] or f"{item['vendor']} {item['model']}"
    notes = Text(",".join(item["notes"]), "red")
    return item["name"], item["mode"], free, item["largestOrder"], item["memory"], model, notes


def _price_cells(item: dict[str, Any]) -> list[Cell]:
    return [(item["price"] or {}).get(key) for key in ("perHour", "onDemandPerHour", "spotPerHour", "currency")]


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--cost", action="store_true", help="add the prices of one unit for an hour")


COMMAND = Command(
    name="classes",
    summary="what can be ordered, and how much is free",
    examples=("", "--cost", "-o json"),
    run=run,
    add_arguments=_add_arguments,
)
