"""GPUBudgets, Cozystack's tenants, and the namespaces that they cover."""

from gpuhold.api import kinds
from gpuhold.api.catalog import Budget, Namespace
from gpuhold.api.cozystack import Tenant, tenant_chain
from gpuhold.rules.cache.ledger import BUDGET_SCOPE, TENANT_SCOPE, Scope
from gpuhold.rules.cache.reactions.update import Update, either


def namespace_changed(update: Update, old: Namespace | None, new: Namespace | None) -> None:
    name = either(old, new).name
    _update_scopes(update, name)
    update.changes.revisit_claims(update.store.claims_in_namespace[name])


def budget_changed(update: Update, old: Budget | None, new: Budget | None) -> None:
    name = either(old, new).name
    update.changes.report(kinds.BUDGET, name)
    if old and new and (old.selector, old.limits) == (new.selector, new.limits):
        return
    scope = Scope(BUDGET_SCOPE, name)
    for namespace in update.view.namespaces.values():
        if scope in update.view.ledger.scopes(namespace.name) or (new and new.selector.admits(namespace.labels)):
            _update_scopes(update, namespace.name)
            _revisit_orders(update, namespace.name)


def tenant_changed(update: Update, old: Tenant | None, new: Tenant | None) -> None:
    scope = Scope(TENANT_SCOPE, either(old, new).own_namespace)
    for namespace in update.view.namespaces:
        if scope in update.view.ledger.scopes(namespace):
            _revisit_orders(update, namespace)


def _revisit_orders(update: Update, namespace: str) -> None:
    keys = update.store.claims_in_namespace[namespace]
    update.changes.revisit_claims(key for key in keys if update.view.claims[key].is_order)


def _update_scopes(update: Update, name: str) -> None:
    scopes: list[Scope] = []
    if namespace := update.view.namespaces.get(name):
        budgets = sorted(each.name for each in update.view.budgets.values() if each.selector.admits(namespace.labels))
        scopes += (Scope(BUDGET_SCOPE, budget) for budget in budgets)
        scopes += (Scope(TENANT_SCOPE, tenant) for tenant in tenant_chain(name))
    update.store.ledger.set_scopes(name, tuple(scopes))
