"""When the hold of a deleted block ends, and until when it is billed."""

from datetime import datetime

from msgspec.structs import replace

from gpuhold.api.claims import Claim
from gpuhold.rules.output import claim_status
from gpuhold.rules.output.writes import Write
from gpuhold.rules.steps.shared.claim_writes import end_hold, set_status
from gpuhold.rules.steps.shared.context import Context


def end_deleted_block(context: Context, block: Claim, deleted: datetime) -> Write | None:
    view = context.view
    if view.is_in_use(block):
        if block.status.deleted_in_use:
            return None
        return set_status(context, block, replace(block.status, deleted_in_use=True), "updated")
    if view.is_tentative(block):
        ended = claim_status.released(block.status, block.status.held_since or deleted)
        return set_status(context, block, replace(ended, recorded_hold=ended.hold_number), "released unbilled")
    # The reservation may have been deleted or have expired long before its blocks, while no binder ran.
    reservation = view.reservations.get(block.reservation)
    ordered_until = min(deleted, reservation.closed_at or deleted) if reservation else deleted
    used_until = _last_use(context, block)
    if used_until and used_until >= ordered_until:
        return end_hold(context, block, used_until)
    return end_hold(context, block, context.now if block.status.deleted_in_use else ordered_until)


def _last_use(context: Context, block: Claim) -> datetime | None:
    """A finished pod tells when it ended, also to a binder that was down then."""
    view = context.view
    pods = (view.pods[key] for key in view.carriers.of_reservation[block.reservation])
    ends = [pod.finished_at for pod in pods if pod.node == block.node]
    last = max(filter(None, [view.last_used.get(block.uid), *ends]), default=None)
    return last and min(last, context.now)
