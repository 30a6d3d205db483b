"""The demo's views of GPUNodes, GPUClasses and GPUClaims."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from lab.api import Objects
from lab.objects import condition, resource_name

PHASE_STYLES = {"Bound": "green", "Attached": "green", "Pending": "yellow", "Lost": "red"}


def inventory(gpu_nodes: Objects) -> Group:
    rows = []
    for node in gpu_nodes:
        by_model = defaultdict(list)
        for device in node["status"]["devices"]:
            by_model[device["model"]].append(device)
        for model, devices in by_model.items():
            cards = sum(device["function"] != "vf" for device in devices)
            offered = [device for device in devices if device["allocatable"]]
            rows.append(
                (
                    node["metadata"]["name"],
                    f"{cards} x {model}",
                    _distinct(device["resourceName"] for device in offered),
                    sum(device["allocatable"] for device in offered),
                    _distinct(
                        "{namespace}/{pod}".format(**device["usedBy"]) for device in devices if "usedBy" in device
                    ),
                )
            )
    return _section(
        "Inventory", "GPUNodes: what Ansible found", ("Node", "Cards", "Offered as", "Units", "Used by"), rows
    )


def catalog(classes: Objects) -> Group:
    rows = [
        (
            each["metadata"]["name"],
            each["spec"]["mode"],
            resource_name(each),
            each["status"]["free"],
            each["status"]["maxFreePerNode"],
        )
        for each in classes
    ]
    return _section(
        "Catalog", "GPUClasses: what tenants can order", ("Class", "Mode", "Resource", "Free", "On one node"), rows
    )


def claims(orders: Objects) -> Group:
    rows, reasons = [], []
    for claim in sorted(orders, key=lambda each: each["status"]["phase"]):
        name, spec, status = "{namespace}/{name}".format(**claim["metadata"]), claim["spec"], claim["status"]
        phase = Text(status["phase"], PHASE_STYLES[status["phase"]])
        rows.append((name, spec["className"], spec["count"], phase, status.get("nodeName", "")))
        if waiting := condition(claim, "Waiting"):
            reasons.append(Text.assemble("\n", (f"{name} waits ({waiting['reason']}): ", "yellow"), waiting["message"]))
    headers = ("Claim", "Class", "Count", "Phase", "Node")
    return Group(_section("Claims", "GPUClaims: held whether or not anything runs", headers, rows), *reasons)


def _distinct(values: Iterable[str]) -> str:
    return ", ".join(sorted(set(values)))


def _section(title: str, explanation: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Group:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(str(cell)) for cell in row))
    return Group(Text.assemble("\n", (title, "bold cyan"), (f"  {explanation}", "dim")), table)
