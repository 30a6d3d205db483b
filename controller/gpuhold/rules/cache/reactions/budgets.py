"""GPUBudgets, Cozystack's tenants, and the namespaces that they cover."""

from gpuhold.api import kinds
from gpuhold.api.catalog import Budget, BudgetTerms, Namespace
from gpuhold.api.claims import Claim
from gpuhold.api.cozystack import Tenant, tenant_chain
from gpuhold.api.reservations import Reservation
from gpuhold.api.usage import Account
from gpuhold.rules.cache.ledger import BUDGET_SCOPE, TENANT_SCOPE, Scope
from gpuhold.rules.cache.reactions.update import Update, either
from gpuhold.rules.cache.reactions.waiting import update_line


def namespace_changed(update: Update, old: Namespace | None, new: Namespace | None) -> None:
    name = either(old, new).name
    update.store.budget_index.replace_namespace(old, new)
    _update_scopes(update, name)
    _revisit_holds(update, name)
    update.changes.report_accounts([name])


def budget_changed(update: Update, old: Budget | None, new: Budget | None) -> None:
    name = either(old, new).name
    update.changes.report(kinds.BUDGET, name)
    stops_anew = not (old and new and (old.terms, old.exhausted) == (new.terms, new.exhausted))
    if old and new and (old.selector, old.limits) == (new.selector, new.limits) and not stops_anew:
        if old.full != new.full and not new.is_per_namespace:
            update.changes.report_accounts(update.view.namespaces_under(name))
        return
    concerns_holds = any(each and each.terms != BudgetTerms() for each in (old, new))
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
        _set_budget_scope(update, namespace, name, _scope_of(new, namespace) if new and namespace in after else None)
        (_revisit_holds if concerns_holds else _revisit_orders)(update, namespace)
    update.changes.report_accounts(before | after)


def account_changed(update: Update, old: Account | None, new: Account | None) -> None:
    account = either(old, new)
    update.changes.report(kinds.ACCOUNT, account.key)
    if new and (totals := update.store.usage_totals):
        is_restored = not old or new.restore_name not in ("", old.restore_name)
        totals.note_swept(new, is_counted=not is_restored)
        if is_restored:
            update.changes.report(kinds.BUDGET, *(each.name for each in update.view.budgets_of(new.namespace)))
    before, after = (
        {budget.name for budget in each.status.budgets if budget.exhausted} if each else set() for each in (old, new)
    )
    if before != after:
        _revisit_holds(update, account.namespace)


def _scope_of(budget: Budget, namespace: str) -> Scope:
    return Scope(BUDGET_SCOPE, budget.name, namespace if budget.is_per_namespace else "")


def _set_budget_scope(update: Update, namespace: str, budget: str, scope: Scope | None) -> None:
    """The namespace's other scopes stay, which is cheaper than finding them again for thousands of namespaces."""
    scopes = update.view.ledger.scopes(namespace)
    if scope not in scopes:
        budgets = [each for each in scopes if each.source == BUDGET_SCOPE and each.name != budget]
        budgets += [scope] if scope else []
        update.store.ledger.set_scopes(
            namespace, (*sorted(budgets), *(each for each in scopes if each.source == TENANT_SCOPE))
        )


def _revisit_holds(update: Update, namespace: str) -> None:
    """A budget can also stop their pods from starting, end them, and change their places in line."""
    store, view, changes, _ = update
    orders: list[Claim | Reservation] = [*view.claims_in(namespace), *view.reservations_in(namespace)]
    for order in orders:
        if order.ref in store.lines:
            update_line(update, order.ref)
        for earmark in order.status.earmarks or ():
            changes.earmarks_changed(earmark.node_name, view.earmarks)
    changes.revisit_claims(store.claims_in_namespace[namespace])
    changes.revisit_reservations(store.reservations_in_namespace[namespace])
    changes.shares.update((each.node, None) for each in view.claims_in(namespace) if each.reservation and each.node)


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
        scopes += (_scope_of(view.budgets[budget], name) for budget in sorted(budgets))
        scopes += (Scope(TENANT_SCOPE, tenant) for tenant in tenant_chain(name))
    every = (*view.ledger.scopes(name), *scopes)
    update.changes.report(kinds.BUDGET, *(each.name for each in every if each.source == BUDGET_SCOPE))
    for scope in view.ledger.scopes(name):
        index.namespaces_in_scope.discard(scope._replace(namespace=""), name)
    for scope in scopes:
        index.namespaces_in_scope.add(scope._replace(namespace=""), name)
    update.store.ledger.set_scopes(name, tuple(scopes))
