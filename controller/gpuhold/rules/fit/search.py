"""Choosing among the nodes that pass the filters."""

from collections import defaultdict
from collections.abc import Iterator

from gpuhold.rules.fit.booking_filter import without_booked_nodes
from gpuhold.rules.fit.demand import Demand
from gpuhold.rules.fit.label_needs import label_needs
from gpuhold.rules.fit.node_filters import fits
from gpuhold.rules.fit.trial import Trial


def find_node(trial: Trial, demand: Demand) -> str | None:
    return next(nodes_that_fit(trial, demand), None)


def nodes_that_fit(trial: Trial, demand: Demand) -> Iterator[str]:
    """First where most of the units already are; then the fullest, or under Spread the emptiest; then by name."""
    # In a set of several classes, the first by name decides between Pack and Spread.
    class_name = min(claim.class_name for claim in demand.claims)
    gpu_class = trial.view.classes.get(class_name)
    spread = gpu_class is not None and gpu_class.spec.placement == "Spread"
    present: defaultdict[str, int] = defaultdict(int)
    for claim in demand.claims:
        if claim.node:
            present[claim.node] += claim.units

    def rank(node: str) -> tuple[int, int, str]:
        free = trial.free(class_name, node) or 0
        return -present[node], -free if spread else free, node

    for node in sorted(present if demand.tied_to is None else demand.tied_to, key=rank):
        if fits(trial, demand, node):
            yield node
    if demand.tied_to is not None:
        return
    needed = sum(claim.units for claim in demand.claims if claim.class_name == class_name)
    candidates = trial.nodes_with(class_name, needed, emptiest_first=spread)
    candidates = without_booked_nodes(trial.view, demand, class_name, candidates)
    if needs := label_needs(demand):
        nodes = trial.view.nodes
        candidates = (name for name in candidates if needs.admits(nodes[name]))
    yield from (node for node in candidates if fits(trial, demand, node))
