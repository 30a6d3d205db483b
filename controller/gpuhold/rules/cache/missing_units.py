"""The units that a node should serve and does not, whether or not anybody holds them."""

from gpuhold.api.nodes import Node
from gpuhold.rules.cache.view import View


def working_units(view: View, node: Node, resource: str) -> int:
    return view.supply.served(node.name, resource) if node.ready else 0


def units_when_repaired(view: View, node: Node, resource: str) -> int:
    report = view.gpu_nodes.get(node.name)
    return max(
        view.supply.served(node.name, resource),
        view.supply.installed(node.name).get(resource, 0),
        report.expected.get(resource, 0) if report else 0,
        view.ledger.account(node.name, resource).held,
    )


def missing_units(view: View, node: Node, resource: str) -> int:
    """Those that are unhealthy, gone from the host, or on a node that is not Ready."""
    return units_when_repaired(view, node, resource) - working_units(view, node, resource)
