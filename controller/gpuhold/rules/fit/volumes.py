"""The nodes from which volumes can be reached."""

from collections.abc import Iterable

from gpuhold.api.claims import Claim
from gpuhold.api.kubevirt import VM, VMI
from gpuhold.api.pods import Pod
from gpuhold.api.scheduling import NodeTerm, Requirement
from gpuhold.rules.cache.view import View

# A node must pass one term of each.
Affinities = tuple[tuple[NodeTerm, ...], ...]


def volume_affinities(view: View, volume_claims: Iterable[str]) -> Affinities:
    """Of those that are bound, or being made for a node. Volumes that every node can reach are left out."""
    affinities = []
    for found in filter(None, map(view.volume_claims.get, volume_claims)):
        volume = view.volumes.get(found.volume)
        if volume and volume.terms:
            affinities.append(volume.terms)
        elif found.selected_node:
            affinities.append((NodeTerm(match_fields=(Requirement("metadata.name", "In", (found.selected_node,)),)),))
    return tuple(affinities)


def volumes_of_users(view: View, claim: Claim) -> frozenset[Affinities]:
    """The claim is of use only on a node that passes one of these. Empty if it is of use anywhere."""
    found = set()
    for user in _next_users(view, claim):
        volume_claims = user.constraints.volume_claims if isinstance(user, Pod) else user.volume_claims
        if not (affinities := volume_affinities(view, volume_claims)):
            return frozenset()
        found.add(affinities)
    return frozenset(found)


def _next_users(view: View, claim: Claim) -> list[Pod | VMI | VM]:
    """The consumer that has the claim; else those that wait for it; else the stopped VMs that name it."""
    attached = view.consumers.get(claim.consumer_uid)
    if isinstance(attached, Pod | VMI) and not attached.finished:
        return [attached]
    namers = [view.get(ref) for ref in view.named_by[claim.key]]
    waiting = [each for each in namers if not isinstance(each, VM) and not each.deleted]
    return waiting or [each for each in namers if isinstance(each, VM)]
