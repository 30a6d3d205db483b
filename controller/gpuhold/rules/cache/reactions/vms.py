"""VMs and VMIs, beyond the claims that they name: their volumes, and the VMs that wait to be woken."""

from collections.abc import Iterable

from gpuhold.api import kinds
from gpuhold.api.kubevirt import VM, VMI
from gpuhold.api.meta import ObjectRef
from gpuhold.rules.cache.reactions import consumers
from gpuhold.rules.cache.reactions.update import Update


def vmi_changed(update: Update, old: VMI | None, new: VMI | None) -> None:
    _index_volumes(update, old, new)
    consumers.consumer_changed(update, old, new)


def vm_changed(update: Update, old: VM | None, new: VM | None) -> None:
    _index_volumes(update, old, new)
    consumers.vm_changed(update, old, new)
    if new and new.refusal:
        update.changes.report(kinds.REFUSED_VM, new.key)


def report_refused_vms(update: Update, namers: Iterable[ObjectRef]) -> None:
    """For a claim that is new, or stands for another resource name."""
    vms = (update.view.vms[ref.key] for ref in namers if ref.kind is kinds.VM)
    update.changes.report(kinds.REFUSED_VM, *(vm.key for vm in vms if vm.refusal))


def report_all_refused_vms(update: Update) -> None:
    update.changes.report(kinds.REFUSED_VM, *(vm.key for vm in update.view.vms.values() if vm.refusal))


def _index_volumes(update: Update, old: VM | VMI | None, new: VM | VMI | None) -> None:
    if old:
        for key in old.volume_claims:
            update.store.vms_with_volume.discard(key, old.ref)
    if new:
        for key in new.volume_claims:
            update.store.vms_with_volume.add(key, new.ref)
