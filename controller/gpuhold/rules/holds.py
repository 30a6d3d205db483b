"""What happens to holds while nothing new is ordered: renames, losses, cordons, split sets and Lost claims."""

from msgspec.structs import replace

from gpuhold.api.claims import Claim
from gpuhold.api.names import Reason
from gpuhold.rules import status
from gpuhold.rules.decision import Decision, Stage, Trouble, Turn
from gpuhold.rules.placement import describe_need, room_gates
from gpuhold.rules.waiting import Refusal


def keep_holds(decision: Decision) -> None:
    holding = [claim for claim in decision.members if claim.holds]
    if holding:
        turn = min(Turn.of(Stage.MOVE, claim) for claim in holding)
        for step in (_lose_running, _adopt_new_name, _evacuate, _move_or_gather):
            step(decision, holding, turn)
            if decision.writes:
                return


def _lose_running(decision: Decision, holding: list[Claim], _: Turn) -> None:
    for claim in holding:
        if decision.troubles.get(claim.key) is Trouble.NODE_DOWN and decision.store.is_running(claim):
            decision.set_status(claim, status.lost(claim.status, decision.now), "lost", _down(claim))


def _adopt_new_name(decision: Decision, holding: list[Claim], turn: Turn) -> None:
    store = decision.store
    for claim in holding:
        gpu_class = store.classes.get(claim.class_name)
        renamed = gpu_class is not None and gpu_class.resource != claim.resource
        if gpu_class and renamed and store.room(claim.node, gpu_class.resource) >= claim.count:
            decision.turn = turn
            decision.set_status(claim, replace(claim.status, resource_name=gpu_class.resource), "renamed")
            return  # The next claim must see this one's booking.


def _evacuate(decision: Decision, holding: list[Claim], turn: Turn) -> None:
    movable = [claim for claim in holding if not decision.store.is_pinned(claim)]
    node = next((claim.node for claim in movable if decision.is_doomed(claim)), None)
    if node is None:
        return
    stranded = [claim for claim in movable if claim.node == node]
    if len(stranded) < sum(claim.node == node for claim in holding):
        # Part of the set runs there, so only what has to leave does.
        stranded = [claim for claim in stranded if decision.is_doomed(claim)]
    # A split set that fits nowhere whole still keeps what it can.
    for members in (holding, stranded):
        if target := decision.find_node(members):
            decision.place(members, target, turn)
            return
    decision.turn = turn
    for claim in stranded:
        lost = status.detached(status.lost(claim.status, decision.now))
        decision.set_status(claim, lost, "lost", decision.no_room(stranded))


def _move_or_gather(decision: Decision, holding: list[Claim], turn: Turn) -> None:
    store = decision.store
    kept = {claim.node for claim in holding if store.is_pinned(claim) or decision.stays(claim)}
    draining = [claim for claim in holding if claim.node not in kept and decision.is_draining(claim)]
    displaced = [
        claim
        for claim in holding
        if decision.troubles.get(claim.key) is Trouble.DISPLACED and not store.is_pinned(claim)
    ]
    if not (draining or displaced or len({claim.node for claim in holding}) > 1):
        return
    leaving = {claim.node for claim in draining}
    if target := decision.find_node(holding, lambda node: node.name not in leaving):
        decision.place(holding, target, turn)
    if not decision.writes:
        decision.watch(room_gates(holding), turn)
        decision.wait(displaced, was_displaced(holding), turn)
        decision.wait(draining, is_cordoned(holding), turn)


def rebind_lost(decision: Decision) -> None:
    """Budgets are not asked: a Lost claim has counted against them all along."""
    members = [claim for claim in decision.members if claim.status.counts]
    lost = [claim for claim in members if claim.lost]
    if not lost:
        return
    turn = min(Turn.of(Stage.LOST, claim) for claim in lost)
    attached = [claim for claim in lost if claim.consumer_uid]
    returning = next((claim for claim in attached if _can_return(decision, claim)), None)
    if returning:
        decision.turn = turn
        back = status.placed(returning.status, returning.node, returning.resource, decision.now)
        decision.hold(returning, back, "returned")
    elif attached:
        decision.wait(lost, _down(attached[0]), turn)
    elif target := decision.find_node(members):
        decision.place(members, target, turn)
    else:
        decision.wait(lost, decision.no_room(members), turn)


def _can_return(decision: Decision, claim: Claim) -> bool:
    store = decision.store
    node = store.nodes.get(claim.node)
    # While the claim is Lost, its own pod counts as raw.
    own_pod = max(store.ledger.account(claim.node, claim.resource).balances.get(claim.consumer_uid, 0), 0)
    fits = store.room(claim.node, claim.resource) + own_pod >= claim.count
    return node is not None and node.ready and fits and store.is_running(claim)


def _down(claim: Claim) -> Refusal:
    message = (
        f"the node that held {describe_need([claim])} for claim {claim.name} went down while in use; "
        "the hold returns with the node, or is placed elsewhere once the VM or pod has ended"
    )
    return Refusal(Reason.CAPACITY, message)


def is_cordoned(members: list[Claim]) -> Refusal:
    message = (
        f"the node is cordoned or tainted, and {describe_need(members)} cannot move to another now; "
        "the hold is kept, and is usable again when the node returns or the claim can move"
    )
    return Refusal(Reason.CORDONED, message)


def was_displaced(members: list[Claim]) -> Refusal:
    message = (
        f"a pod without a claim is using held GPUs, and {describe_need(members)} cannot move to another node now; "
        "the hold is usable again when that pod ends; ask your administrator to forbid raw GPU requests"
    )
    return Refusal(Reason.DISPLACED, message)
