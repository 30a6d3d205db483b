"""Pods and VMs that have not started on their claims, and why."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from gpuhold.api import kinds
from gpuhold.api.claims import Claim
from gpuhold.api.pods import Consumer, Pod
from gpuhold.api.shares import PREFIX, parse_share
from gpuhold.cli.views.claims import workload_of
from gpuhold.cli.views.occupancy import binder_config
from gpuhold.cli.views.stops import stop_of
from gpuhold.rules.cache.view import Availability, View
from gpuhold.rules.fit.pod_checks import check_pod

UNSCHEDULABLE = "Unschedulable"
PREEMPTING = "Preempting"
NO_IDLE_GPUS = "NoIdleGPUs"
UNANSWERED = "Unanswered"
WAIT_FOR_THEM = "wait: it starts by itself once they have left, and a spot pod gets at most 30 s for that"
ASK_DOCTOR = "the binder has not dealt with it; an administrator can find out why with 'kubectl gpu doctor'"


class Waiter(NamedTuple):
    # Such as pod/train or vm/desktop.
    name: str
    reason: str
    message: str


def waiters_of(view: View, claim: Claim, *, sees_all: bool) -> list[Waiter]:
    """Oldest first, which is the order in which they get it."""
    named = (view.get(ref) for ref in view.named_by[claim.key])
    consumers = sorted(
        (each for each in named if isinstance(each, Consumer)), key=lambda each: (each.created, each.key)
    )
    return [waiter for each in consumers if (waiter := waiter_of(view, each, sees_all=sees_all))]


def waiter_of(view: View, consumer: Consumer, *, sees_all: bool) -> Waiter | None:
    name = workload_of(consumer) if isinstance(consumer, Pod) else f"vm/{consumer.name}"
    pod = next((each for each in view.pods_of(consumer.uid) if not (each.node or each.finished or each.deleted)), None)
    if not pod:
        return None
    if not pod.gated:
        return preempting(name, pod) or _refused_by_the_scheduler(name, pod)
    refusal = check_pod(view, binder_config(view), consumer, pod if sees_all else _with_visible_volumes(view, pod))
    if refusal := refusal or stop_of(view, pod.namespace):
        return Waiter(name, refusal.reason.value, refusal.message)
    for key in consumer.claim_keys():
        if (claim := view.claims.get(key)) and claim.waiting:
            return Waiter(name, claim.waiting.reason, f"claim {claim.name}: {claim.waiting.message}")
    return Waiter(name, UNANSWERED, ASK_DOCTOR)


def preempting(name: str, pod: Pod) -> Waiter | None:
    """Such a pod stays Unschedulable until the others have left."""
    message = f"the scheduler has chosen node {pod.nominated_node}, where spot or other lower pods have yet to leave"
    return Waiter(name, PREEMPTING, message) if pod.nominated_node else None


def _refused_by_the_scheduler(name: str, pod: Pod) -> Waiter | None:
    if not pod.unschedulable:
        return None
    shares = {share: parse_share(share) for share in pod.shares}
    lacking = {each.rstrip(".") for each in re.findall(r"Insufficient ([^\s,]+)", pod.scheduler_message)}
    if busy := [each.class_name for share, each in shares.items() if each.spot and lacking & {share, each.resource}]:
        message = f"it is a spot pod, and too few GPUs of class {busy[0]} are idle: {scheduler_says(pod)}"
        return Waiter(name, NO_IDLE_GPUS, message)
    where = "on every node" if pod.class_shares else "on its claims' node"
    return Waiter(name, UNSCHEDULABLE, f"the scheduler refuses it {where}: {scheduler_says(pod)}")


def scheduler_says(pod: Pod) -> str:
    """Its message, with our words for each share."""

    def in_words(found: re.Match[str]) -> str:
        share = parse_share(found[1])
        if share.reservation:
            return f"node(s) had no room in reservation {share.reservation.partition('/')[2]}"
        return f"node(s) had too few {'spot' if share.spot else 'free'} units of class {share.class_name}"

    # The scheduler's claims are those of DRA, and would be taken for ours.
    message = re.sub(r" no new claims to deallocate,?", "", pod.scheduler_message)
    return re.sub(rf"Insufficient ({re.escape(PREFIX)}[^\s,]*[^\s,.])", in_words, message)


def other_gate_fix(waiter: Waiter) -> str:
    return f"have whatever set the other gate of {waiter.name}, such as Kueue, admit it"


def _with_visible_volumes(view: View, pod: Pod) -> Pod:
    """What a tenant may not read would seem to be missing."""
    readable = view.availability(kinds.VOLUME_CLAIM) is not Availability.UNREADABLE
    missing = tuple(key for key in pod.constraints.volume_claims if readable and key not in view.volume_claims)
    return replace(pod, constraints=replace(pod.constraints, volume_claims=missing))
