"""Wake a VM whose VMI was refused, once its claims would pass. KubeVirt alone would wait for up to 1,000 s.

The annotation says what the VM was woken for, so a VM that fails for some other cause is not woken again and again.
"""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from msgspec.structs import replace

from gpuhold.api import kinds, names
from gpuhold.api.meta import Condition, ObjectRef, short_hash
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.claimed import Claimed, UnusableError, find_claimed_by_vm
from gpuhold.rules.output.writes import Write, patch
from gpuhold.rules.reports.context import ReportContext

WAKE_INTERVAL = timedelta(seconds=5)
# After an outage a replica can lead before its readiness probe has let the API server reach its webhooks.
_WAKES_AFTER_AN_OUTAGE = 4
_OUTAGE = f'failed calling webhook "vmis.{names.GROUP}"'


def wake_refused_vm(context: ReportContext, key: str) -> Iterator[Write]:
    view = context.view
    vm = view.vms.get(key)
    if not (vm and vm.refusal) or vm.deleted:
        return
    try:
        items = find_claimed_by_vm(view, vm.namespace, vm.references)
    except UnusableError:
        return
    occasion = _occasion(view, vm.refusal, items)
    wakes = _WAKES_AFTER_AN_OUTAGE if _OUTAGE in vm.refusal.message else 1
    marks = [f"{occasion}-{number}" for number in range(wakes)]
    done = marks.index(vm.woken) + 1 if vm.woken in marks else 0
    if done < wakes:
        write = patch(vm, {"metadata": {"annotations": {names.WOKEN_ANNOTATION: marks[done]}}}, "woke VM")
        # Under this name the interval applies to it, and the VM's claims do not wait for it.
        yield replace(write, ref=ObjectRef(kinds.REFUSED_VM, key), is_report=True)


def _occasion(view: View, refusal: Condition, items: Sequence[Claimed]) -> str:
    """Changes with each new row of failures, and with whatever can have been their cause."""
    facts = [str(refusal.last_transition_time), str(view.kubevirt and view.kubevirt.uid)]
    for item in items:
        facts += (
            item.claim.uid if item.claim else "",
            item.gpu_class.uid,
            item.resource,
            str(item.gpu_class.max_count),
        )
    return short_hash(" ".join(facts))
