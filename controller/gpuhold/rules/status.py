"""How a claim's status changes."""

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from gpuhold.api import names
from gpuhold.api.claims import Attachment, Claim, ClaimStatus
from gpuhold.api.kubevirt import VMI
from gpuhold.api.meta import Condition, find_condition
from gpuhold.api.names import Phase
from gpuhold.api.pods import Consumer
from gpuhold.rules.waiting import Refusal, units_of
from gpuhold.rules.writes import Notice


def whole_seconds(moment: datetime) -> datetime:
    return moment.replace(microsecond=0)


def placed(status: ClaimStatus, node: str, resource: str, now: datetime) -> ClaimStatus:
    """A move keeps the hold. Anything else starts the next one."""
    now = whole_seconds(now)
    if not status.holds:
        number = status.hold_number or 0
        since = max(now, status.held_until or now)  # Clocks differ between leaders; holds must not overlap.
        status = replace(
            status, held_since=since, held_until=None, hold_number=number + 1, recorded_hold=number or None
        )
    phase = Phase.ATTACHED if status.attached_to else Phase.BOUND
    return replace(status, phase=phase, node_name=node, resource_name=resource, bound_at=now)


def attached(status: ClaimStatus, consumer: Consumer) -> ClaimStatus:
    uid, name = consumer.uid, consumer.name
    attachment = Attachment(uid, vmi=name) if isinstance(consumer, VMI) else Attachment(uid, pod=name)
    return replace(status, phase=Phase.ATTACHED, attached_to=attachment)


def detached(status: ClaimStatus) -> ClaimStatus:
    if status.holds:
        return replace(status, phase=Phase.BOUND, attached_to=None)
    return replace(status, attached_to=None, node_name=None, resource_name=None)


def lost(status: ClaimStatus, now: datetime) -> ClaimStatus:
    """Keeps the node and the consumer, to which the claim may return."""
    return replace(status, phase=Phase.LOST, held_until=_end(status, now))


def released(status: ClaimStatus, moment: datetime) -> ClaimStatus:
    """The last status of a deleted claim."""
    return detached(replace(status, phase=Phase.PENDING, held_until=_end(status, moment)))


def _end(status: ClaimStatus, moment: datetime) -> datetime:
    return max(whole_seconds(moment), status.held_since or moment)


def conditions(
    before: tuple[Condition, ...], wanted: Iterable[tuple[str, bool, str, str]], now: datetime
) -> tuple[Condition, ...]:
    """Conditions from (type, truth, reason, message). A transition time moves only with the truth."""
    result = []
    for condition_type, truth, reason, message in wanted:
        old = find_condition(before, condition_type)
        since = old.last_transition_time if old and old.status == str(truth) else whole_seconds(now)
        result.append(Condition(condition_type, str(truth), reason, message, since))
    return tuple(result)


def explained(status: ClaimStatus, refusal: Refusal | None, now: datetime) -> ClaimStatus:
    """The status with its conditions brought up to date, and without rejections that have run out."""
    phase = status.phase or Phase.PENDING
    wanted = [(names.READY, status.holds, "Held" if status.holds else phase.value, "")]
    if refusal:
        wanted.append((names.WAITING, True, refusal.reason.value, refusal.message))
    rejections = tuple(each for each in status.rejected_nodes or () if each.until > now)
    return replace(
        status, phase=phase, conditions=conditions(status.conditions, wanted, now), rejected_nodes=rejections or None
    )


def news(claim: Claim, status: ClaimStatus) -> Notice | None:
    """The Event that a change deserves. An order that is met at once gets none: it would double the writes."""
    units = units_of(claim.count, claim.class_name)
    was, waiting = claim.waiting, find_condition(status.conditions, names.WAITING)
    if status.phase is Phase.LOST and not claim.lost:
        return Notice(claim, "Lost", f"node {claim.node} no longer provides {units}; usage has stopped")
    if waiting and not (was and was.reason == waiting.reason):
        return Notice(claim, waiting.reason, waiting.message)
    if status.holds and claim.holds and status.node_name != claim.node:
        return Notice(claim, "Moved", f"moved {units} from node {claim.node} to {status.node_name}", warning=False)
    if status.holds and was and not waiting:
        return Notice(claim, "Bound", f"holding {units} on node {status.node_name}", warning=False)
    return None
