"""A Node's shares, and the annotations that keep autoscalers from removing it. One patch has all its changes."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from gpuhold.api.nodes import Node
from gpuhold.api.shares import parse_share
from gpuhold.rules.cache.node_marks import annotation_changes, wanted_shares
from gpuhold.rules.cache.view import View
from gpuhold.rules.output.writes import Write, patch
from gpuhold.rules.reports.context import ReportContext

# A burst of orders fills a node within this time, and then costs one write to it.
_GATHERING = timedelta(milliseconds=250)


def report_node_marks(context: ReportContext, name: str) -> Iterator[Write | datetime]:
    view, config, now = context
    node = view.nodes.get(name)
    if not node or not config.publish_shares:
        return
    wanted = wanted_shares(view, config, name)
    changes: dict[str, str | None] = {}
    for share in wanted | node.shares | node.shares_in_capacity:
        units = wanted.get(share)
        if node.shares.get(share) == units == node.shares_in_capacity.get(share):
            continue
        if not (units and _may_get_pods(view, share)):
            changes[share] = str(units) if units else None
        # The scheduler and kubelet may each see the old value or the new, and kubelet fails a pod that is placed by
        # the higher. So a share that may get pods is withdrawn first, until both must have seen that.
        elif share in node.shares or share in node.shares_in_capacity:
            changes[share] = None
        elif (withdrawn := view.share_history.other_values_forgotten(name, share, units)) > now:
            yield withdrawn
        else:
            changes[share] = str(units)
    annotations = annotation_changes(view, config, node)
    if not (changes or annotations):
        return
    due = view.marks_due_since.get(name, now) + _GATHERING
    if due > now and not any(_is_urgent(view, share) for share in changes):
        yield due
    else:
        yield _patch(node, changes, annotations)


def _may_get_pods(view: View, share: str) -> bool:
    """A reservation's pods have no gate, so one can come at any moment."""
    return bool(parse_share(share).reservation or view.carriers.waiting_for(share))


def _is_urgent(view: View, name: str) -> bool:
    share = parse_share(name)
    return bool(share.reservation or view.carriers.waiting_for(name) or view.set_aside.for_pods(share.class_name))


def _patch(node: Node, shares: dict[str, str | None], annotations: dict[str, str | None]) -> Write:
    fields = {"metadata": {"annotations": annotations}, "status": {"capacity": shares, "allocatable": shares}}
    return patch(node, fields, "published shares", subresource="status", is_report=True)
