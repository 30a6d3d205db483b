"""Nodes and GPUNodes."""

from msgspec.structs import replace

from gpuhold.api import kinds
from gpuhold.api.nodes import GPUNode, Node
from gpuhold.rules.cache.ledger import add
from gpuhold.rules.cache.missing_units import units_when_repaired, working_units
from gpuhold.rules.cache.reactions.update import Update, either
from gpuhold.rules.cache.store import Store
from gpuhold.rules.cache.supply import host_reports_same, node_offers_same
from gpuhold.rules.cache.view import View


def node_changed(update: Update, old: Node | None, new: Node | None) -> None:
    store, view, changes, now = update
    if old:
        store.share_history.note(old, new, now)
        if new and _without_marks(old) == _without_marks(new):
            changes.shares[new.name] = None
            return
    if old and new and not (old.schedulable == new.schedulable and node_offers_same(old, new)):
        # The scheduler has refused the node as it was, and needs time to try it as it is.
        pods = (pod for claim in view.claims_on(new.name) for pod in view.pods_of(claim.consumer_uid))
        store.unschedulable_since.update((pod.uid, now) for pod in pods if pod.unschedulable)
    update_maintenance(update, either(old, new).name)


def update_maintenance(update: Update, node: str) -> None:
    """And with it the classes that the node serves."""
    update.store.maintenances.update_node(node, update.view.nodes.get(node), update.now)
    update.update_classes_on(node)


def update_node_totals(store: Store, view: View, name: str) -> None:
    working, is_troubled = {}, view.is_under_maintenance(name)
    for class_name, resource in view.serving.selected.get(name, {}).items():
        node = view.nodes[name]
        working[class_name] = units = working_units(view, node, resource)
        is_troubled |= units < units_when_repaired(view, node, resource) or view.ledger.account(name, resource).raw > 0
    store.node_totals.replace(name, working, is_troubled=is_troubled)


def _without_marks(node: Node) -> Node:
    """Without what the binder itself writes."""
    return replace(node, version=0, shares={}, shares_in_capacity={}, annotations={})


def gpu_node_changed(update: Update, old: GPUNode | None, new: GPUNode | None) -> None:
    name, reported = either(old, new).name, update.store.reported_names
    known = set(reported)
    for report, sign in ((old, -1), (new, +1)):
        for resource in report.resource_names if report else ():
            add(reported, resource, sign)
    if known != reported.keys():
        update.resource_names_changed()
    update.changes.report(kinds.GPU_NODE, name)
    if bool(old and old.expected) != bool(new and new.expected):
        update.changes.earmarks_changed(name, update.store.earmarks)
    if old and new and old.expected != new.expected:
        update_node_totals(update.store, update.view, name)
    if not new:
        update.changes.accepted_losses.append(name)
    if not (old and new and host_reports_same(old, new)):
        update.update_classes_on(name)
    elif (old.pods_on_missing, old.pods_on_unhealthy) != (new.pods_on_missing, new.pods_on_unhealthy):
        update.changes.review_node(name)
