"""What the node filters say of each node, for `kubectl gpu explain`."""

from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from gpuhold.api.claims import Claim
from gpuhold.rules.cache.sets import find_set
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.demand import Demand, demand_of, pod_demand, rejected_nodes
from gpuhold.rules.fit.node_filters import obstacles, shortages
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.output.wording import Obstacle


class Verdict(NamedTuple):
    node: str
    # Units of the claim's class, whether or not the node takes new holds.
    free: int
    obstacles: list[Obstacle]


def verdicts(view: View, claim: Claim, now: datetime) -> list[Verdict]:
    """For each node that has the class's resource. Those that are nearest to taking the claim's set come first."""
    gpu_class = view.classes.get(claim.class_name)
    if not gpu_class:
        return []
    trial, demand = Trial(view), _demand_of_set(view, claim, now)

    def distance(verdict: Verdict) -> tuple[bool, int, int, str]:
        out_of_reach = demand.tied_to is not None and verdict.node not in demand.tied_to
        return out_of_reach, len(verdict.obstacles), sum(shortages(trial, demand, verdict.node).values()), verdict.node

    found = []
    for name, node in view.nodes.items():
        if gpu_class.resource in view.supply.resources(name):
            free = trial.free(gpu_class.name, name)
            if free is None:
                free = max(view.room(name, gpu_class.resource), 0)
            found.append(Verdict(name, free, list(dict.fromkeys(obstacles(trial, demand, node)))))
    return sorted(found, key=distance)


def _demand_of_set(view: View, claim: Claim, now: datetime) -> Demand:
    claim_set = find_set(view, claim.ref)
    claims = [each for each in claim_set.claims if each.class_name in view.classes and not each.deleted]
    gated = next((pod for each in claim_set.consumers for pod in view.pods_of(each.uid) if pod.gated), None)
    pod = replace(pod_demand(view, gated, claims), name=gated.name) if gated else None
    return replace(demand_of(view, claims, pod, rejected=rejected_nodes(claims, now)), rechecks_holds=True)
