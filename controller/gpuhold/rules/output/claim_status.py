"""How a claim's status changes. Each function returns the new status and writes nothing."""

from datetime import datetime

from msgspec.structs import replace

from gpuhold.api import names
from gpuhold.api.claims import Attachment, Claim, ClaimStatus, Earmark
from gpuhold.api.kubevirt import VMI
from gpuhold.api.meta import whole_seconds
from gpuhold.api.names import Phase
from gpuhold.api.pods import Consumer
from gpuhold.rules.output.conditions import Wanted, updated_conditions
from gpuhold.rules.output.refusals import Refusal
from gpuhold.rules.output.wording import card_failure


def placed(status: ClaimStatus, node: str, resource: str, now: datetime) -> ClaimStatus:
    """A claim that holds units keeps its hold when it moves. Any other claim starts a new hold."""
    now = whole_seconds(now)
    if not status.holds:
        number = status.hold_number or 0
        since = max(now, status.held_until or now)  # Clocks differ between leaders, and holds must not overlap.
        status = replace(
            status,
            started_at=status.started_at or status.held_since,
            held_since=since,
            held_until=None,
            hold_number=number + 1,
            recorded_hold=number or None,
            billed_from=None,
            closed_period=None,
        )
    phase = Phase.ATTACHED if status.attached_to else Phase.BOUND
    return replace(status, phase=phase, node_name=node, resource_name=resource, bound_at=now, earmarks=None)


def attached(status: ClaimStatus, consumer: Consumer) -> ClaimStatus:
    uid, name = consumer.uid, consumer.name
    attachment = Attachment(uid, vmi=name) if isinstance(consumer, VMI) else Attachment(uid, pod=name)
    return replace(status, phase=Phase.ATTACHED, attached_to=attachment)


def detached(status: ClaimStatus) -> ClaimStatus:
    if status.holds:
        return replace(status, phase=Phase.BOUND, attached_to=None)
    return replace(status, attached_to=None, node_name=None, resource_name=None)


def lost(claim: Claim, now: datetime) -> ClaimStatus:
    """Keeps the node and the consumer, because the claim may return to them, and earmarks what is left of its units."""
    earmarks = None if claim.on_demand else (Earmark(claim.node, claim.count),)
    return replace(claim.status, phase=Phase.LOST, held_until=_end_of_hold(claim.status, now), earmarks=earmarks)


def released(status: ClaimStatus, moment: datetime) -> ClaimStatus:
    """The last status of a deleted claim."""
    return detached(replace(status, phase=Phase.PENDING, held_until=_end_of_hold(status, moment), earmarks=None))


def expired(status: ClaimStatus, moment: datetime) -> ClaimStatus:
    held_until = _end_of_hold(status, moment) if status.holds else status.held_until
    return detached(replace(status, phase=Phase.EXPIRED, held_until=held_until, idle_since=None, earmarks=None))


def _end_of_hold(status: ClaimStatus, moment: datetime) -> datetime:
    return max(whole_seconds(moment), status.billed_from or status.held_since or moment)


def with_conditions(
    status: ClaimStatus, refusal: Refusal | None, now: datetime, *, card_failed: bool = False
) -> ClaimStatus:
    """Brings the conditions up to date, and drops the rejected nodes whose time is over."""
    phase = status.phase or Phase.PENDING
    wanted = [Wanted(names.READY, status.holds, "Held" if status.holds else phase.value)]
    if card_failed and phase is Phase.ATTACHED:
        wanted = [Wanted(names.READY, False, names.CARD_FAILED, card_failure(status.node_name or ""))]
    if refusal:
        wanted.append(Wanted(names.WAITING, True, refusal.reason.value, refusal.message))
    conditions = updated_conditions(status.conditions, wanted, now)
    rejections = tuple(each for each in status.rejected_nodes or () if each.until > now)
    return replace(status, phase=phase, conditions=conditions, rejected_nodes=rejections or None)
