"""What a demand asks of a node's name and labels. They seldom change, and most nodes can be ruled out by them alone."""

from msgspec import Struct

from gpuhold.api.nodes import Node
from gpuhold.api.scheduling import NodeTerm, any_term_admits
from gpuhold.rules.fit.demand import Demand, Selector


class LabelNeeds(Struct, frozen=True, cache_hash=True):
    """Only a shortcut: a node that it does not admit fails the node filters too, and they have the last word."""

    labels: Selector
    affinities: tuple[tuple[NodeTerm, ...], ...]

    def admits(self, node: Node) -> bool:
        for key, value in self.labels:
            if node.labels.get(key) != value:
                return False
        return all(any_term_admits(terms, node.name, node.labels) for terms in self.affinities)

    def label_keys(self) -> set[str]:
        rules = (rule for terms in self.affinities for term in terms for rule in term.match_expressions)
        return {key for key, _ in self.labels} | {rule.key for rule in rules}


def label_needs(demand: Demand) -> LabelNeeds | None:
    """None if any node will do. A claim that holds units may stay on a node that has lost its labels."""
    labels = [label for claim in demand.claims if not claim.node for label in claim.selector]
    affinities: tuple[tuple[NodeTerm, ...], ...] = ()
    if demand.pod:
        labels += demand.pod.selector
        affinities = tuple(filter(None, demand.pod.affinities))
    return LabelNeeds(tuple(sorted(set(labels))), affinities) if labels or affinities else None
