"""What the steps of a reservation are given, and the status that they write."""

from datetime import datetime

from msgspec.structs import replace

from gpuhold.api import names
from gpuhold.api.meta import find_condition
from gpuhold.api.names import Reason
from gpuhold.api.reservations import Reservation, ReservationPhase, ReservationStatus
from gpuhold.rules.cache.blocks import Blocks, figures, sort_blocks
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.output.conditions import Wanted, updated_conditions
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.refusals import SHARES_DISABLED, Refusal
from gpuhold.rules.output.wording import blocks_of
from gpuhold.rules.output.writes import Write, patch_status
from gpuhold.rules.steps.shared.context import Context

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


def set_reservation_status(
    context: ReservationContext, reservation: Reservation, refusal: Refusal | None, *, grant: bool = False
) -> Write | None:
    """With `grant`, the tentative blocks become its own. None if at most the numbers differ, which a report keeps."""
    old, blocks = reservation.status, context.blocks
    if grant:
        blocks = blocks._replace(granted=blocks.granted + blocks.tentative, tentative=[])
    is_active = old.phase is ReservationPhase.ACTIVE or bool(blocks.granted) or not (reservation.replicas or refusal)
    wanted = _conditions(context, reservation, blocks, refusal, is_active=is_active)
    status = replace(
        old,
        phase=ReservationPhase.ACTIVE if is_active else ReservationPhase.PENDING,
        granted_batches=old.granted_batches + grant,
        observed_generation=reservation.generation,
        conditions=updated_conditions(old.conditions, wanted, context.now),
    )
    if status == old:
        return None
    status = replace(status, **figures(context.view, reservation.key, blocks))
    return patch_status(reservation, status, "granted" if grant else "updated", event=_event(reservation, status))


def _conditions(
    context: ReservationContext, reservation: Reservation, blocks: Blocks, refusal: Refusal | None, *, is_active: bool
) -> list[Wanted]:
    lost = len(blocks.granted) - len(blocks.held)
    if reservation.deleted:
        return [Wanted(names.READY, False, "Deleting", "its blocks are released as their pods end")]
    if not context.config.publish_shares:
        refusal, ready = SHARES_DISABLED, Wanted(names.READY, False, Reason.SHARES_DISABLED.value)
    elif lost:
        ready = Wanted(names.READY, False, "BlocksLost")
        message = f"a node has lost {blocks_of(lost, reservation)}, which are not billed until they are placed again"
        refusal = Refusal(Reason.CAPACITY, message)
    elif not is_active or len(blocks.held) < reservation.replicas:
        ready = Wanted(names.READY, False, "Growing" if is_active else "Pending")
    else:
        ready = Wanted(names.READY, True, "Held")
    return [ready, Wanted(names.WAITING, True, refusal.reason.value, refusal.message)] if refusal else [ready]


def _event(reservation: Reservation, status: ReservationStatus) -> Event | None:
    waited, waits = reservation.waiting, find_condition(status.conditions, names.WAITING)
    if waits and not (waited and waited.reason == waits.reason):
        return Event(reservation, waits.reason, waits.message)
    if status.granted_batches > reservation.status.granted_batches or (waited and not waits and status.replicas):
        return Event(reservation, "Held", f"holding {blocks_of(status.replicas, reservation)}", warning=False)
    return None
