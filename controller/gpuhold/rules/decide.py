"""The decision for one set, step by step."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import replace

from gpuhold.rules.decision import Decision, Stage, Trouble, Turn
from gpuhold.rules.holds import keep_holds, rebind_lost
from gpuhold.rules.policy import Policy
from gpuhold.rules.recovery import recover_pins
from gpuhold.rules.sets import ClaimSet
from gpuhold.rules.start import start_consumers
from gpuhold.rules.store import Store
from gpuhold.rules.upkeep import keep_up


def decide(store: Store, policy: Policy, troubles: Mapping[str, Trouble], group: ClaimSet, now: datetime) -> Decision:
    """The first step that writes ends it: the set is looked at again when those writes are settled."""
    decision = Decision(store, policy, troubles, group, now)
    for step in (keep_up, recover_pins, start_consumers, keep_holds, rebind_lost, place_orders, explain):
        step(decision)
        if decision.writes:
            break
    return decision


def place_orders(decision: Decision) -> None:
    members = decision.members
    orders = decision.admit(each for each in members if not each.status.counts and each.key not in decision.waiting)
    if not orders:
        return
    turn = min(Turn.of(Stage.ORDER, claim) for claim in orders)
    admitted = {claim.key for claim in orders}
    together = [claim for claim in members if claim.status.counts or claim.key in admitted]
    if node := decision.find_node(together):
        decision.place(together, node, turn)
    else:
        decision.wait(orders, decision.no_room(together), turn)


def explain(decision: Decision) -> None:
    """Nothing is to be placed. Say why, and finish the paperwork of lost holds."""
    for claim in decision.members:
        status, refusal = claim.status, decision.waiting.get(claim.key)
        decision.wake_when_rejections_end(claim)
        if not decision.store.is_recorded(claim):
            decision.record(claim)
        elif refusal or claim.key not in decision.waiting:
            if status.held_until:
                status = replace(status, recorded_hold=status.hold_number)
            decision.set_status(claim, status, "waiting" if refusal else "updated", refusal)
