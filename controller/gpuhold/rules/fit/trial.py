"""Tentative placements on top of the ledger, so that each one is checked with the earlier ones counted."""

from collections.abc import Iterator
from heapq import merge

from gpuhold.api.claims import Claim
from gpuhold.rules.cache.ledger import Scope, Use, add, uses_of
from gpuhold.rules.cache.view import View


class Trial:
    """Changes nothing in the cache. A new one answers as the cache does."""

    __slots__ = ("_held", "_ordered", "_taken", "_used", "view")

    def __init__(self, view: View) -> None:
        self.view = view
        self._ordered: set[str] = set()
        self._used: dict[tuple[Scope, Use], int] = {}
        # By node and resource name, and by class and node.
        self._held: dict[tuple[str, str], int] = {}
        self._taken: dict[str, dict[str, int]] = {}

    def order(self, claim: Claim) -> None:
        """Count the claim against its budgets, unless they count it already."""
        if claim.is_order and claim.key not in self._ordered:
            self._ordered.add(claim.key)
            for scope in self.view.ledger.scopes(claim.namespace):
                for use in uses_of(claim):
                    add(self._used, (scope, use), claim.count)

    def place(self, claim: Claim, node: str) -> None:
        """Hold the claim's units on the node, under its class's resource name.

        As in the ledger, a claim that moves counts on both nodes, because the write that frees units can fail.
        """
        self.order(claim)
        resource = self.view.classes[claim.class_name].resource
        add(self._held, (node, resource), claim.count)
        add(self._taken.setdefault(claim.class_name, {}), node, claim.count)

    def tentative_use(self, scope: Scope, use: Use) -> int:
        return self._used.get((scope, use), 0)

    def room(self, node: str, resource: str) -> int:
        return self.view.room(node, resource) - self._held.get((node, resource), 0)

    def free(self, class_name: str, node: str) -> int | None:
        """None on a node that takes no new holds of the class."""
        free = self.view.free_units(class_name).by_node.get(node)
        taken = self._taken.get(class_name)
        return max(free - taken.get(node, 0), 0) if free and taken else free

    def nodes_with(self, class_name: str, units: int, *, emptiest_first: bool) -> Iterator[str]:
        """In the order of `FreeUnits.nodes_with`."""
        nodes = self.view.free_units(class_name).nodes_with(units, emptiest_first=emptiest_first)
        taken = self._taken.get(class_name)
        if not taken:
            return nodes

        def position(node: str) -> tuple[int, str]:
            free = self.free(class_name, node) or 0
            return -free if emptiest_first else free, node

        changed = sorted((node for node in taken if (self.free(class_name, node) or 0) >= units), key=position)
        return merge((node for node in nodes if node not in taken), changed, key=position)
