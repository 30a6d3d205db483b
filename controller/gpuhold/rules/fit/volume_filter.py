"""The node filter that keeps a claim with the volumes of the pod or VM that uses it."""

from collections.abc import Iterator

from gpuhold.api.nodes import Node
from gpuhold.api.scheduling import any_term_admits
from gpuhold.rules.fit.demand import Demand
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.fit.volumes import Affinities
from gpuhold.rules.output.wording import Obstacle


def reaches_the_volumes(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    for claim in demand.arriving_on(node.name):
        if claim.volumes and not any(_passes(node, each) for each in claim.volumes):
            yield Obstacle(
                "cannot reach the volumes of the claim's pod or VM",
                f"give the pod or VM volumes that {node.name} can reach",
            )


def _passes(node: Node, affinities: Affinities) -> bool:
    return all(any_term_admits(terms, node.name, node.labels) for terms in affinities)
