"""What a new order must pass before it gets a node. To add a check, write a function here and list it in ORDER_CHECKS.

The binder and the claim webhook both ask here. The first check that fails gives the reason.
"""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

from gpuhold.api import kinds
from gpuhold.api.catalog import GPUClass
from gpuhold.api.claims import Claim
from gpuhold.api.cozystack import tenant_chain
from gpuhold.api.names import GROUP, TOTAL, VGPU_LABEL, Reason
from gpuhold.api.reservations import Reservation
from gpuhold.rules.cache.view import Availability, View
from gpuhold.rules.fit.budgets import describe_scope, limits_on, stop_refusal, tenant_of
from gpuhold.rules.fit.clearing import find_clearing
from gpuhold.rules.fit.demand import demand_of
from gpuhold.rules.fit.lifetimes import duration_refusal, end_of_order
from gpuhold.rules.fit.search import find_node
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.fit.wake_conditions import NodeFits, UseFalls, WakeCondition
from gpuhold.rules.output.refusals import Refusal, no_capacity
from gpuhold.rules.output.wording import units_of


class Failure(NamedTuple):
    refusal: Refusal
    # A change to the claim, its class, its namespace or its budgets always brings a new check. So does this.
    wake_on: tuple[WakeCondition, ...] = ()


# The trial has the orders that are being admitted together with this one.
OrderCheck = Callable[[Trial, Claim, GPUClass], Failure | None]


def class_is_on_sale(trial: Trial, claim: Claim, gpu_class: GPUClass) -> Failure | None:
    if gpu_class.deleted:
        return _fail(Reason.CLASS_DELETED, claim, "cannot be ordered: the class is being withdrawn; choose another")
    return None


def count_is_allowed(trial: Trial, claim: Claim, gpu_class: GPUClass) -> Failure | None:
    if claim.count > gpu_class.max_count:
        return _fail(Reason.MAX_COUNT, claim, f"exceed the class's maxCount of {gpu_class.max_count}; order fewer")
    return None


def namespace_may_use_vgpus(trial: Trial, claim: Claim, gpu_class: GPUClass) -> Failure | None:
    """Only Cozystack has this entitlement."""
    if gpu_class.spec.mode != "vgpu" or trial.view.availability(kinds.WORKLOAD) is Availability.ABSENT:
        return None
    namespace = trial.view.namespaces.get(claim.namespace)
    if namespace and namespace.labels.get(VGPU_LABEL) == "true":
        return None
    problem = f"cannot be ordered without the namespace label {VGPU_LABEL}=true; ask your administrator"
    return _fail(Reason.NOT_ENTITLED, claim, problem)


def tenant_quotas_are_usable(trial: Trial, claim: Claim, gpu_class: GPUClass) -> Failure | None:
    view, resource = trial.view, gpu_class.resource
    if view.availability(kinds.HELM_RELEASE) is Availability.UNREADABLE and tenant_chain(claim.namespace):
        order = units_of(claim.count, claim.class_name)
        message = f"the binder cannot list the tenants' quotas, so {order} cannot be checked; tell your administrator"
        return Failure(Refusal(Reason.BUDGETS_UNAVAILABLE, message))
    for scope in view.ledger.scopes(claim.namespace):
        if tenant := tenant_of(view, scope):
            quota = describe_scope(scope, claim.namespace)
            if tenant.unreadable:
                problem = f"cannot be checked: {tenant.unreadable} in {quota} is unreadable; have it corrected"
                return _fail(Reason.BUDGETS_UNAVAILABLE, claim, problem)
            if resource in tenant.raw_limits and tenant.limits.keys().isdisjoint([gpu_class.name, TOTAL]):
                problem = (
                    f"cannot be ordered while {quota} limits only the raw resource {resource}, "
                    f"to {tenant.raw_limits[resource]}; add {GROUP}/{gpu_class.name} or {GROUP}/{TOTAL} to it"
                )
                return _fail(Reason.RAW_KEY, claim, problem)
    return None


def no_budget_is_stopped(trial: Trial, claim: Claim, gpu_class: GPUClass) -> Failure | None:
    refusal = stop_refusal(trial.view, claim.namespace)
    return Failure(refusal) if refusal else None


def budgets_have_room(trial: Trial, claim: Claim, gpu_class: GPUClass) -> Failure | None:
    exceeded = [] if claim.spot else list(overruns(trial, claim, gpu_class))
    if not exceeded:
        return None
    # Keep the reason that the claim already gives while it is true, so that other people's orders rewrite nothing.
    if (
        claim.waits_for(Reason.CAPACITY)
        and not trial.view.calendar.bookings
        and (no_node := _lacks_capacity(trial.view, claim))
    ):
        return no_node
    given = claim.waiting.message if claim.waiting else None
    return next((each for each in exceeded if each.refusal.message == given), exceeded[0])


ORDER_CHECKS: tuple[OrderCheck, ...] = (
    class_is_on_sale,
    count_is_allowed,
    namespace_may_use_vgpus,
    tenant_quotas_are_usable,
    no_budget_is_stopped,
    budgets_have_room,
)


def check_order(trial: Trial, claim: Claim) -> Failure | None:
    """Everything but capacity, which is a matter of the claim's whole set."""
    gpu_class = trial.view.classes.get(claim.class_name)
    if not gpu_class:
        problem = "cannot be ordered: there is no such class; 'kubectl get gpuclasses' lists them"
        return _fail(Reason.CLASS_NOT_FOUND, claim, problem)
    for check in ORDER_CHECKS:
        if failure := check(trial, claim, gpu_class):
            return failure
    return None


def check_end(view: View, order: Claim | Reservation, start: datetime) -> Failure | None:
    refusal = duration_refusal(view, order, start, end_of_order(view, order, start))
    return Failure(refusal) if refusal else None


def order_refusal(view: View, claim: Claim, now: datetime) -> Refusal | None:
    """Why an order could not be bound by itself right now."""
    failure = check_end(view, claim, now) or check_order(Trial(view), claim)
    if (
        not failure
        and (failure := _lacks_capacity(view, claim, now))
        and find_clearing(view, demand_of(view, [claim], now=now))
    ):
        return None
    return failure.refusal if failure else None


def _lacks_capacity(view: View, claim: Claim, now: datetime | None = None) -> Failure | None:
    demand = demand_of(view, [claim], now=now)
    if find_node(Trial(view), demand):
        return None
    return Failure(no_capacity([claim], view.closing_taints(claim.class_name)), (NodeFits(demand),))


def overruns(trial: Trial, claim: Claim, gpu_class: GPUClass) -> Iterator[Failure]:
    for limit in limits_on(trial.view, claim.namespace, gpu_class):
        tentative = sum(trial.tentative_use(limit.scope, use) for use in limit.uses)
        has_room = UseFalls(limit.scope, limit.uses, limit.units - claim.count - tentative)
        if not has_room.is_met(trial.view):
            problem = (
                f"would exceed {describe_scope(limit.scope, claim.namespace)}, "
                f"which allows {limit.units} for {limit.key}; release a claim or ask for a higher limit"
            )
            yield _fail(Reason.BUDGET, claim, problem, has_room)


def _fail(reason: Reason, claim: Claim, problem: str, *wake_on: WakeCondition) -> Failure:
    return Failure(Refusal(reason, f"{units_of(claim.count, claim.class_name)} {problem}"), wake_on)
