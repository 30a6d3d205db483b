"""kubectl gpu nodes"""

from argparse import ArgumentParser, Namespace
from typing import Any

from msgspec.json import decode
from rich.text import Text

from gpuhold.api import kinds
from gpuhold.api.nodes import Node
from gpuhold.cli import arguments
from gpuhold.cli.command import Command
from gpuhold.cli.output import Block, Cell, Field, Report, Table, draws_blocks
from gpuhold.cli.session import FLEET, Session
from gpuhold.cli.views import claims
from gpuhold.cli.views.cards import Health, HostStatus, card_health, decode_host_report
from gpuhold.cli.views.earmarks import awaited_units, earmark_summary
from gpuhold.cli.views.occupancy import Occupancy, find_nodes, gpu_names, maintenance_end, occupancies
from gpuhold.cli.views.reservations import holdings_of, user_names
from gpuhold.rules.cache.missing_units import working_units
from gpuhold.rules.cache.view import View

# In the order of Occupancy's fields. Shapes differ too, for those who see no colour.
_BLOCKS, _LETTERS = "█▒▞·✕", "#=r.x"
_STYLES = ("green", "cyan", "magenta", "dim", "red")
_MEANINGS = ("running", "held and idle", "raw (no claim)", "free", "lost")
_LONGEST_BAR = 16
# By key in the JSON. Each group is shown only where it says something.
_FURTHER_COLUMNS = (
    {"reserved": "RESERVED", "onDemand": "ON-DEMAND"},
    {"spot": "SPOT"},
    {"earmarked": "EARMARKED", "awaited": "AWAITED"},
)
_HEALTH_STYLES = {Health.HEALTHY: "", Health.NOT_OFFERED: "yellow"}


async def run(session: Session, options: Namespace) -> Report:
    """Shows how each node's GPUs are used. With a name, also that node's cards, their users and its claims and
    reservations. RESERVED and ON-DEMAND are parts of RUNNING and IDLE. SPOT units run on IDLE or FREE ones.
    EARMARKED is the part of FREE that is kept for a waiting order, and AWAITED what that order still lacks there.
    These columns are shown where there are any."""
    view = await session.view_in("", FLEET, if_possible=[kinds.RESERVATION])
    nodes = find_nodes(view, [options.node] if options.node else sorted(view.nodes))
    gpus = gpu_names(view)
    items = [_summary(view, node, gpus) for node in nodes]
    items = [item for item in items if options.node or item["resources"] or item["name"] in view.gpu_nodes]
    headers = ("NODE", "STATUS", "CLASS", "OCCUPANCY", *(name.upper() for name in Occupancy._fields))
    resources = [each for item in items for each in item["resources"]]
    shown = (group for group in _FURTHER_COLUMNS if any(each[key] for each in resources for key in group))
    further = {key: header for group in shown for key, header in group.items()}
    rows = [row for item in items for row in _rows(item, list(further))]
    blocks: list[Block] = [Table((*headers, *further.values()), rows)]
    if not items:
        return Report({"items": []}, [], ["No node has GPUs. The playbook gpuhold.k8s.onboard reports them."])
    if options.node:
        blocks += await _details(session, view, items[0])
    parts = zip(_shapes(), _STYLES, _MEANINGS, strict=True)
    legend = Text("   ").join(Text.assemble((shape, style), f" {meaning}") for shape, style, meaning in parts)
    return Report(items[0] if options.node else {"items": items}, blocks, [legend])


def bar(occupancy: Occupancy, units: int) -> Text:
    """One cell for each of the node's units, or to scale when there are many. No part that is drawn vanishes."""
    # A lost unit, or one under a raw pod, can also be held. It is drawn as what has become of it.
    parts, overlap = occupancy._asdict(), max(sum(occupancy) - units, 0)
    for name in ("idle", "running", "raw"):
        drawn = max(parts[name] - overlap, 0)
        parts[name], overlap = drawn, overlap - (parts[name] - drawn)
    cells = list(parts.values())
    if (total := sum(cells)) > _LONGEST_BAR:
        cells = [max(round(each * _LONGEST_BAR / total), 1) if each else 0 for each in cells]
        cells[cells.index(max(cells))] += _LONGEST_BAR - sum(cells)
    return Text.assemble(*((shape * n, style) for shape, n, style in zip(_shapes(), cells, _STYLES, strict=True)))


def _shapes() -> str:
    return _BLOCKS if draws_blocks() else _LETTERS


def _summary(view: View, node: Node, gpus: set[str]) -> dict[str, Any]:
    resources = []
    for resource, occupancy in occupancies(view, node, gpus).items():
        classes = sorted(each.name for each in view.serving.selecting(node, resource))
        units = working_units(view, node, resource) + occupancy.lost or sum(occupancy)
        held = [each for each in view.claims_on(node.name) if each.holds and each.resource == resource]
        kinds_of_holds = {
            "reserved": sum(each.count for each in held if each.reservation),
            "onDemand": sum(each.count for each in held if each.origin),
            "spot": view.ledger.account(node.name, resource).spot,
            "earmarked": sum(view.earmarked_units(node.name, name) for name in classes),
            "awaited": sum(awaited_units(view, node.name, name) for name in classes),
        }
        resources.append(
            {"resourceName": resource, "classes": classes, "units": units, **occupancy._asdict(), **kinds_of_holds}
        )
    serving = view.serving.by_node.get(node.name, {})
    conflict = node.name in view.serving.conflicts
    refused = any(name not in serving for each in resources for name in each["classes"])
    states = {
        "NotReady": not node.ready,
        "Cordoned": node.cordoned,
        "Maintenance": view.is_under_maintenance(node.name),
        "Conflict": conflict,
        "Renaming": any(view.renamed_units(node.name, each["resourceName"]) for each in resources),
        "Tainted": refused and node.schedulable and not conflict and not view.is_under_maintenance(node.name),
    }
    status = ",".join(state for state, applies in states.items() if applies) or "Ready"
    until = maintenance_end(view, node.name)
    return {"name": node.name, "status": status, "resources": resources, "maintenanceUntil": until}


def _rows(item: dict[str, Any], further: list[str]) -> list[tuple[Cell, ...]]:
    node = (item["name"], Text(item["status"], "" if item["status"] == "Ready" else "yellow"))
    rows: list[tuple[Cell, ...]] = []
    for each in item["resources"]:
        occupancy = Occupancy(*(each[name] for name in Occupancy._fields))
        offer = ",".join(each["classes"]) or Text(f"({each['resourceName']})", "dim")
        rows.append((*node, offer, bar(occupancy, each["units"]), *occupancy, *(each[key] for key in further)))
    return rows or [(*node, None, None, *Occupancy(), *(0 for _ in further))]


async def _details(session: Session, view: View, item: dict[str, Any]) -> list[Block]:
    """Also adds them to the item."""
    reports = await session.named(kinds.GPU_NODE, item["name"])
    status = decode(reports[0]).get("status", {}) if reports else {}
    host = decode_host_report(reports[0]).status if reports else HostStatus()
    lost = {each["resourceName"]: each["lost"] for each in item["resources"] if each["lost"]}
    # Nothing is known of the cards of a node that is not Ready.
    health = card_health(host, lost) if view.nodes[item["name"]].ready else {}
    held = sorted([*view.claims_on(item["name"]), *view.spot_claims_on(item["name"])], key=lambda claim: claim.key)
    faults = [each.get("message", each["type"]) for each in status.get("conditions", ()) if each["status"] == "True"]
    faults += (
        f"it has lost {each['lost']} of its {each['units']} units of {each['resourceName']}"
        for each in item["resources"]
        if each["lost"]
    )
    for each in host.degraded:
        faults.append(f"{each.resource_name} is offered with devices that are gone: {', '.join(each.missing)}")
    if not reports:
        faults.append("it has no GPUNode, so its cards are unknown; run the playbook gpuhold.k8s.onboard")
    item |= {"devices": status.get("devices", []), "claims": [claims.summary(each) for each in held], "faults": faults}
    keys = sorted({claim.reservation for claim in held if claim.reservation})
    holdings = [(key, each) for key in keys for each in holdings_of(view, key) if each.node == item["name"]]
    item |= {"health": health, "reservations": [{"name": key, **each.summary()} for key, each in holdings]}
    earmarks = (each for name in sorted(view.classes) for each in view.earmarks_on(item["name"], name))
    item["earmarks"] = [earmark_summary(view, each, item["name"]) for each in earmarks]

    blocks: list[Block] = []
    listed = {each["pciAddress"] for each in item["devices"]}
    if devices := [*item["devices"], *({"pciAddress": name} for name in health if name not in listed)]:
        headers = ("ADDRESS", "MODEL", "FUNCTION", "DRIVER", "UNITS", "HEALTH", "USED-BY")
        blocks += ["", Table(headers, [_device_row(each, health.get(each["pciAddress"])) for each in devices])]
    if held:
        blocks += ["", claims.claims_table(held, session.now(), with_namespace=True)]
    if holdings:
        rows = [(key, each.held, each.used, user_names(each.users)) for key, each in holdings]
        blocks += ["", Table(("RESERVATION", "HELD", "USED", "USED-BY"), rows)]
    if maintenance := view.maintenances.get(item["name"]):
        blocks += ["", Field("Note:", f"it is {maintenance.description}; it takes no new holds, and loses none")]
    if item["earmarks"]:
        kept = [(each["order"], each["purpose"], each["units"], each["free"]) for each in item["earmarks"]]
        blocks += ["", Table(("EARMARKED-FOR", "STATE", "NEEDS", "FREE"), kept)]
    if faults:
        blocks += ["", *(Field(Text("Fault:", "red"), fault) for fault in faults)]
    return blocks


def _device_row(device: dict[str, Any], health: Health | None) -> tuple[Cell, ...]:
    user = device.get("usedBy")
    return (
        device["pciAddress"],
        device.get("profile") or device.get("model"),
        device.get("function"),
        device.get("driver"),
        device.get("allocatable", 0),
        Text(health.value, _HEALTH_STYLES.get(health, "red")) if health else None,
        user and f"{user.get('namespace')}/{user.get('pod')}",
    )


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("node", type=arguments.node_name, nargs="?", metavar="NAME")


COMMAND = Command(
    name="nodes",
    summary="how full each node is; one node's cards (administrators)",
    examples=("", "gpu-1"),
    run=run,
    add_arguments=_add_arguments,
)
