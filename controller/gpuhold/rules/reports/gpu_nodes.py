"""The binder's part of a GPUNode's status."""

from collections.abc import Iterator

from gpuhold.api import names
from gpuhold.rules.cache.view import View
from gpuhold.rules.output.conditions import fault_conditions
from gpuhold.rules.output.writes import Write, replacing, report_status
from gpuhold.rules.reports.context import ReportContext


def report_gpu_node(context: ReportContext, name: str) -> Iterator[Write]:
    view = context.view
    if report := view.gpu_nodes.get(name):
        expected = dict(view.expected_units.get(name, {}))
        faults = {names.LOST_CAPACITY: _loss(view, name), names.NAME_CONFLICT: _conflict(view, name)}
        conditions = fault_conditions(report.conditions, faults, context.now)
        cards = view.cards_to_store(name)
        if (conditions, expected, set(cards)) != (
            report.conditions,
            report.expected,
            set(report.stored_cards.values()),
        ):
            patched = replacing(report.expected, expected) if expected else None
            yield report_status(
                report, {"conditions": conditions, "expected": patched, "cardsByResource": cards or None}
            )


def _loss(view: View, name: str) -> str:
    node, expected = view.nodes.get(name), view.expected_units.get(name)
    if not (node and expected):
        return ""
    losses = " and ".join(_what_is_lost(view, name, *each) for each in sorted(expected.items()))
    problem = f"the node {losses}" if node.ready else "the node is not Ready"
    return f"{problem}; repair it, or delete this GPUNode to accept the loss"


def _what_is_lost(view: View, node: str, resource: str, expected: int) -> str:
    if (served := view.supply.served(node, resource)) < expected:
        return f"serves {served} of {resource} where {expected} were in use or held"
    return f"no longer has the labels or hardware of a class of {resource}"


def _conflict(view: View, name: str) -> str:
    rivals = "; ".join(sorted(" and ".join(group) for group in view.serving.conflicts.get(name, ())))
    return f"classes {rivals} select this node with one resource name; narrow a nodeSelector" if rivals else ""
