"""Whether one node meets a demand. To add a filter, write a function here and list it in NODE_FILTERS.

A filter yields an obstacle for each thing that is wrong. Searching and waking stop at the first; `explain` shows all.
"""

from collections import Counter
from collections.abc import Callable, Iterator

from gpuhold.api.nodes import Node
from gpuhold.api.scheduling import any_term_admits, matches, tolerates
from gpuhold.rules.cache.serving import missing_labels, unschedulable
from gpuhold.rules.fit.demand import Demand
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.fit.volume_filter import reaches_the_volumes
from gpuhold.rules.output.wording import Obstacle

NodeFilter = Callable[[Trial, Demand, Node], Iterator[Obstacle]]


def serves_the_classes(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    for claim in demand.arriving_on(node.name):
        gpu_class = trial.view.classes.get(claim.class_name)
        if not gpu_class:
            yield Obstacle(f"class {claim.class_name} is gone", f"publish class {claim.class_name} again")
        elif trial.free(claim.class_name, node.name) is None:
            yield from trial.view.serving.obstacles(node, gpu_class)


def has_the_claims_labels(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    for claim in demand.arriving_on(node.name):
        if claim.selector:
            yield from missing_labels(node, dict(claim.selector), "claim")


def suits_the_pod(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    if pod := demand.pod:
        yield from unschedulable(node)
        if not (
            matches(dict(pod.selector), node.labels)
            and all(any_term_admits(terms, node.name, node.labels) for terms in pod.affinities)
            and tolerates(pod.tolerations, node.taints)
        ):
            fix = f"relax the nodeSelector, affinity, tolerations or volumes of pod {pod.name}"
            yield Obstacle(f"does not suit pod {pod.name}", fix)


def was_not_rejected(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    if node.name in demand.rejected:
        yield Obstacle("lately refused by the scheduler", "ask for less CPU or memory")


def is_not_being_left(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    if node.name in demand.leaving:
        yield Obstacle("the claim has to leave it", f"repair or uncordon node {node.name}")


def is_where_the_claims_are_tied(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    if demand.tied_to is not None and node.name not in demand.tied_to:
        problem = "the claim cannot move here (onCordon: Stay, or a pod is pinned to its node)"
        yield Obstacle(problem, "stop what uses the claim, release it and order it again")


def has_room(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    view = trial.view
    for name, short in shortages(trial, demand, node.name).items():
        resource = view.classes[name].resource
        needed = sum(claim.units for claim in demand.claims if claim.class_name == name)
        if (served := view.supply.served(node.name, resource)) < needed:
            yield Obstacle(f"has only {served} of {name} in all", f"add a node with {needed} of {name}")
        else:
            account = view.ledger.account(node.name, resource)
            taken = f"{account.held} held" + (f", {account.raw} raw" if account.raw else "")
            yield Obstacle(f"{short} short of {name} ({taken})", f"free {short} more of {name} on {node.name}")


def has_the_pods_held_units(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    """A hold outlasts its units by the grace period, but a pod cannot start without them."""
    view, pod = trial.view, demand.pod
    if not pod or demand.rechecks_holds:  # Then has_room has already said how many are missing.
        return
    needed: Counter[str] = Counter()
    for hold in pod.holds:
        if hold.node == node.name and trial.room(node.name, hold.resource) < 0:
            needed[hold.resource] += hold.units
    for resource, units in needed.items():
        others = (each for each in view.claims_on(node.name) if each.holds and each.consumer_uid != pod.consumer_uid)
        in_use = sum(each.count for each in others if each.resource == resource and view.is_pinned(each))
        if units > view.supply.served(node.name, resource) - view.ledger.account(node.name, resource).raw - in_use:
            yield Obstacle(f"lacks held units of {resource}", f"repair node {node.name}")


NODE_FILTERS: tuple[NodeFilter, ...] = (
    serves_the_classes,
    has_the_claims_labels,
    suits_the_pod,
    reaches_the_volumes,
    was_not_rejected,
    is_not_being_left,
    is_where_the_claims_are_tied,
    has_room,
    has_the_pods_held_units,
)


def obstacles(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    for node_filter in NODE_FILTERS:
        yield from node_filter(trial, demand, node)


def fits(trial: Trial, demand: Demand, name: str) -> bool:
    node = trial.view.nodes.get(name)
    return node is not None and not any(obstacles(trial, demand, node))


def shortages(trial: Trial, demand: Demand, node: str) -> dict[str, int]:
    """By class, in name order: how many more units the node would need."""
    short = {}
    for name in sorted({claim.class_name for claim in demand.arriving_on(node)}):
        if gpu_class := trial.view.classes.get(name):
            arriving = sum(claim.units for claim in demand.claims if claim.class_name == name and claim.node != node)
            room, free = trial.room(node, gpu_class.resource), trial.free(name, node)
            # Room can be negative, and free units also leave out holds under the class's former resource name.
            if (missing := arriving - (room if free is None else min(room, free))) > 0:
                short[name] = missing
    return short
