"""Which nodes a pod could start on. CPU and memory are left to the scheduler."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from gpuhold.api.claims import Claim
from gpuhold.api.names import SCHEDULING_GATE
from gpuhold.api.nodes import Node
from gpuhold.api.pods import Pod
from gpuhold.api.scheduling import NodeTerm, Requirement, any_term_admits, matches, tolerates
from gpuhold.rules.store import Store
from gpuhold.rules.writes import Write, patch


def is_usable(store: Store, pod: Pod, claims: Sequence[Claim], node: Node) -> bool:
    """Whether the node takes the pod now, and really has the units that its claims hold there."""
    if not (node.schedulable and tolerates(pod.constraints.tolerations, node.taints)):
        return False
    needed: Counter[str] = Counter()
    for claim in claims:
        if claim.holds and claim.node == node.name and store.room(node.name, claim.resource) < 0:
            needed[claim.resource] += claim.count
    for other in store.claims_on(node.name) if needed else ():
        if other.holds and other.resource in needed and other.consumer_uid != pod.consumer_uid:
            needed[other.resource] += other.count * store.is_pinned(other)
    return all(
        units <= store.served(node.name, resource) - store.ledger.account(node.name, resource).raw
        for resource, units in needed.items()
    )


def is_wanted(store: Store, pod: Pod, node: Node) -> bool:
    """Whether the pod's own selector, affinity and bound volumes allow the node."""
    bound = (store.volume_claims[key].volume for key in pod.constraints.volume_claims if key in store.volume_claims)
    affinities = [_own_terms(pod), *(store.volumes[name].terms for name in bound if name in store.volumes)]
    return matches(pod.constraints.node_selector, node.labels) and all(
        any_term_admits(terms, node.name, node.labels) for terms in affinities
    )


def unknown_volume_claim(store: Store, pod: Pod) -> str | None:
    """A pin cannot be changed, so it has to wait for every volume that could contradict it."""
    for key in pod.constraints.volume_claims:
        found = store.volume_claims.get(key)
        if not found or (found.volume and found.volume not in store.volumes):
            return key.partition("/")[2]
    return None


def release(pod: Pod, node: str) -> Write:
    pin = Requirement("metadata.name", "In", (node,))
    terms = [replace(term, match_fields=(*term.match_fields, pin)) for term in pod.constraints.terms or [NodeTerm()]]
    spec = {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
        "schedulingGates": [{"name": gate} for gate in pod.constraints.gates if gate != SCHEDULING_GATE] or None,
    }
    return patch(pod, {"spec": spec}, "released pod")


def _own_terms(pod: Pod) -> tuple[NodeTerm, ...]:
    if pod.gated:
        return pod.constraints.terms
    unpinned = (replace(term, match_fields=term.match_fields[:-1]) for term in pod.constraints.terms)
    return tuple(term for term in unpinned if term != NodeTerm())
