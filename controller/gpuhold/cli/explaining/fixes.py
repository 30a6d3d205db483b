"""What would get a claim its units. Each fix works by itself."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import datetime

from gpuhold.api.claims import Claim
from gpuhold.api.names import SPOT_PRIORITY_CLASS, Reason
from gpuhold.cli.explaining.budgets import Budgets, raises
from gpuhold.cli.output import plural
from gpuhold.cli.views.claims import user_of
from gpuhold.cli.views.classes import largest_order
from gpuhold.cli.views.stops import STOPS, stop_fixes
from gpuhold.cli.views.waiters import (
    ASK_DOCTOR,
    NO_IDLE_GPUS,
    PREEMPTING,
    UNANSWERED,
    UNSCHEDULABLE,
    WAIT_FOR_THEM,
    Waiter,
    other_gate_fix,
)
from gpuhold.rules.cache.line import rank_of
from gpuhold.rules.cache.sets import find_set
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.verdicts import Verdict, units_by_class

# The reasons that another node can cure.
_ABOUT_NODES = (Reason.CAPACITY, Reason.CORDONED, Reason.DISPLACED, Reason.NODE_AFFINITY, Reason.NODE_REJECTED)


def claim_fixes(view: View, claim: Claim, budgets: Budgets, nodes: Sequence[Verdict] | None) -> list[str]:
    """Beyond the advice in the binder's own message. `nodes` is None for a user who may not see them."""
    if is_with_the_scheduler(view, claim):
        return []
    if claim.deleted:
        user = "the reservation's pods on its node" if claim.reservation and view.is_in_use(claim) else user_of(claim)
        return [f"stop {user}; the claim goes when that has ended"] if user else [ASK_DOCTOR]
    if not claim.waiting:
        if not claim.holds:
            return [ASK_DOCTOR]
        own = [each for each in nodes or () if each.node == claim.node and each.obstacles]
        return [", and ".join(obstacle.fix for obstacle in each.obstacles) for each in own]
    steps = raises(budgets)
    if nodes is not None and (claim.waiting.reason in _ABOUT_NODES or steps):
        steps += _to_get_a_node(view, claim, nodes)
    fixes = [", and ".join(steps)] if steps else []
    if claim.waits_for(Reason.BUDGET):
        how = "stop pods, or release claims," if claim.on_demand else "release claims"
        fixes.append(f"{how} under the same budget; 'kubectl gpu claims -n {claim.namespace}' lists yours")
    if claim.waits_for(Reason.CAPACITY) and not claim.consumer_uid:
        fixes += _order_less(view, claim, budgets, nodes)
        if nodes is None and not claim.lifetime.end(claim.created):
            fixes += _with_an_end(view, claim)
        fixes += _wait(claim, nodes)
    return fixes


def is_with_the_scheduler(view: View, claim: Claim) -> bool:
    """Whether it belongs to an on-demand pod that has passed our gate, and has no node yet."""
    pods = view.ungated_pods(claim.origin.uid) if claim.origin and claim.on_demand and claim.is_order else ()
    return any(not pod.node for pod in pods)


def waiter_fixes(view: View, waiter: Waiter, claims: Sequence[Claim], namespace: str, now: datetime) -> list[str]:
    """For what is the pod's own trouble, and not that of its claims. The other messages carry their fix."""
    if waiter.reason in STOPS:
        return stop_fixes(view, namespace, now)
    if waiter.reason == NO_IDLE_GPUS:
        return [
            "wait: it starts by itself once enough GPUs are idle on a node that suits it",
            f"create {waiter.name} again without priorityClassName {SPOT_PRIORITY_CLASS}, to order GPUs that it keeps",
        ]
    return list(filter(None, [_waiter_fix(waiter, claims)]))


def _waiter_fix(waiter: Waiter, claims: Sequence[Claim]) -> str | None:
    if waiter.reason == Reason.CLAIM_IN_USE:
        if users := sorted({user for claim in claims if (user := user_of(claim)) and user != waiter.name}):
            return f"stop {' and '.join(users)}; of those that wait, the oldest starts next"
    elif waiter.reason == UNSCHEDULABLE:
        node = "a node of its class" if any(claim.on_demand for claim in claims) else "the node"
        return f"create {waiter.name} again without what the scheduler refuses, or make room for it on {node}"
    elif waiter.reason == Reason.OTHER_GATE:
        return other_gate_fix(waiter)
    elif waiter.reason == PREEMPTING:
        return WAIT_FOR_THEM
    elif waiter.reason == UNANSWERED:
        return ASK_DOCTOR
    return None


def _to_get_a_node(view: View, claim: Claim, nodes: Sequence[Verdict]) -> list[str]:
    nearest = next((each for each in nodes if each.is_candidate), None)
    if not nearest:
        units = " and ".join(f"{count} of {name}" for name, count in sorted(units_by_class(view, claim).items()))
        return [f"add a node with {units}" + (" that the claim's nodeSelector selects" if claim.node_selector else "")]
    steps = [obstacle.fix for obstacle in nearest.obstacles]
    ahead = bisect_left(view.lines.of(claim.class_name), rank_of(claim, view.priority_of(claim.namespace)))
    is_earmarked = nearest.free >= claim.count and view.earmarked_units(nearest.node, claim.class_name)
    if steps and ahead and not (claim.holds or is_earmarked):
        steps.append(f"add to that what {plural(ahead, 'order')} ahead in line may take first")
    return steps


def _order_less(view: View, claim: Claim, budgets: Budgets, nodes: Sequence[Verdict] | None) -> Iterator[str]:
    gpu_class, claim_set = view.classes.get(claim.class_name), find_set(view, claim.ref)
    if not gpu_class or len(claim_set.claims) > 1 or claim.reservation:
        return
    if nodes is None:
        # The class's figure knows nothing of the claim's nodeSelector.
        largest, how = largest_order(gpu_class) or 0, " without a nodeSelector" if claim.node_selector else ""
    else:
        largest, how = max((_left_for(view, claim, each) for each in nodes if each.lacks_only_units), default=0), ""
    largest = min(largest, claim.count - max((each["over"] for each in budgets), default=0))
    if largest <= 0 or (largest == claim.count and not how):
        return
    count = f"{largest} or fewer" if largest > 1 else "1"
    if claim.on_demand:
        yield f"create its pod or VM again, asking for {count} in its resources or its claimTemplate"
    elif claim.origin:
        yield f"create its pod or VM again with a count of {count} in the claimTemplate"
    else:
        # A pod's request cannot change.
        again = ", and create the pods and VMs that wait for it again" if claim_set.consumers else ""
        yield f"release it and order {count}{how}{again}"


def _left_for(view: View, claim: Claim, node: Verdict) -> int:
    """Its own earmarks go when it is released."""
    earmarks = view.earmarks_on(node.node, claim.class_name)
    return node.free - sum(each.units[node.node] for each in earmarks if each.owner != claim.ref)


def _with_an_end(view: View, claim: Claim) -> Iterator[str]:
    """A tenant sees no bookings. They are the likely cause if the class says that the order would fit."""
    gpu_class = view.classes.get(claim.class_name)
    if gpu_class and not claim.node_selector and (largest_order(gpu_class) or 0) >= claim.count:
        yield "if the free units are booked for later, release it and order it with --for or --until"


def _wait(claim: Claim, nodes: Sequence[Verdict] | None) -> Iterator[str]:
    if nodes is None:
        yield "ask your administrator whether any node can take it; if one can, it is placed as soon as that has room"
    elif any(each.is_only_busy for each in nodes):
        yield "wait: it is placed by itself as soon as a node has room"
