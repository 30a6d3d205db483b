"""Whether an order fits the budgets that cover its namespace."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpuhold.api import kinds
from gpuhold.api.catalog import GPUClass
from gpuhold.api.claims import Claim
from gpuhold.api.cozystack import Tenant, tenant_chain, tenant_release_key
from gpuhold.api.names import GROUP, TOTAL, Reason
from gpuhold.rules.ledger import BUDGET_SCOPE, TENANT_SCOPE, Scope
from gpuhold.rules.store import Availability, Store
from gpuhold.rules.waiting import BudgetGate, Refusal, units_of


class Limit(NamedTuple):
    scope: Scope
    # The key as the hoster wrote it, and the ledger's keys that count against it.
    key: str
    counted: tuple[str, ...]
    units: int

    def used(self, store: Store) -> int:
        return sum(store.ledger.used(self.scope, key) for key in self.counted)


def limits_on(store: Store, namespace: str, gpu_class: GPUClass) -> Iterator[Limit]:
    for scope in store.ledger.scopes(namespace):
        limits: dict[str, int] = {}
        if scope.source == BUDGET_SCOPE:
            limits = store.budgets[scope.name].limits
        elif tenant := _tenant(store, scope):
            limits = tenant.limits
            resource = gpu_class.resource
            if resource in tenant.raw_limits:
                counted = (resource, *sorted(store.offers.classes_by_resource[resource]))
                yield Limit(scope, resource, counted, tenant.raw_limits[resource])
        for key in (gpu_class.name, TOTAL):
            if key in limits:
                yield Limit(scope, key, (key,), limits[key])


def overruns(store: Store, claim: Claim, gpu_class: GPUClass, alongside: Mapping[str, int]) -> Iterator[Refusal]:
    """A refusal for each limit that the order would break if the units alongside it, by class, were bound too."""
    for limit in limits_on(store, claim.namespace, gpu_class):
        together = sum(units for name, units in alongside.items() if limit.key == TOTAL or name in limit.counted)
        gate = BudgetGate(limit.scope, limit.counted, limit.units - claim.count - together)
        if not gate.is_open(store):
            message = (
                f"{units_of(claim.count, claim.class_name)} would exceed {_describe(limit.scope, claim.namespace)}, "
                f"which allows {limit.units} for {limit.key}; release a claim or ask for a higher limit"
            )
            yield Refusal(Reason.BUDGET, message, (gate,))


def tenant_refusal(store: Store, claim: Claim, gpu_class: GPUClass) -> Refusal | None:
    """What stops an order in a Cozystack tenant whatever the use."""
    order = units_of(claim.count, claim.class_name)
    if store.availability(kinds.HELM_RELEASE) is Availability.UNREADABLE and tenant_chain(claim.namespace):
        message = f"the binder cannot list the tenants' quotas, so {order} cannot be checked; tell your administrator"
        return Refusal(Reason.BUDGETS_UNAVAILABLE, message)
    for scope in store.ledger.scopes(claim.namespace):
        if tenant := _tenant(store, scope):
            quota = _describe(scope, claim.namespace)
            if tenant.unreadable:
                message = f"{order} cannot be checked: {tenant.unreadable} in {quota} is unreadable; have it corrected"
                return Refusal(Reason.BUDGETS_UNAVAILABLE, message)
            if gpu_class.resource in tenant.raw_limits and tenant.limits.keys().isdisjoint([gpu_class.name, TOTAL]):
                message = (
                    f"{order} cannot be ordered while {quota} limits only the raw resource {gpu_class.resource}, "
                    f"to {tenant.raw_limits[gpu_class.resource]}; add {GROUP}/{gpu_class.name} or {GROUP}/{TOTAL} to it"
                )
                return Refusal(Reason.RAW_KEY, message)
    return None


def _tenant(store: Store, scope: Scope) -> Tenant | None:
    return store.tenants.get(tenant_release_key(scope.name)) if scope.source == TENANT_SCOPE else None


def _describe(scope: Scope, namespace: str) -> str:
    if scope.source == BUDGET_SCOPE:
        return f"GPUBudget {scope.name}"
    return "this tenant's quota" if scope.name == namespace else "a parent tenant's quota"
