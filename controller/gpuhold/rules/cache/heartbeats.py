"""Which node agents should be heard from, and by when."""

from datetime import datetime

from gpuhold.api import names
from gpuhold.api.nodes import Node
from gpuhold.rules.cache.view import View


def heartbeat_due(view: View, node: Node) -> datetime | None:
    """None where silence is no news: the node is down or under maintenance, or has no agent that sends heartbeats."""
    report = view.gpu_nodes.get(node.name)
    if not (report and node.ready) or view.is_under_maintenance(node.name):
        return None
    return None if node.labels.get(names.AGENT_LABEL) == "none" else report.heartbeat_due
