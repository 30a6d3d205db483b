"""Why a claim or a pod waits, in the tenant's words. Those that only one step gives stand in that step."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuhold.api.claims import Claim
from gpuhold.api.names import ALLOWED, Reason
from gpuhold.api.reservations import Reservation
from gpuhold.rules.config import Config
from gpuhold.rules.output.wording import blocks_of, claim_names, total_units

_MOST_TAINTS = 3


class Refusal(NamedTuple):
    """The message names no other tenant, and no figure that changes with other people's claims."""

    reason: Reason
    message: str


DISABLED = Refusal(
    Reason.DISABLED, "the binder runs with --enable-gpu=false and places nothing; ask your administrator"
)
SHARES_DISABLED = Refusal(
    Reason.SHARES_DISABLED,
    "reservations need the binder to publish shares on Nodes; ask your administrator to set binder_publish_shares",
)


def no_capacity(claims: Sequence[Claim], taints: Sequence[str] = ()) -> Refusal:
    """`taints` are those that close every node of the class."""
    nodes = "no node that matches the nodeSelector" if any(claim.node_selector for claim in claims) else "no node"
    together = f" for {claim_names(claims)} together" if len(claims) > 1 else ""
    advice = "'kubectl get gpuclasses' shows the largest order that fits now"
    if taints:
        advice = (
            f"the class does not tolerate its nodes' taint {', '.join(taints[:_MOST_TAINTS])}; ask your administrator"
        )
    return Refusal(Reason.CAPACITY, f"{nodes} has room for {total_units(claims)}{together}; {advice}")


def no_room_for_blocks(reservation: Reservation, blocks: int) -> Refusal:
    nodes = "the nodes that match the nodeSelector" if reservation.node_selector else "the nodes"
    message = (
        f"{nodes} have no room for {blocks_of(blocks, reservation)}, each on one node; none is held or billed "
        "until all fit; 'kubectl get gpuclasses' shows what is free"
    )
    return Refusal(Reason.CAPACITY, message)


def no_room_near_volumes(claims: Sequence[Claim]) -> Refusal:
    message = (
        f"no node that can reach the volumes of the claim's pod or VM has room for {total_units(claims)}; "
        "wait for such a node, or give the pod or VM other volumes"
    )
    return Refusal(Reason.CAPACITY, message)


def node_went_down(claim: Claim) -> Refusal:
    message = (
        f"the node that held {total_units([claim])} for claim {claim.name} went down while in use; "
        "the hold returns with the node, or is placed elsewhere once the VM or pod has ended"
    )
    return Refusal(Reason.CAPACITY, message)


def cordoned(claims: Sequence[Claim]) -> Refusal:
    message = (
        f"the node is cordoned or tainted, and {total_units(claims)} cannot move to another now; "
        "the hold is kept, and is usable again when the node returns or the claim can move"
    )
    return Refusal(Reason.CORDONED, message)


def displaced(claims: Sequence[Claim], config: Config) -> Refusal:
    advice = "ask your administrator to forbid raw GPU requests"
    if config.raw_requests != ALLOWED:
        advice = "it is exempt from the ban on raw GPU requests or older than it, so ask your administrator to stop it"
    message = (
        f"a pod without a claim is using held GPUs, and {total_units(claims)} cannot move to another node now; "
        f"the hold is usable again when that pod ends; {advice}"
    )
    return Refusal(Reason.DISPLACED, message)
