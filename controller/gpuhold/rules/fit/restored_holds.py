"""What a hold that has arrived under a new UID may keep. The binder and `kubectl gpu import` both ask here."""

from datetime import datetime

from msgspec.structs import replace

from gpuhold.api.claims import Claim, ClaimStatus
from gpuhold.api.lifetimes import earliest
from gpuhold.api.reservations import Reservation
from gpuhold.rules.cache.future_room import timeline
from gpuhold.rules.cache.record_ends import RecordEnd
from gpuhold.rules.cache.view import View


def finds_its_units(view: View, claim: Claim, status: ClaimStatus, end: datetime | None) -> bool:
    """Whether they are free on the node that the restored `status` names, for a hold with that end."""
    if claim.spot:
        return True  # It takes no room, and only bills its pod.
    node, resource = status.node_name or "", status.resource_name or ""
    account = view.ledger.account(node, resource)
    # If only gpuhold's objects were lost, its pod still runs there, and counts as raw.
    user = status.attached_to.uid if status.attached_to else claim.reservation
    # The ledger keeps units for all restored holds alike. Those that are looked at first get them.
    available = account.restored + max(account.balances.get(user, 0), 0) - view.set_aside.total(node, claim.class_name)
    if view.room(node, resource) - view.renamed_units(node, resource) + available < claim.count:
        return False
    # Bookings that were restored too stood beside this hold before.
    if all(each.reservation.restored or each.reservation.status.restored_at for each in view.calendar.on(node)):
        return True
    room = timeline(view, node, resource, promised=-available).room_beside_bookings(end)
    return room is None or room >= claim.count


def was_tentative(block: Claim, reservation: Reservation) -> bool:
    """Whether the backup caught the block's batch before it was granted."""
    former_uid = (reservation.status.written_for or "").partition("/")[2]
    return block.batch == f"{former_uid}/{reservation.status.granted_batches + 1}"


def without_recorded_time(status: ClaimStatus, recorded: RecordEnd, restored_at: datetime) -> ClaimStatus:
    """Records can be newer than the backup. A hold that they show to have ended is billed anew from its restore."""
    if status.closed_period and status.closed_period.until <= recorded.until:
        status = replace(status, closed_period=None)
    since = status.billed_from or status.held_since
    if not since or recorded.until <= since:
        return status
    return replace(status, billed_from=max(recorded.until, restored_at) if recorded.is_last else recorded.until)


def last_known_held(status: ClaimStatus, restored_at: datetime, reservation: Reservation | None) -> datetime:
    """For a hold that does not go on. A backup tool does not say when it read the claim, so there it is the restore."""
    end = reservation.status.expires_at if reservation else status.expires_at
    return earliest(status.held_until, status.exported_at, end, restored_at) or restored_at
