"""Spot pods, the pods that may wait for their units, and PodDisruptionBudgets."""

from collections.abc import Iterator

from gpuhold.api import kinds
from gpuhold.api.disruption import DisruptionBudget
from gpuhold.api.pods import Pod
from gpuhold.api.shares import parse_share
from gpuhold.rules.cache.reactions.update import Update, either


def spot_pod_changed(update: Update, old: Pod | None, new: Pod | None) -> None:
    pod = either(old, new)
    if new and not new.finished:
        update.store.spot_pods_in_namespace.add(pod.namespace, pod.key)
        update.changes.report(kinds.SPOT_POD, pod.key)
    else:
        update.store.spot_pods_in_namespace.discard(pod.namespace, pod.key)


def waiting_pod_changed(update: Update, old: Pod | None, new: Pod | None) -> None:
    """For a pod that the scheduler refuses, or did until now."""
    store, view, changes, _ = update
    pod = either(old, new)
    if reclaim := store.reclaims.of(pod.key):
        changes.shares[reclaim.node] = None
    if not (new and new.unschedulable):
        store.reclaims.paused_until.pop(pod.uid, None)
    elif store.spot_pods_in_namespace:
        for node in _nodes_with_units_for(update, pod):
            if any(view.ledger.account(node, resource).spot for resource in pod.requests):
                changes.shares[node] = None


def _nodes_with_units_for(update: Update, pod: Pod) -> Iterator[str]:
    view = update.view
    yield pod.nominated_node
    yield from (view.claims[key].node for key in view.claims_of_consumer[pod.consumer_uid])
    yield from (place.node for place in view.set_aside.of(pod.ref))
    for share in pod.shares:
        yield from (block.node for block in view.blocks_of(parse_share(share).reservation))


def disruption_budget_changed(update: Update, old: DisruptionBudget | None, new: DisruptionBudget | None) -> None:
    store, budget = update.store, either(old, new)
    if new:
        store.disruption_budgets_in_namespace.add(new.namespace, new.key)
        update.changes.report(kinds.SPOT_POD, *store.spot_pods_in_namespace[new.namespace])
    else:
        store.disruption_budgets_in_namespace.discard(budget.namespace, budget.key)
