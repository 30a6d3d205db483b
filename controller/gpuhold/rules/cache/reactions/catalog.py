"""GPUClasses, and the other objects that say which resource names are GPUs."""

from gpuhold.api import kinds
from gpuhold.api.catalog import GPUClass, Settings
from gpuhold.api.kubevirt import KubeVirt
from gpuhold.rules.cache.free_units import FreeUnits
from gpuhold.rules.cache.reactions.update import Update, either
from gpuhold.rules.cache.reactions.vms import report_all_refused_vms


def class_changed(update: Update, old: GPUClass | None, new: GPUClass | None) -> None:
    store, view, changes, _ = update
    name = either(old, new).name
    store.serving.replace_class(old, new)
    changes.report(kinds.CLASS, name)
    if old and new and _meaning(old) == _meaning(new):
        return
    store.free_units.setdefault(name, FreeUnits())
    resources = {name for each in (old, new) if each for name in (each.resource, *each.former_resources)}
    for node in view.nodes:
        if not resources.isdisjoint(view.supply.resources(node)):
            update.update_classes_on(node)
    if not new:
        del store.free_units[name]
    for claim in view.claims.values():
        if claim.class_name == name:
            changes.revisit_claims([claim.key])
            changes.review_node(claim.node)
    changes.revisit_reservations(key for key, each in view.reservations.items() if each.class_name == name)
    if old and new and old.resource != new.resource:
        changes.report(kinds.POD_WITH_SHARE, *(pod.key for pod in view.pods.values() if pod.shares and not pod.node))
    changes.report(kinds.SPOT_POD, *_spot_pods(update))
    for report in view.gpu_nodes.values():
        if report.expected:
            changes.review_node(report.name)
    update.resource_names_changed()
    report_all_refused_vms(update)


def _spot_pods(update: Update) -> list[str]:
    index = update.store.spot_pods_in_namespace
    return [key for namespace in index for key in index[namespace]]


def _meaning(gpu_class: GPUClass) -> object:
    """All that decisions read of a class."""
    return gpu_class.spec, gpu_class.deleted, gpu_class.has_finalizer, gpu_class.former_resources


def settings_changed(update: Update, *_: Settings | None) -> None:
    update.resource_names_changed()


def kubevirt_changed(update: Update, *_: KubeVirt | None) -> None:
    update.resource_names_changed()
    update.changes.report(kinds.CLASS, *update.view.classes)
    report_all_refused_vms(update)
