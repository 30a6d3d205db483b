"""What some claims, and the pod that waits for them, ask of one node.

A demand names no claim, so that orders which ask for the same have equal demands and wait in one line.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from gpuhold.api.claims import Claim
from gpuhold.api.meta import ObjectRef
from gpuhold.api.pods import Pod
from gpuhold.api.scheduling import NodeTerm, Toleration
from gpuhold.rules.cache.view import HoldProblem, View
from gpuhold.rules.fit.lifetimes import end_of_order
from gpuhold.rules.fit.mobility import tied_to
from gpuhold.rules.fit.volumes import Affinities, volume_affinities, volumes_of_users

Selector = tuple[tuple[str, str], ...]


class ClaimDemand(Struct, frozen=True):
    class_name: str
    units: int
    selector: Selector
    # Both are empty unless it holds units now.
    node: str
    resource: str
    # A node that it moves to must pass one of these, if there are any: one for each pod or VM that may use it next.
    volumes: frozenset[Affinities] = frozenset()
    # Only while its class has bookings: when it ends, if it does, and the reservation whose booking is its own.
    ends: datetime | None = None
    own_booking: str = ""


class PodDemand(Struct, frozen=True):
    """CPU and memory are left to the scheduler."""

    tolerations: tuple[Toleration, ...]
    selector: Selector
    # The pod's own node affinity, and that of each bound volume. A node must pass them all.
    affinities: Affinities
    # Those of its claims that hold units, and the consumer to which they are attached, if any is.
    holds: tuple[ClaimDemand, ...]
    consumer_uid: str
    # Only given for messages.
    name: str = ""


class Demand(Struct, frozen=True, cache_hash=True):
    claims: tuple[ClaimDemand, ...]
    pod: PodDemand | None = None
    # The only nodes allowed, or None for any.
    tied_to: frozenset[str] | None = None
    # Nodes that some of the claims have to leave.
    leaving: frozenset[str] = frozenset()
    # Nodes that the scheduler lately refused.
    rejected: frozenset[str] = frozenset()
    # A claim may normally stay on a node that would not take it now. With this it is judged as if it were arriving.
    rechecks_holds: bool = False
    # Those of its claims, or its reservation, that have earmarks.
    earmark_owners: frozenset[ObjectRef] = frozenset()
    # Whether it has had its units before, and so may take those that are earmarked for a new order.
    goes_before_orders: bool = False
    # Only while it collects units: the key of the reservation that it would add blocks to.
    grows: str = ""

    def arriving_on(self, node: str) -> Sequence[ClaimDemand]:
        return self.claims if self.rechecks_holds else [claim for claim in self.claims if claim.node != node]

    def units_arriving_on(self, node: str) -> Counter[str]:
        """By class: those that it does not hold there yet."""
        units: Counter[str] = Counter()
        for claim in self.claims:
            if claim.node != node:
                units[claim.class_name] += claim.units
        return units


def demand_of(
    view: View,
    claims: Sequence[Claim],
    pod: PodDemand | None = None,
    *,
    leaving: frozenset[str] = frozenset(),
    rejected: frozenset[str] = frozenset(),
    ignoring_pins_of: str = "",
    now: datetime | None = None,
) -> Demand:
    """For the claims together. `ignoring_pins_of` is a consumer whose pinned pod would be deleted.

    Without `now`, new orders are taken to have no end.
    """
    parts = tuple(map(_claim_demand, claims))
    if view.calendar.bookings:
        parts = tuple(_with_end(view, part, claim, now) for part, claim in zip(parts, claims, strict=True))
    owners = frozenset(claim.ref for claim in claims if claim.status.earmarks)
    if all(claim.is_order for claim in claims):
        return Demand(parts, pod, None, leaving, rejected, earmark_owners=owners)
    if not pod:  # A pod that is starting decides by its own volumes.
        parts = tuple(
            replace(part, volumes=volumes_of_users(view, claim)) for part, claim in zip(parts, claims, strict=True)
        )
    # A taint does not take the units away, so a pod that tolerates it can still use them.
    failing = (claim.node for claim in claims if view.hold_problem(claim) not in (None, HoldProblem.TAINTED))
    return Demand(
        parts,
        pod,
        tied_to(view, claims, ignoring_pins_of),
        leaving.union(failing),
        rejected,
        earmark_owners=owners,
        goes_before_orders=not any(claim.is_order for claim in claims),
    )


def pod_demand(view: View, pod: Pod, claims: Sequence[Claim]) -> PodDemand:
    constraints = pod.constraints
    affinities = (_own_terms(pod), *volume_affinities(view, constraints.volume_claims))
    holds = tuple(_claim_demand(claim) for claim in claims if claim.holds)
    attached = any(claim.consumer_uid for claim in claims)
    selector = tuple(sorted(constraints.node_selector.items()))
    return PodDemand(constraints.tolerations, selector, affinities, holds, pod.consumer_uid if attached else "")


def without_affinity(pod: PodDemand) -> PodDemand:
    """As if the pod had no node selector, affinity or volumes."""
    return replace(pod, selector=(), affinities=())


def rejected_nodes(claims: Sequence[Claim], now: datetime) -> frozenset[str]:
    rejections = (each for claim in claims for each in claim.status.rejected_nodes or ())
    return frozenset(each.node_name for each in rejections if each.until > now)


def _claim_demand(claim: Claim) -> ClaimDemand:
    node, resource = (claim.node, claim.resource) if claim.holds else ("", "")
    return ClaimDemand(claim.class_name, claim.count, tuple(sorted(claim.node_selector.items())), node, resource)


def _with_end(view: View, part: ClaimDemand, claim: Claim, now: datetime | None) -> ClaimDemand:
    if not view.calendar.of_class(claim.class_name):
        return part
    if claim.is_order:
        return replace(part, ends=end_of_order(view, claim, now) if now and not claim.on_demand else None)
    return replace(part, ends=view.firm_end(claim))


def _own_terms(pod: Pod) -> tuple[NodeTerm, ...]:
    """The pod's node affinity without our pin, which is the last field of each term."""
    if pod.gated or pod.shares:
        return pod.constraints.terms
    unpinned = (replace(term, match_fields=term.match_fields[:-1]) for term in pod.constraints.terms)
    return tuple(term for term in unpinned if term != NodeTerm())
