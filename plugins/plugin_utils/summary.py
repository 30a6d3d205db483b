"""The lines with which a playbook ends. No I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from textwrap import wrap

from ..module_utils.catalog_classes import resource_of
from ..module_utils.gpuhold_host.api_client import Json

# With Ansible's own lines around them, these fit a terminal of 80 by 24 for a few hosts.
WIDTH = 60
WARNING_LINES = 4


@dataclass
class Standing:
    """How the cluster stands, or after a check how it would."""

    playbook: str
    checked: bool = False
    installed: bool = True
    # Each GPUNode's status, by name.
    reports: dict[str, Json] = field(default_factory=dict)
    classes: list[Json] = field(default_factory=list)
    failed_hosts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def summary(standing: Standing) -> list[str]:
    cards = Counter(
        device.get("model", "unknown")
        for report in standing.reports.values()
        for device in report.get("devices") or ()
        if device.get("function") != "vf"
    )
    models = [f"{count} {model}" for model, count in cards.most_common()]
    rows = {
        "Nodes": [_counted(len(standing.reports), sorted(standing.reports), "none has reported GPUs")],
        "Cards": [_counted(cards.total(), models, "none")],
        "Classes": _classes(standing),
        "Warnings": _warning_lines([*_troubles(standing), *standing.warnings]),
        "Next": [_next_command(standing)],
    }
    return [
        f"{'' if number else label + ':':<10}{line}"
        for label, lines in rows.items()
        for number, line in enumerate(lines)
    ]


def still_on_sale(nodes: Iterable[Json], classes: Iterable[Json]) -> list[str]:
    """A warning if Nodes that were offboarded can get new holds: a class sells what kubelet offers, agent or not."""
    resources = set(map(resource_of, classes))
    names = sorted(
        node["metadata"]["name"]
        for node in nodes
        if not node["spec"].get("unschedulable")
        and any(node["status"].get("allocatable", {}).get(resource, "0") != "0" for resource in resources)
    )
    if not names:
        return []
    return [
        f"Orders can still be held on {', '.join(names)}, where a lost card would now go unnoticed. "
        f"To retire a Node, cordon it: kubectl cordon {' '.join(names)}"
    ]


def _counted(count: int, names: list[str], if_none: str) -> str:
    for shown in range(min(len(names), WIDTH), 0, -1):
        rest = f" and {len(names) - shown} more" if shown < len(names) else ""
        if len(line := f"{count} ({', '.join(names[:shown])}{rest})") <= WIDTH:
            return line
    return str(count or if_none)


def _classes(standing: Standing) -> list[str]:
    names = sorted({item["metadata"]["name"] for item in standing.classes})
    if standing.checked and not names and not standing.reports:
        return wrap(
            "cannot be shown yet: they are proposed from the agents' reports, and a check starts no agent", WIDTH
        )
    return [_counted(len(names), names, "none")]


def _troubles(standing: Standing) -> Iterator[str]:
    if standing.failed_hosts:
        yield f"Failed hosts: {', '.join(standing.failed_hosts)}."
    if degraded := sorted(name for name, report in standing.reports.items() if report.get("degraded")):
        yield f"Cards are missing on {', '.join(degraded)}."
    if standing.checked and not standing.installed:
        yield "A first install has no diff; gpuhold.k8s.render shows it."


def _warning_lines(warnings: list[str]) -> list[str]:
    """Ansible has shown the warnings of tasks in full, so with several each gets one line."""
    warnings = list(dict.fromkeys(warnings))
    shown = warnings if len(warnings) <= WARNING_LINES else warnings[: WARNING_LINES - 1]
    room = 1 if len(warnings) > 2 else WARNING_LINES // max(len(warnings), 1)
    lines = [line for each in shown for line in wrap(each, WIDTH, max_lines=room, placeholder=" ...")]
    if len(shown) < len(warnings):
        lines.append(f"and {len(warnings) - len(shown)} more above")
    return lines or ["none"]


def _next_command(standing: Standing) -> str:
    if standing.failed_hosts:
        return "cure what failed above, and run this again"
    if standing.checked:
        return "run this again without --check"
    if standing.playbook == "install" and not standing.reports:
        return "ansible-playbook -i INVENTORY gpuhold.k8s.onboard"
    if standing.playbook in ("install", "onboard") and standing.reports and not standing.classes:
        return "ansible-playbook -i INVENTORY gpuhold.k8s.catalog"
    if standing.playbook == "maintenance" and not standing.warnings:
        return "kubectl gpu nodes"
    if standing.playbook == "offboard":
        return "take the hosts out of the inventory"
    return "kubectl gpu classes" if standing.classes and not standing.warnings else "kubectl gpu doctor"
