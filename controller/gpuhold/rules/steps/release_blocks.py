"""Delete the blocks that a reservation no longer wants. Each then ends by itself, once no pod needs it."""

from gpuhold.api import names
from gpuhold.api.claims import Claim
from gpuhold.rules.output.writes import add_finalizer, remove_finalizer
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, write
from gpuhold.rules.steps.shared.reservations import ReservationContext, delete_blocks, delete_tentative


def protect_reservation(context: ReservationContext) -> Plan:
    """Its finalizer keeps the name from being used again while the old blocks are leaving."""
    reservation = context.reservation
    if reservation and not (reservation.deleted or reservation.has_finalizer):
        return write(add_finalizer(reservation, reservation.finalizers, names.RESERVATION_FINALIZER))
    if reservation and reservation.deleted and reservation.has_finalizer and not any(context.blocks):
        return write(remove_finalizer(reservation, reservation.finalizers, names.RESERVATION_FINALIZER))
    return NOTHING


def release_blocks(context: ReservationContext) -> Plan:
    reservation, blocks = context.reservation, context.blocks
    if not reservation and not context.config.enabled:
        return NOTHING  # A restore may have brought the blocks before their reservation.
    surplus = len(blocks.granted) + len(blocks.tentative) - (reservation.replicas if reservation else 0)

    def cheapest_first(block: Claim) -> tuple[bool, bool, bool, int, str]:
        view = context.view
        drawn = view.carriers.drawn(block.node, block.reservation)
        return not view.is_tentative(block), block.holds, view.is_in_use(block), drawn, block.key

    leaving = blocks.unwanted
    if surplus > 0:
        leaving = leaving + sorted(blocks.granted + blocks.tentative, key=cheapest_first)[:surplus]
    return delete_blocks(leaving)


def delete_early_blocks(context: ReservationContext) -> Plan:
    """A reservation orders none before its start. These were for an earlier one of its name, and were created late."""
    is_early = context.reservation and context.reservation.lifetime.starts_after(context.now)
    return delete_tentative(context.blocks.tentative) if is_early and context.config.enabled else NOTHING
