"""The checks that a new order must pass. The binder, the webhook and `kubectl gpu` all ask here."""

from collections.abc import Mapping

from gpuhold.api import kinds
from gpuhold.api.claims import Claim
from gpuhold.api.names import VGPU_LABEL, Reason
from gpuhold.rules.budgets import overruns, tenant_refusal
from gpuhold.rules.placement import choose_node, no_capacity
from gpuhold.rules.store import Availability, Store
from gpuhold.rules.waiting import Refusal, units_of

DISABLED = Refusal(
    Reason.DISABLED, "the binder runs with --enable-gpu=false and places nothing; ask your administrator"
)


def order_refusal(store: Store, claim: Claim) -> Refusal | None:
    """Why an order could not be bound by itself right now."""
    return policy_refusal(store, claim, {}) or (None if choose_node(store, [claim]) else no_capacity([claim]))


def policy_refusal(store: Store, claim: Claim, alongside: Mapping[str, int]) -> Refusal | None:
    """Every check but capacity. `alongside` has the units, by class, that are ordered with it."""
    order = units_of(claim.count, claim.class_name)
    gpu_class = store.classes.get(claim.class_name)
    if not gpu_class:
        message = f"{order} cannot be ordered: there is no such class; 'kubectl get gpuclasses' lists them"
        return Refusal(Reason.CLASS_NOT_FOUND, message)
    if gpu_class.deleted:
        return Refusal(Reason.CLASS_DELETED, f"{order} cannot be ordered: the class is being withdrawn; choose another")
    if claim.count > gpu_class.max_count:
        return Refusal(Reason.MAX_COUNT, f"{order} exceed the class's maxCount of {gpu_class.max_count}; order fewer")
    if gpu_class.spec.mode == "vgpu" and not _may_use_vgpus(store, claim.namespace):
        message = f"{order} cannot be ordered without the namespace label {VGPU_LABEL}=true; ask your administrator"
        return Refusal(Reason.NOT_ENTITLED, message)
    return tenant_refusal(store, claim, gpu_class) or _steadiest(
        store, claim, list(overruns(store, claim, gpu_class, alongside))
    )


def _may_use_vgpus(store: Store, name: str) -> bool:
    if store.availability(kinds.WORKLOAD) is Availability.ABSENT:
        return True
    namespace = store.namespaces.get(name)
    return namespace is not None and namespace.labels.get(VGPU_LABEL) == "true"


def _steadiest(store: Store, claim: Claim, over_budget: list[Refusal]) -> Refusal | None:
    """Keep to the reason already given while it is true, so that other people's orders rewrite nothing."""
    if not over_budget:
        return None
    given = claim.waiting
    if given and given.reason == Reason.CAPACITY and not choose_node(store, [claim]):
        return no_capacity([claim])
    return next((each for each in over_budget if given and each.message == given.message), over_budget[0])
