"""kubectl gpu queue"""

from argparse import ArgumentParser, Namespace
from datetime import datetime
from typing import Any

from rich.text import Text

from gpuhold.api import kinds
from gpuhold.cli import arguments
from gpuhold.cli.command import Command
from gpuhold.cli.output import Cell, Report, Table, plural, some
from gpuhold.cli.session import FLEET, CommandError, ForbiddenError, Order, Session
from gpuhold.cli.views.claims import age
from gpuhold.cli.views.earmarks import earmarks_of, order_name
from gpuhold.rules.cache.queues import place_in_line
from gpuhold.rules.cache.view import View

_HEADERS = ("CLASS", "PLACE", "ORDER", "UNITS", "PRIORITY", "WAITED", "STATE", "EARMARKED")


async def run(session: Session, options: Namespace) -> Report:
    """Lists the claims and reservations that wait for units, in the order in which they are served: those that have
    lost their units, then by their budgets' priority, then by age. One that does not fit holds up no other, unless
    units are earmarked for it. With -n, only that namespace's orders are listed, with their places in the whole
    line."""
    try:
        await session.probe(kinds.NODE)
    except ForbiddenError:
        raise CommandError(
            "Only administrators may see the whole line. 'kubectl gpu explain NAME' shows the place of your own order."
        ) from None
    view = await session.view([*FLEET, kinds.RESERVATION, kinds.NAMESPACE, kinds.BUDGET])
    if options.class_name and options.class_name not in view.classes:
        catalog = some(view.classes) or "nothing"
        raise CommandError(f"There is no class {options.class_name}. The catalog has: {catalog}.")
    return list_line(view, options.class_name, session.namespace if options.namespace else "", session.now())


def list_line(view: View, class_name: str | None, namespace: str, now: datetime) -> Report:
    items = [item for name in sorted(view.classes) if class_name in (None, name) for item in _items(view, name)]
    items = [item for item in items if namespace in ("", item["namespace"])]
    orders: list[Order] = [*view.claims.values(), *view.reservations.values()]
    outside = sum(
        order.waiting is not None and order.ref not in view.lines
        for order in orders
        if class_name in (None, order.class_name) and namespace in ("", order.namespace)
    )
    hints: list[str | Text] = [] if items else ["No order waits for units."]
    if outside:
        hints.append(
            f"Not in line: {plural(outside, 'order')} waiting for something else, such as a budget. "
            "'kubectl gpu claims -A' and 'kubectl gpu reservations -A' have the reasons."
        )
    return Report({"items": items}, [Table(_HEADERS, [_row(item, now) for item in items])], hints)


def _items(view: View, class_name: str) -> list[dict[str, Any]]:
    items = []
    for number, rank in enumerate(view.lines.of(class_name), start=1):
        order, place = view.get(rank.ref), place_in_line(view, rank)
        items.append(
            {
                "className": class_name,
                "place": number,
                "order": order_name(rank.ref),
                "kind": order.kind.name,
                "namespace": order.namespace,
                "name": order.name,
                "units": place.units,
                "priority": place.priority,
                "since": place.since,
                "lost": place.lost,
                "earmarks": earmarks_of(view, rank.ref),
            }
        )
    return items


def _row(item: dict[str, Any], now: datetime) -> tuple[Cell, ...]:
    earmarks = item["earmarks"]
    state = Text("Lost", "red") if item["lost"] else earmarks[0]["purpose"] if earmarks else "Waiting"
    kept = some(f"{each['nodeName']}:{each['free']}/{each['units']}" for each in earmarks)
    order = (item[key] for key in ("className", "place", "order", "units", "priority"))
    return *order, age(now - item["since"]), state, kept


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--class", dest="class_name", type=arguments.name, metavar="CLASS", help="default: every class")


COMMAND = Command(
    name="queue",
    summary="who waits for GPUs, in their order (administrators)",
    examples=("", "--class h100 -o json"),
    run=run,
    add_arguments=_add_arguments,
)
