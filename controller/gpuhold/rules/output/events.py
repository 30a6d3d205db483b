"""The Events that the rules ask for."""

from typing import NamedTuple

from gpuhold.api import names
from gpuhold.api.claims import Claim, ClaimStatus
from gpuhold.api.meta import Object, find_condition
from gpuhold.api.names import Phase
from gpuhold.rules.output.wording import units_of


class Event(NamedTuple):
    about: Object
    reason: str
    message: str
    warning: bool = True


def event_for_change(claim: Claim, status: ClaimStatus) -> Event | None:
    """An order that is bound at once gets no Event, because that would double the writes of a burst."""
    units = units_of(claim.count, claim.class_name)
    waited, waits = claim.waiting, find_condition(status.conditions, names.WAITING)
    if status.phase is Phase.LOST and not claim.lost:
        return Event(claim, "Lost", f"node {claim.node} no longer provides {units}; usage has stopped")
    if status.phase is Phase.EXPIRED and not claim.expired:
        return Event(claim, "Expired", f"its time for {units} is over; delete it, and order anew to get more")
    ready = find_condition(status.conditions, names.READY)
    if ready and ready.reason == names.CARD_FAILED and not claim.says_card_failed:
        return Event(claim, ready.reason, ready.message)
    if waits and not (waited and waited.reason == waits.reason):
        return Event(claim, waits.reason, waits.message)
    if status.holds and claim.holds and status.node_name != claim.node:
        return Event(claim, "Moved", f"moved {units} from node {claim.node} to {status.node_name}", warning=False)
    if status.holds and waited and not waits:
        return Event(claim, "Bound", f"holding {units} on node {status.node_name}", warning=False)
    return None
