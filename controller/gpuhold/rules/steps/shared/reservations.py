"""What the steps of a reservation are given, and the status that they write."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from gpuhold.api import names
from gpuhold.api.claims import Claim, Earmark
from gpuhold.api.meta import find_condition, whole_seconds
from gpuhold.api.names import Reason
from gpuhold.api.reservations import BookedNode, Reservation, ReservationPhase, ReservationStatus
from gpuhold.api.restores import identity_of
from gpuhold.rules.cache.blocks import Blocks, figures, sort_blocks
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.fit.lifetimes import with_ends
from gpuhold.rules.output.conditions import Wanted, updated_conditions
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.refusals import SHARES_DISABLED, Refusal
from gpuhold.rules.output.wording import blocks_of
from gpuhold.rules.output.writes import Write, delete, patch_status
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, write

# A look at a large reservation plans no more writes than this, so that it does not hold up the loop.
WRITES_AT_ONCE = 64


class ReservationContext(Context, frozen=True):
    key: str
    # None if only blocks are left.
    reservation: Reservation | None
    blocks: Blocks


def reservation_context(view: View, config: Config, key: str, now: datetime) -> ReservationContext:
    return ReservationContext(
        view, config, now, (), (), (), (), {}, key, view.reservations.get(key), sort_blocks(view, key)
    )


def delete_blocks(blocks: Sequence[Claim], summary: str = "deleted block") -> Plan:
    return write(*(delete(block, summary) for block in blocks[:WRITES_AT_ONCE])) if blocks else NOTHING


def delete_tentative(blocks: Sequence[Claim]) -> Plan:
    return delete_blocks(blocks, "deleted tentative block")


def set_reservation_status(
    context: ReservationContext,
    reservation: Reservation,
    refusal: Refusal | None,
    *,
    grant: bool = False,
    booked: tuple[BookedNode, ...] | None = None,
    ended_at: datetime | None = None,
    earmarks: tuple[Earmark, ...] | None = None,
) -> Write | None:
    """With `grant`, the tentative blocks become its own. None if at most the numbers differ, which a report keeps."""
    old, blocks = reservation.status, context.blocks
    status = replace(old, observed_generation=reservation.generation, ended_at=old.ended_at or ended_at)
    if booked is not None:
        status = replace(status, booked_nodes=booked or None)
    if earmarks is not None or grant:
        status = replace(status, earmarks=earmarks or None)
    if grant:
        blocks = blocks._replace(granted=blocks.granted + blocks.tentative, tentative=[])
        status = replace(status, granted_batches=old.granted_batches + 1, booked_nodes=None)
    if not status.started_at and (blocks.granted or status.booked_nodes):
        binds = (block.status.started_at or block.status.held_since or context.now for block in blocks.granted)
        status = replace(status, started_at=reservation.lifetime.start_at or min(binds))
    status = status if old.ended_at else with_lifetime(context, reservation, status)
    if status.ended_at:
        status = replace(status, booked_nodes=None, idle_since=None, earmarks=None)
    status = replace(status, phase=_phase(context, reservation, status, blocks, refusal))
    wanted = _conditions(context, reservation, status, blocks, refusal)
    status = replace(status, conditions=updated_conditions(old.conditions, wanted, context.now))
    if status == old:
        return None
    status = replace(status, written_for=identity_of(reservation), **figures(context.view, reservation.key, blocks))
    summary = "granted" if grant else "booked" if booked else "ending" if ended_at else "updated"
    return patch_status(reservation, status, summary, reservation_status=status, event=_event(reservation, status))


def with_lifetime(
    context: ReservationContext, reservation: Reservation, status: ReservationStatus
) -> ReservationStatus:
    view = context.view
    if not status.started_at:
        lifetime = reservation.lifetime
        return replace(status, expires_at=lifetime.end(lifetime.start_at) if lifetime.start_at else lifetime.end_at)
    idle_since = None
    if (
        reservation.lifetime.idle_timeout is not None
        and status.granted_batches
        and not view.carriers.used(reservation.key)
    ):
        # A pod may have come and gone while no binder ran.
        ends = (view.pods[key].finished_at for key in view.carriers.of_reservation[reservation.key])
        idle_since = max(
            [status.idle_since or whole_seconds(context.now), *(end for end in ends if end and end <= context.now)]
        )
    return with_ends(view, reservation, status, status.started_at, context.now, idle_since=idle_since)


def _phase(
    context: ReservationContext,
    reservation: Reservation,
    status: ReservationStatus,
    blocks: Blocks,
    refusal: Refusal | None,
) -> ReservationPhase:
    if status.ended_at and not any(block.status.in_budgets for group in blocks for block in group):
        return ReservationPhase.EXPIRED
    if status.phase is ReservationPhase.ACTIVE or blocks.granted:
        return ReservationPhase.ACTIVE
    wants_nothing = not (reservation.replicas or refusal)
    if status.booked_nodes or (wants_nothing and reservation.lifetime.starts_after(context.now)):
        return ReservationPhase.SCHEDULED
    return ReservationPhase.ACTIVE if wants_nothing else ReservationPhase.PENDING


def _conditions(
    context: ReservationContext,
    reservation: Reservation,
    status: ReservationStatus,
    blocks: Blocks,
    refusal: Refusal | None,
) -> list[Wanted]:
    lost, is_active = len(blocks.granted) - len(blocks.held), status.phase is ReservationPhase.ACTIVE
    if reservation.deleted:
        return [Wanted(names.READY, False, "Deleting", "its blocks are released as their pods end")]
    if status.ended_at:
        return [Wanted(names.READY, False, "Expiring" if is_active else "Expired")]
    if not context.config.publish_shares:
        refusal, ready = SHARES_DISABLED, Wanted(names.READY, False, Reason.SHARES_DISABLED.value)
    elif lost:
        ready = Wanted(names.READY, False, names.BLOCKS_LOST)
        message = f"a node has lost {blocks_of(lost, reservation)}, which are not billed until they are placed again"
        refusal = Refusal(Reason.CAPACITY, message)
    elif not is_active or len(blocks.held) < reservation.replicas:
        ready = Wanted(names.READY, False, "Growing" if is_active else (status.phase or ReservationPhase.PENDING).value)
    else:
        ready = Wanted(names.READY, True, "Held")
    return [ready, Wanted(names.WAITING, True, refusal.reason.value, refusal.message)] if refusal else [ready]


def _event(reservation: Reservation, status: ReservationStatus) -> Event | None:
    waited, waits = reservation.waiting, find_condition(status.conditions, names.WAITING)
    if status.phase is ReservationPhase.EXPIRED and reservation.status.phase is not ReservationPhase.EXPIRED:
        return Event(reservation, "Expired", "its time is over; delete it, and order anew to get more")
    if waits and not (waited and waited.reason == waits.reason):
        return Event(reservation, waits.reason, waits.message)
    if status.granted_batches > reservation.status.granted_batches or (waited and not waits and status.replicas):
        return Event(reservation, "Held", f"holding {blocks_of(status.replicas, reservation)}", warning=False)
    return None
