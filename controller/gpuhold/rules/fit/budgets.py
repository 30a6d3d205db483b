"""The limits that GPUBudgets and Cozystack's tenants put on a namespace."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuhold.api.catalog import Budget, GPUClass
from gpuhold.api.cozystack import Tenant, tenant_release_key
from gpuhold.api.names import TOTAL, Reason
from gpuhold.api.usage import GPUHours
from gpuhold.rules.cache.ledger import BUDGET_SCOPE, TENANT_SCOPE, ClassUse, RawUse, Scope, Use, use_limited_by
from gpuhold.rules.cache.view import View
from gpuhold.rules.output.refusals import Refusal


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


def stop_refusal(view: View, namespace: str) -> Refusal | None:
    """A budget that is suspended or out of hours allows no order, no extension and no new start."""
    for budget in view.stopping_budgets(namespace):
        return why_stopped(budget.name, budget.terms.gpu_hours, suspended=budget.terms.suspended)
    return None


def why_stopped(budget: str, hours: GPUHours | None, *, suspended: bool) -> Refusal:
    if suspended or not hours:
        return Refusal(Reason.SUSPENDED, f"GPUBudget {budget} is suspended; ask your administrator")
    until = "wait for next month or ask" if hours.period == "Month" else "ask"
    return Refusal(
        Reason.OUT_OF_HOURS, f"the {hours.limit} GPU-hours of GPUBudget {budget} are used up; {until} for more"
    )


def budget_use(view: View, budget: Budget, key: str) -> int:
    """For a budget that applies to each namespace by itself, that of the namespace which uses most."""
    namespaces = view.namespaces_under(budget.name) if budget.is_per_namespace else [""]
    scopes = (Scope(BUDGET_SCOPE, budget.name, namespace) for namespace in namespaces)
    return max((view.ledger.used(scope, use_limited_by(key)) for scope in scopes), default=0)


def tenant_of(view: View, scope: Scope) -> Tenant | None:
    return view.tenants.get(tenant_release_key(scope.name)) if scope.source == TENANT_SCOPE else None


def describe_scope(scope: Scope, namespace: str) -> str:
    """As a tenant of that namespace may see it."""
    if scope.source == BUDGET_SCOPE:
        return f"GPUBudget {scope.name}"
    return "this tenant's quota" if scope.name == namespace else "a parent tenant's quota"
