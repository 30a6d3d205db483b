"""GPUBudgets, Cozystack's tenants, and the namespaces that they cover."""

from gpuhold.api import kinds
from gpuhold.api.catalog import Budget, Namespace
from gpuhold.api.cozystack import Tenant, tenant_chain
from gpuhold.rules.cache.ledger import BUDGET_SCOPE, TENANT_SCOPE, Scope
from gpuhold.rules.cache.reactions.update import Update, either


def namespace_changed(update: Update, old: Namespace | None, new: Namespace | None) -> None:
    name = either(old, new).name
    update.store.budget_index.replace_namespace(old, new)
    _update_scopes(update, name)
    update.changes.revisit_claims(update.store.claims_in_namespace[name])
    update.changes.revisit_reservations(update.store.reservations_in_namespace[name])


def budget_changed(update: Update, old: Budget | None, new: Budget | None) -> None:
    name = either(old, new).name
    update.changes.report(kinds.BUDGET, name)
    if old and new and (old.selector, old.limits) == (new.selector, new.limits):
        return
    index, namespaces, scope = update.store.budget_index, update.view.namespaces, Scope(BUDGET_SCOPE, name)
    index.replace_budget(name, new)
    before = dict.fromkeys(index.namespaces_in_scope[scope])
    after = (
        {each: None for each in index.namespaces_for(new) if new.selector.admits(namespaces[each].labels)}
        if new
        else {}
    )
    for namespace in before | after:
        if namespace not in before:
            index.namespaces_in_scope.add(scope, namespace)
        elif namespace not in after:
            index.namespaces_in_scope.discard(scope, namespace)
        _set_budget_scope(update, namespace, scope, applies=namespace in after)
        _revisit_orders(update, namespace)


def _set_budget_scope(update: Update, namespace: str, scope: Scope, *, applies: bool) -> None:
    """The namespace's other scopes stay, which is cheaper than finding them again for thousands of namespaces."""
    scopes = update.view.ledger.scopes(namespace)
    if (scope in scopes) != applies:
        budgets = sorted({each for each in scopes if each.source == BUDGET_SCOPE} ^ {scope})
        update.store.ledger.set_scopes(namespace, (*budgets, *(each for each in scopes if each.source == TENANT_SCOPE)))


def tenant_changed(update: Update, old: Tenant | None, new: Tenant | None) -> None:
    for namespace in update.store.budget_index.namespaces_in_scope[Scope(TENANT_SCOPE, either(old, new).own_namespace)]:
        _revisit_orders(update, namespace)


def _revisit_orders(update: Update, namespace: str) -> None:
    update.changes.revisit_reservations(update.store.reservations_in_namespace[namespace])
    if keys := update.store.claims_in_namespace[namespace]:
        update.changes.revisit_claims(key for key in keys if update.view.claims[key].is_order)


def _update_scopes(update: Update, name: str) -> None:
    view, index = update.view, update.store.budget_index
    scopes: list[Scope] = []
    if namespace := view.namespaces.get(name):
        budgets = (
            each for each in index.budgets_for(namespace) if view.budgets[each].selector.admits(namespace.labels)
        )
        scopes += (Scope(BUDGET_SCOPE, budget) for budget in sorted(budgets))
        scopes += (Scope(TENANT_SCOPE, tenant) for tenant in tenant_chain(name))
    for scope in view.ledger.scopes(name):
        index.namespaces_in_scope.discard(scope, name)
    for scope in scopes:
        index.namespaces_in_scope.add(scope, name)
    update.store.ledger.set_scopes(name, tuple(scopes))
