"""A tally as a table, CSV, JSON or statement. Only one form is built, since there can be a great many rows."""

from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from typing import Any

from rich.text import Text

from gpuhold.cli.billing.money import costs_data, costs_text, to_the_cent
from gpuhold.cli.billing.tally import Row, Tally
from gpuhold.cli.output import Block, Cell, Field, Report, Table, stamp

STATEMENT_GROUPINGS = ("namespace", "class", "type", "price")
_LABEL_WIDTH = 12


def usage_report(tally: Tally, output: str | None) -> Report:
    if output == "csv":
        return Report(None, [_csv(tally)])
    if output:
        return Report(_data(tally), [])
    headers = (*(name.upper() for name in tally.by), "GPU-HOURS")
    rows: list[tuple[Cell, ...]] = [(*row.group, f"{row.hours:9.2f}", *_cost_cells(tally, row)) for row in tally.rows()]
    cost = f", which cost {costs_text(tally.costs)}" if tally.costs else ""
    start, end = map(stamp, tally.window)
    hints: list[str | Text] = [f"{tally.hours:.2f} GPU-hours from {start} up to {end}{cost}."]
    if tally.rows_overlap:
        hints.append("A hold under several budgets is in the row of each, and in the total once.")
    return Report(None, [Table((*headers, *_cost_headers(tally)), rows)], hints)


def statement(tally: Tally, namespace: str, now: datetime) -> Report:
    """For people. The tally is by STATEMENT_GROUPINGS."""
    rows = list(tally.rows())
    start, end = map(stamp, tally.window)
    period = f"from {start} up to {end}" + (f"; so far, at {stamp(now)}" if now < tally.window.end else "")
    blocks: list[Block] = [Field("Namespace:", namespace, _LABEL_WIDTH), Field("Period:", period, _LABEL_WIDTH), ""]
    if rows:
        headers = ("CLASS", "TYPE", "PER-HOUR", "GPU-SECONDS", "GPU-HOURS", *_cost_headers(tally))
        lines = [(*row.group[1:], f"{row.seconds:11}", f"{row.hours:9.2f}", *_cost_cells(tally, row)) for row in rows]
        blocks += [Table(headers, lines), ""]
    printed: dict[str, Decimal] = defaultdict(Decimal)
    for row in rows:
        printed[row.currency] += to_the_cent(row.cost)
    for currency, amount in sorted(tally.costs.items()):
        if difference := to_the_cent(amount) - printed[currency]:
            blocks.append(Field("Rounding:", f"{difference:+} {currency}", _LABEL_WIDTH))
    cost = costs_text(tally.costs) or "nothing to pay"
    return Report(None, [*blocks, Field("Total:", f"{cost} for {tally.hours:.2f} GPU-hours", _LABEL_WIDTH)])


def _cost_of(row: Row) -> str:
    return str(to_the_cent(row.cost)) if row.currency else ""


def _cost_headers(tally: Tally) -> tuple[str, ...]:
    return (f"{'COST':>10}", "CURRENCY") if tally.with_cost else ()


def _cost_cells(tally: Tally, row: Row) -> tuple[Cell, ...]:
    return (f"{_cost_of(row) or '-':>10}", row.currency) if tally.with_cost else ()


def _csv(tally: Tally) -> Table:
    """The columns of --cost come last, so that the others keep their places."""
    start, end = map(stamp, tally.window)
    shown = None if tally.with_cost else len(tally.by) + 3
    rows: list[tuple[Cell, ...]] = [
        (*row.group, f"{row.hours:.6f}", start, end, row.seconds, _cost_of(row), row.currency) for row in tally.rows()
    ]
    return Table(
        (*tally.by, "gpu_hours", "from", "to", "gpu_seconds", "cost", "currency")[:shown], [row[:shown] for row in rows]
    )


def _data(tally: Tally) -> dict[str, Any]:
    items = []
    for row in tally.rows():
        item: dict[str, Any] = dict(zip(tally.by, row.group, strict=True), gpuHours=round(row.hours, 6))
        if tally.with_cost:
            item |= {"gpuSeconds": row.seconds, "cost": _cost_of(row) or None, "currency": row.currency or None}
        items.append(item)
    start, end = map(stamp, tally.window)
    costs = {"costs": costs_data(tally.costs)} if tally.with_cost else {}
    return {"from": start, "to": end, "gpuHours": round(tally.hours, 6), **costs, "items": items}
