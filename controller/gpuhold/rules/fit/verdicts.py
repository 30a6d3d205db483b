"""What the node filters say of each node, for `kubectl gpu explain`."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from gpuhold.api.catalog import GPUClass
from gpuhold.api.claims import Claim
from gpuhold.api.names import Reason
from gpuhold.api.nodes import Node
from gpuhold.api.scheduling import matches
from gpuhold.rules.cache.missing_units import units_when_repaired
from gpuhold.rules.cache.sets import find_set
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.demand import Demand, demand_of, pod_demand, rejected_nodes
from gpuhold.rules.fit.node_filters import has_room, has_the_claims_labels, obstacles, shortages
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.output.wording import Obstacle


class Verdict(NamedTuple):
    node: str
    # Units of the claim's class, whether or not the node takes new holds.
    free: int
    obstacles: list[Obstacle]
    # Whether curing the obstacles can work: the node is one of the class's, and large enough.
    is_candidate: bool
    # Whether nothing is in the way but the number of units.
    lacks_only_units: bool
    # Whether it takes the claim by itself once others have left.
    is_only_busy: bool


def verdicts(view: View, claim: Claim, now: datetime) -> list[Verdict]:
    """For each node that has the class's resource. Those that are nearest to taking the claim's set come first."""
    gpu_class = view.classes.get(claim.class_name)
    if not gpu_class:
        return []
    trial, demand = Trial(view), _demand_of_set(view, claim, now)

    def distance(verdict: Verdict) -> tuple[bool, bool, int, int, str]:
        node = view.nodes[verdict.node]
        out_of_reach = demand.tied_to is not None and verdict.node not in demand.tied_to
        unwanted = not _is_of_class(view, node, gpu_class) or any(has_the_claims_labels(trial, demand, node))
        short = sum(shortages(trial, demand, verdict.node).values())
        return out_of_reach, unwanted, len(verdict.obstacles), short, verdict.node

    with_resource = (node for name, node in view.nodes.items() if gpu_class.resource in view.supply.resources(name))
    return sorted((_verdict(trial, demand, node, gpu_class) for node in with_resource), key=distance)


def units_by_class(view: View, claim: Claim) -> Counter[str]:
    """What the claim's set needs on one node."""
    needed: Counter[str] = Counter()
    for each in _members(view, claim):
        needed[each.class_name] += each.count
    return needed


def _verdict(trial: Trial, demand: Demand, node: Node, gpu_class: GPUClass) -> Verdict:
    view = trial.view
    free = trial.free(gpu_class.name, node.name)
    if free is None:
        free = max(view.room(node.name, gpu_class.resource) - view.renamed_units(node.name, gpu_class.resource), 0)
    # Where two filters find one problem, the later knows the pod too, and has the fix that suits both.
    found = list({each.problem: each for each in obstacles(trial, demand, node)}.values())
    needed: Counter[str] = Counter()
    for each in demand.claims:
        needed[each.class_name] += each.units
    wanted = [(view.classes[name], units) for name, units in needed.items()]
    is_candidate = all(
        _is_of_class(view, node, each) and units_when_repaired(view, node, each.resource) >= units
        for each, units in wanted
    )
    lacks_only_units = set(found) == set(has_room(trial, demand, node))
    is_large_enough = all(view.supply.served(node.name, each.resource) >= units for each, units in wanted)
    return Verdict(node.name, free, found, is_candidate, lacks_only_units, lacks_only_units and is_large_enough)


def _is_of_class(view: View, node: Node, gpu_class: GPUClass) -> bool:
    other_hardware = view.serving.other_hardware(node.name, gpu_class, gpu_class.resource)
    return matches(gpu_class.spec.node_selector, node.labels) and not other_hardware


def _members(view: View, claim: Claim) -> list[Claim]:
    return [each for each in find_set(view, claim.ref).claims if each.class_name in view.classes and not each.deleted]


def _demand_of_set(view: View, claim: Claim, now: datetime) -> Demand:
    claims, consumers = _members(view, claim), find_set(view, claim.ref).consumers
    gated = next((pod for each in consumers for pod in view.pods_of(each.uid) if pod.gated), None)
    pod = replace(pod_demand(view, gated, claims), name=gated.name) if gated else None
    # For any other reason, a node that refused a pod is only tried last.
    rejected = rejected_nodes(claims, now) if claim.waits_for(Reason.NODE_REJECTED) else frozenset()
    return replace(demand_of(view, claims, pod, rejected=rejected, now=now), rechecks_holds=True)
