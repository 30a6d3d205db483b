"""A claim as a row, as JSON and in a sentence."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from rich.text import Text

from gpuhold.api import kinds
from gpuhold.api.claims import Claim
from gpuhold.api.names import Phase
from gpuhold.api.pods import Pod
from gpuhold.cli.output import Cell, Table
from gpuhold.cli.views.lifetimes import end_of, ends_summary, stamp_or_none

_STYLES = {
    Phase.PENDING: "yellow",
    Phase.BOUND: "cyan",
    Phase.ATTACHED: "green",
    Phase.LOST: "red",
    Phase.EXPIRED: "dim",
}


def claims_table(claims: Sequence[Claim], now: datetime, *, with_namespace: bool) -> Table:
    headers = ("NAMESPACE", "NAME", "CLASS", "COUNT", "PHASE", "NODE", "USED-BY", "WAITING", "AGE", "ENDS")
    first = 0 if with_namespace else 1
    # The column is there only where it says something.
    last = None if any(map(end_of, claims)) else -1
    rows: list[tuple[Cell, ...]] = []
    for claim in claims:
        order = (claim.namespace, claim.name, claim.class_name, claim.count)
        reason = Text(claim.waiting.reason, "yellow") if claim.waiting else None
        user = f"reservation/{reservation_of(claim)}" if claim.reservation else user_of(claim)
        times = age(now - claim.created), stamp_or_none(end_of(claim))
        rows.append((*order, phase_of(claim), claim.node, user, reason, *times)[first:last])
    return Table(headers[first:last], rows)


def summary(claim: Claim) -> dict[str, Any]:
    waiting = claim.waiting
    return {
        "namespace": claim.namespace,
        "name": claim.name,
        "className": claim.class_name,
        "count": claim.count,
        "phase": claim.status.phase or Phase.PENDING,
        "releasing": claim.deleted is not None,
        "nodeName": claim.status.node_name,
        "usedBy": user_of(claim),
        "heldSince": claim.status.held_since if claim.holds else None,
        "waiting": {"reason": waiting.reason, "message": waiting.message} if waiting else None,
        "reservation": reservation_of(claim),
        "onDemand": claim.origin is not None,
        "spot": claim.spot,
        **ends_summary(claim),
    }


def reservation_of(claim: Claim) -> str | None:
    """For a block: its reservation's name."""
    return claim.reservation.partition("/")[2] or None


def phase_of(claim: Claim) -> Text:
    phase = claim.status.phase or Phase.PENDING
    return Text(phase.value + (",Spot" if claim.spot else "") + (",Releasing" if claim.deleted else ""), _STYLES[phase])


def user_of(claim: Claim) -> str | None:
    user = claim.status.attached_to
    if not user:
        return None
    return f"vm/{user.vmi}" if user.vmi else f"pod/{user.pod}"


def workload_of(pod: Pod) -> str:
    """People know a launcher by its VM."""
    owner = pod.controller
    return f"vm/{owner.name}" if owner and owner.kind == kinds.VMI.name else f"pod/{pod.name}"


def age(span: timedelta) -> str:
    seconds = max(int(span.total_seconds()), 0)
    size, unit = next((each for each in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= 2 * each[0]), (1, "s"))
    return f"{seconds // size}{unit}"
