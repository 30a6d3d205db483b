"""Released pods that cannot start on the node they are pinned to. A pin is final, so the cure is a new pod."""

from datetime import timedelta

from msgspec.structs import replace

from gpuhold.api import kinds
from gpuhold.api.claims import Claim, Rejection
from gpuhold.api.names import Reason
from gpuhold.api.nodes import Node
from gpuhold.api.pods import Consumer, Pod
from gpuhold.rules.decision import Decision, Stage, Trouble, Turn
from gpuhold.rules.holds import is_cordoned, was_displaced
from gpuhold.rules.placement import describe_need, rejected_nodes, room_gates
from gpuhold.rules.pod_fit import is_usable, is_wanted
from gpuhold.rules.status import whole_seconds
from gpuhold.rules.store import Store
from gpuhold.rules.waiting import Refusal
from gpuhold.rules.writes import Notice, delete

# Long enough for the scheduler to preempt, or for a finishing pod to leave.
PATIENCE = timedelta(seconds=30)
REJECTION = timedelta(minutes=10)


def recover_pins(decision: Decision) -> None:
    for consumer in decision.group.consumers:
        claims = [claim for claim in decision.group.claims if claim.consumer_uid == consumer.uid]
        pods = decision.store.released_pods(consumer.uid)
        if claims and pods and not any(pod.node or pod.deleted for pod in pods):
            _recover(decision, consumer, pods[0], claims)
            if decision.writes:
                return


def _recover(decision: Decision, consumer: Consumer, pod: Pod, claims: list[Claim]) -> None:
    store, now = decision.store, decision.now
    node = store.nodes.get(claims[0].node)
    if node is None or any(claim.lost or decision.is_doomed(claim) for claim in claims):
        _delete(decision, consumer, pod, "its node has lost the GPUs")
        return
    since = store.unschedulable_since.get(pod.uid)
    if not node.cordoned:
        # A node that is down or short for a moment has the grace period, not the scheduler's patience.
        if since is None or not node.ready:
            return
        if any(_is_short(store, claim) for claim in claims):
            decision.wake(now + PATIENCE)  # A shortage can also end because other claims leave.
            return
        # The claims remember across a restart that the patience has run out.
        if since + PATIENCE > now and not any(claim.waits_for(Reason.NODE_REJECTED) for claim in claims):
            decision.wake(since + PATIENCE)
            return

    free = _is_recreated_at_no_cost(store, consumer)
    if free and _fits_elsewhere(decision, pod, claims, node):
        unmarked = [claim for claim in claims if node.name not in rejected_nodes([claim], now)]
        if node.cordoned or not unmarked:
            _delete(
                decision, consumer, pod, "its node is cordoned" if node.cordoned else "the scheduler refuses its node"
            )
        else:
            rejection = Rejection(node.name, whole_seconds(now) + REJECTION, "Unschedulable")
            for claim in unmarked:
                rejections = (*(claim.status.rejected_nodes or ()), rejection)
                decision.set_status(claim, replace(claim.status, rejected_nodes=rejections), "rejected node")
        return

    if node.cordoned:
        refusal = is_cordoned(claims)
    elif any(decision.troubles.get(claim.key) is Trouble.DISPLACED for claim in claims):
        refusal = was_displaced(claims)
    else:
        refusal = _rejected(claims, free)
    decision.wait(claims, refusal._replace(gates=room_gates(claims) if free else ()), Turn.of(Stage.MOVE, consumer))
    decision.notices.append(Notice(consumer, refusal.reason.value, f"claim {claims[0].name}: {refusal.message}"))


def _is_short(store: Store, claim: Claim) -> bool:
    return store.served(claim.node, claim.resource) < store.ledger.account(claim.node, claim.resource).held


def _fits_elsewhere(decision: Decision, pod: Pod, claims: list[Claim], pinned: Node) -> bool:
    store = decision.store
    avoided = rejected_nodes(claims, decision.now) | {pinned.name}

    def accepts(node: Node) -> bool:
        return node.name not in avoided and is_usable(store, pod, claims, node) and is_wanted(store, pod, node)

    members = [claim for claim in decision.members if claim.holds]
    return decision.find_node(members, accepts, ignoring_pins_of=pod.consumer_uid) is not None


def _is_recreated_at_no_cost(store: Store, consumer: Consumer) -> bool:
    """A Job counts a deleted pod as a failure, and nothing brings back a bare one."""
    owner = consumer.controller
    if owner and owner.kind == kinds.VM.name:
        return _run_strategy(store, consumer) in ("Always", "RerunOnFailure")
    return owner is not None and owner.kind != "Job"


def _run_strategy(store: Store, consumer: Consumer) -> str:
    vm = store.vms.get(consumer.key)
    return vm.run_strategy if vm and consumer.controller and vm.uid == consumer.controller.uid else ""


def _delete(decision: Decision, consumer: Consumer, pod: Pod, cause: str) -> None:
    """The delete names the pod's version, so it fails if the pod has reached a node meanwhile."""
    write = delete(pod, "deleted pinned pod")
    write.notice = Notice(consumer, "PodDeleted", f"deleted pod {pod.name}, which had not started: {cause}")
    if _run_strategy(decision.store, consumer) == "Once":
        # Such a VM leaves a failed VMI alone, but replaces a deleted one.
        write.then = delete(consumer, "deleted VMI", any_version=True)
    decision.writes.append(write)


def _rejected(claims: list[Claim], recreated: bool) -> Refusal:
    advice = "it moves when another node has room" if recreated else "delete it and create it again with less"
    message = (
        f"the scheduler refuses the pod on the node that holds {describe_need(claims)}; "
        f"a hold reserves no CPU or memory, and the pod's own events say what is short; {advice}"
    )
    return Refusal(Reason.NODE_REJECTED, message)
