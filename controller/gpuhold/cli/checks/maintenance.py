"""The doctor's check of the nodes that are annotated for maintenance."""

from collections.abc import Iterator

from gpuhold.api.lifetimes import time_text
from gpuhold.api.names import MAINTENANCE_ANNOTATION
from gpuhold.cli.checks.findings import Finding, Level, Problem, findings_of
from gpuhold.cli.output import some
from gpuhold.rules.cache.view import View


def check_maintenance(view: View) -> list[Finding]:
    problems = list(_problems(view))
    if not (problems or view.maintenances):
        return []
    return findings_of("maintenance", problems, f"under maintenance: {some(view.maintenances)}")


def _problems(view: View) -> Iterator[Problem]:
    for name, node in sorted(view.nodes.items()):
        if not node.maintenance:
            continue
        fix = f"run 'kubectl gpu maintenance {name}' with --for to give it a new end, or with --end"
        if not node.maintenance.until:
            message = (
                f"{name}: {MAINTENANCE_ANNOTATION} is not a time like 2030-01-31T18:00:00Z, "
                "so its maintenance never ends"
            )
            yield Problem(Level.FAULT, message, fix, (name,))
        elif node.cordoned and not view.is_under_maintenance(name):
            message = f"{name} is still cordoned, though its maintenance ran out at {time_text(node.maintenance.until)}"
            yield Problem(Level.WARNING, message, fix, (name,))
