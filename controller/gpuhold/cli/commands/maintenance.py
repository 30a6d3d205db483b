"""kubectl gpu maintenance"""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from datetime import datetime

from msgspec.json import decode
from rich.text import Text

from gpuhold.api import kinds
from gpuhold.api.lifetimes import time_text
from gpuhold.api.maintenance import Maintenance
from gpuhold.api.meta import whole_seconds
from gpuhold.api.names import CORDONED_BEFORE_ANNOTATION, EXPECTED_ANNOTATION, MAINTENANCE_ANNOTATION
from gpuhold.api.nodes import Node
from gpuhold.cli import arguments, times
from gpuhold.cli.command import Command
from gpuhold.cli.draining import preview_report
from gpuhold.cli.output import Block, Report, some
from gpuhold.cli.session import EVERYTHING, FLEET, CommandError, Session
from gpuhold.cli.views.occupancy import find_nodes, gpu_names, occupancies
from gpuhold.kube.errors import ApiError
from gpuhold.rules.cache.future_room import is_back_for
from gpuhold.rules.cache.view import View

_DRY_RUN = "This is a dry run. Nothing was changed."


async def run(session: Session, options: Namespace) -> Report:
    """Shows what a drain would do, cordons the node, and keeps the holds that remain on it safe until the given time,
    even while it is down. It evicts nothing. Run it again to change the time, and with --end when the node is back."""
    return await (_end if options.end else _begin)(session, options)


async def _begin(session: Session, options: Namespace) -> Report:
    cache = await session.cache(EVERYTHING)
    (node,), now = find_nodes(cache.view, [options.node]), session.now()
    until = options.until.at(now) if options.until else whole_seconds(now) + options.duration
    if until <= now:
        raise CommandError(f"The end, {time_text(until)}, is in the past; it is {time_text(now)} now.")
    bookings = _bookings_in_the_way(cache.view, node.name, until)
    report = await preview_report(session, cache, [node.name])
    if not options.dry_run:
        found = await _annotations(session, node.name)
        is_new = MAINTENANCE_ANNOTATION not in found
        was_cordoned = node.cordoned and (is_new or CORDONED_BEFORE_ANNOTATION in found)
        annotations = {
            MAINTENANCE_ANNOTATION: time_text(until),
            CORDONED_BEFORE_ANNOTATION: "true" if was_cordoned else None,
            EXPECTED_ANNOTATION: None if is_new else found.get(EXPECTED_ANNOTATION),
        }
        await _patch(session, node.name, annotations, cordoned=True)

    report.data |= {"maintenanceUntil": {node.name: time_text(until)}, "bookings": bookings}
    report.data["changed"] = not options.dry_run
    if bookings:
        text = f"These bookings start before it is back, and need another node or are at risk: {some(bookings)}."
        report.blocks.append(Text(text, "yellow"))
    verb = "would be" if options.dry_run else "is"
    report.blocks.append(f"Node {node.name} {verb} cordoned, and {Maintenance(until).description}.")
    report.hints.append(
        _DRY_RUN
        if options.dry_run
        else f"Next: 'kubectl drain {node.name} --ignore-daemonsets', do the work, "
        f"and then 'kubectl gpu maintenance {node.name} --end'."
    )
    return report


def _bookings_in_the_way(view: View, node: str, until: datetime) -> list[str]:
    return sorted(each.reservation.key for each in view.calendar.on(node) if not is_back_for(Maintenance(until), each))


async def _end(session: Session, options: Namespace) -> Report:
    view = await session.view(FLEET)
    (node,) = find_nodes(view, [options.node])
    found = await _annotations(session, node.name)
    if MAINTENANCE_ANNOTATION not in found:
        hint = f"It is cordoned; 'kubectl uncordon {node.name}' ends that."
        data = {"name": node.name, "changed": False, "cordoned": node.cordoned, "troubles": []}
        return Report(data, [f"Node {node.name} is not under maintenance."], [hint] if node.cordoned else [])

    cordoned = node.cordoned and CORDONED_BEFORE_ANNOTATION in found
    if not options.dry_run:
        ours = (MAINTENANCE_ANNOTATION, CORDONED_BEFORE_ANNOTATION, EXPECTED_ANNOTATION)
        await _patch(session, node.name, dict.fromkeys(ours), cordoned=cordoned)
    state = "cordoned, as it was before" if cordoned else "uncordoned"
    verb = "would be" if options.dry_run else "is"
    blocks: list[Block] = [f"Node {node.name} {verb} out of maintenance, and {state}."]
    if troubles := _troubles(view, node):
        text = (
            f"But it {' and '.join(troubles)}. Holds that no longer fit there move or turn Lost after the grace "
            "period. To keep them, run this again with --for."
        )
        blocks.append(Text(text, "yellow"))
    data = {"name": node.name, "changed": not options.dry_run, "cordoned": cordoned, "troubles": troubles}
    return Report(data, blocks, [_DRY_RUN] if options.dry_run else [])


def _troubles(view: View, node: Node) -> list[str]:
    if not node.ready:
        return ["is not Ready"]
    found = occupancies(view, node, gpu_names(view))
    return [f"lacks {each.lost} of {resource}" for resource, each in found.items() if each.lost]


async def _annotations(session: Session, node: str) -> dict[str, str]:
    found = await session.named(kinds.NODE, node)
    return dict(decode(found[0])["metadata"].get("annotations", {})) if found else {}


async def _patch(session: Session, node: str, annotations: Mapping[str, str | None], *, cordoned: bool) -> None:
    """One write, so that the binder never sees the cordon without the maintenance, or the reverse."""
    patch = {"metadata": {"annotations": annotations}, "spec": {"unschedulable": cordoned or None}}
    try:
        await session.client.request("PATCH", kinds.NODE.path("", node), patch)
    except ApiError as error:
        raise CommandError(f"Node {node} was not changed: {error.message.rstrip('.')}.") from None


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("node", type=arguments.node_name, metavar="NODE")
    flag = parser.add_mutually_exclusive_group(required=True).add_argument
    flag("--for", dest="duration", type=times.duration, metavar="SPAN", help="from now: 90m, 2h, 1d")
    flag("--until", type=times.when, metavar="TIME", help="such as '2027-01-04 09:00 Europe/Berlin'")
    flag("--end", action="store_true", help="end it now, and undo its cordon")
    parser.add_argument("--dry-run", action="store_true", help="show what would happen, and change nothing")


COMMAND = Command(
    name="maintenance",
    summary="take a node out without losing its holds (administrators)",
    examples=("gpu-1 --for 2h", "gpu-1 --end"),
    run=run,
    add_arguments=_add_arguments,
)
