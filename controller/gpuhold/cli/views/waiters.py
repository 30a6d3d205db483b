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
UNANSWERED = "Unanswered"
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
        where = "on every node" if pod.free_shares else "on its claims' node"
        message = f"the scheduler refuses it {where}: {scheduler_says(pod)}"
        return Waiter(name, UNSCHEDULABLE, message) if pod.unschedulable else None
    refusal = check_pod(view, binder_config(view), consumer, pod if sees_all else _with_visible_volumes(view, pod))
    if refusal := refusal or stop_of(view, pod.namespace):
        return Waiter(name, refusal.reason.value, refusal.message)
    for key in consumer.claim_keys():
        if (claim := view.claims.get(key)) and claim.waiting:
            return Waiter(name, claim.waiting.reason, f"claim {claim.name}: {claim.waiting.message}")
    return Waiter(name, UNANSWERED, ASK_DOCTOR)


def scheduler_says(pod: Pod) -> str:
    """Its message, with our words for each share."""

    def in_words(found: re.Match[str]) -> str:
        share = parse_share(found[1])
        if share.reservation:
            return f"node(s) had no room in reservation {share.reservation.partition('/')[2]}"
        return f"node(s) had too few free units of class {share.class_name}"

    return re.sub(rf"Insufficient ({re.escape(PREFIX)}[^\s,]*)", in_words, pod.scheduler_message)


def other_gate_fix(waiter: Waiter) -> str:
    return f"have whatever set the other gate of {waiter.name}, such as Kueue, admit it"


def _with_visible_volumes(view: View, pod: Pod) -> Pod:
    """What a tenant may not read would seem to be missing."""
    readable = view.availability(kinds.VOLUME_CLAIM) is not Availability.UNREADABLE
    missing = tuple(key for key in pod.constraints.volume_claims if readable and key not in view.volume_claims)
    return replace(pod, constraints=replace(pod.constraints, volume_claims=missing))
