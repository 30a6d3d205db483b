"""What each node has to give. No other module reads a Node's capacity or a GPUNode's usable units."""

from collections.abc import Collection, Mapping

from gpuhold.api.hardware import Offer
from gpuhold.api.nodes import GPUNode, Node

_ABOUT_CARDS = ("usable", "offers", "resource_names", "cards", "stored_cards")


class Supply:
    def __init__(self, nodes: Mapping[str, Node], gpu_nodes: Mapping[str, GPUNode]) -> None:
        self._nodes = nodes
        self._gpu_nodes = gpu_nodes

    def resources(self, node: str) -> Collection[str]:
        """The resource names that kubelet lists, also those with no healthy device."""
        found = self._nodes.get(node)
        return found.allocatable if found else ()

    def served(self, node: str, resource: str) -> int:
        """What kubelet offers, less the cards that the host knows to be gone."""
        found = self._nodes.get(node)
        offered = found.allocatable.get(resource, 0) if found else 0
        report = self._gpu_nodes.get(node)
        return min(offered, report.usable.get(resource, offered)) if report else offered

    def node(self, name: str) -> Node | None:
        return self._nodes.get(name)

    def report(self, node: str) -> GPUNode | None:
        return self._gpu_nodes.get(node)

    def offers(self, node: str, resource: str) -> list[Offer]:
        """What the host says that one unit is. An old agent says nothing, and mixed cards give several answers."""
        report = self._gpu_nodes.get(node)
        return [each for each in report.offers if each.resource_name == resource] if report else []

    def outnumbers_cards(self, node: str, resource: str) -> bool:
        """Whether kubelet has more units than the host has whole cards, as after an unreported switch to MIG."""
        report = self._gpu_nodes.get(node)
        cards = report.cards.get(resource) if report else None
        is_whole = any(offer.unit == "card" for offer in self.offers(node, resource))
        return bool(cards and is_whole and self.served(node, resource) > len(cards.pci_addresses) * cards.per_card)

    def installed(self, node: str) -> Mapping[str, int]:
        """By resource name: the units that kubelet knows of, healthy or not."""
        found = self._nodes.get(node)
        return found.capacity if found else {}


def node_offers_same(old: Node, new: Node) -> bool:
    return old.allocatable == new.allocatable


def host_reports_same(old: GPUNode, new: GPUNode) -> bool:
    return all(getattr(old, name) == getattr(new, name) for name in _ABOUT_CARDS)
