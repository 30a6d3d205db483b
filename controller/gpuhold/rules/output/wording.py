"""Phrases that several messages share."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gpuhold.api.claims import Claim
from gpuhold.api.reservations import Reservation

_MOST_NAMED = 8

IS_A_BLOCK = "is a block of a reservation, and cannot be named; to use the reservation, just ask for the GPUs"


class Obstacle(NamedTuple):
    """Why one node does not take some claims, and what would change that."""

    problem: str
    fix: str


def units_of(count: int, class_name: str) -> str:
    return f"{count} unit{'' if count == 1 else 's'} of class {class_name}"


def blocks_of(blocks: int, reservation: Reservation) -> str:
    return f"{blocks} block{'' if blocks == 1 else 's'} of {units_of(reservation.count, reservation.class_name)}"


def total_units(claims: Sequence[Claim]) -> str:
    """Such as "2 units of class a and 1 unit of class b"."""
    needed: Counter[str] = Counter()
    for claim in claims:
        needed[claim.class_name] += claim.count
    return " and ".join(units_of(count, class_name) for class_name, count in sorted(needed.items()))


def claim_names(claims: Sequence[Claim]) -> str:
    """Such as "claim a" or "claims a, b"."""
    noun = "claims" if len(claims) > 1 else "claim"
    return f"{noun} {', '.join(claim.name for claim in claims[:_MOST_NAMED])}"


def card_failure(node: str) -> str:
    return (
        f"a GPU in use on node {node} has failed, and may be this claim's; the hold is kept and billed; "
        "restart the pod or VM to get working GPUs"
    )
