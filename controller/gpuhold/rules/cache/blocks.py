"""A reservation's blocks, sorted by what they are to it."""

from typing import NamedTuple

from gpuhold.api.claims import Claim
from gpuhold.api.reservations import Reservation
from gpuhold.rules.cache.view import View


class Blocks(NamedTuple):
    # Held or Lost.
    granted: list[Claim]
    # Of the batch that is being ordered.
    tentative: list[Claim]
    # To be deleted: all of them once it is deleted or has expired, and those of a namesake with other units.
    unwanted: list[Claim]
    deleted: list[Claim]

    @property
    def held(self) -> list[Claim]:
        return [block for block in self.granted if block.holds]


def sort_blocks(view: View, key: str) -> Blocks:
    reservation, blocks = view.reservations.get(key), Blocks([], [], [], [])
    for block in view.blocks_of(key):
        if block.deleted:
            blocks.deleted.append(block)
        elif not reservation or reservation.closed_at or _order_of(block) != _order_of(reservation):
            blocks.unwanted.append(block)
        elif view.is_tentative(block):
            blocks.tentative.append(block)
        else:
            blocks.granted.append(block)
    return blocks


def figures(view: View, key: str, blocks: Blocks) -> dict[str, int]:
    """The numbers of a ReservationStatus. A block that outlasts its deletion is still held and billed."""
    held = blocks.held
    leaving = [each for each in blocks.unwanted + blocks.deleted if each.holds and not view.is_tentative(each)]
    return {
        "replicas": len(held),
        "held_units": sum(block.count for block in held + leaving),
        "used_units": view.carriers.used(key),
    }


def _order_of(found: Claim | Reservation) -> object:
    return found.class_name, found.count, found.node_selector
