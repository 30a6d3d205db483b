"""The limits that GPUBudgets and Cozystack's tenants put on a namespace."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuhold.api.catalog import GPUClass
from gpuhold.api.cozystack import Tenant, tenant_release_key
from gpuhold.api.names import TOTAL
from gpuhold.rules.cache.ledger import BUDGET_SCOPE, TENANT_SCOPE, ClassUse, RawUse, Scope, Use, use_limited_by
from gpuhold.rules.cache.view import View


class Limit(NamedTuple):
    scope: Scope
    # The key as the hoster wrote it, and what counts against it.
    key: str
    uses: tuple[Use, ...]
    units: int

    def used(self, view: View) -> int:
        return sum(view.ledger.used(self.scope, use) for use in self.uses)


def limits_on(view: View, namespace: str, gpu_class: GPUClass) -> Iterator[Limit]:
    for scope in view.ledger.scopes(namespace):
        limits: dict[str, int] = {}
        if scope.source == BUDGET_SCOPE:
            limits = view.budgets[scope.name].limits
        elif tenant := tenant_of(view, scope):
            limits, resource = tenant.limits, gpu_class.resource
            if resource in tenant.raw_limits:
                classes = map(ClassUse, sorted(view.serving.classes_by_resource[resource]))
                yield Limit(scope, resource, (RawUse(resource), *classes), tenant.raw_limits[resource])
        for key in (gpu_class.name, TOTAL):
            if key in limits:
                yield Limit(scope, key, (use_limited_by(key),), limits[key])


def tenant_of(view: View, scope: Scope) -> Tenant | None:
    return view.tenants.get(tenant_release_key(scope.name)) if scope.source == TENANT_SCOPE else None


def describe_scope(scope: Scope, namespace: str) -> str:
    """As a tenant of that namespace may see it."""
    if scope.source == BUDGET_SCOPE:
        return f"GPUBudget {scope.name}"
    return "this tenant's quota" if scope.name == namespace else "a parent tenant's quota"
