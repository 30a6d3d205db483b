"""Why a pod or VM has not started."""

from datetime import datetime
from typing import Any

from rich.text import Text

from gpuhold.api import kinds, names
from gpuhold.api.kinds import Kind
from gpuhold.api.kubevirt import VM
from gpuhold.api.meta import ObjectRef
from gpuhold.api.pods import Consumer, Pod
from gpuhold.cli.explaining.claims import explain_claim, fix_fields
from gpuhold.cli.explaining.fixes import waiter_fix
from gpuhold.cli.output import Block, Field, Report
from gpuhold.cli.views.waiters import Waiter, waiter_of
from gpuhold.rules.cache.view import View

_NO_CLAIMS = (
    f"names no claim, so gpuhold does not decide when it starts; that takes the label {names.REFERENCE_LABEL}=true "
    f"and the annotation {names.CLAIMS_ANNOTATION}"
)


def explain_consumer(view: View, ref: ObjectRef, now: datetime, *, sees_all: bool) -> Report:
    """For an object that exists. The cache lacks it unless it has to do with GPUs."""
    consumer, vm = _consumer(view, ref), view.vms.get(ref.key) if ref.kind is kinds.VM else None
    name = f"{_word(ref.kind)}/{ref.key.partition('/')[2]}"
    waiter = waiter_of(view, consumer, sees_all=sees_all) if consumer else _refused(name, vm)
    keys = consumer.claim_keys() if consumer else vm.claim_keys if vm else ()
    claims = [view.claims[key] for key in keys if key in view.claims]
    reports = [explain_claim(view, each, now, sees_all=sees_all, with_waiters=False) for each in claims]
    own_fixes = list(filter(None, [waiter and waiter_fix(waiter, claims)]))
    state = _state(view, consumer, vm, waiter)

    blocks: list[Block] = [Field("Pod:" if ref.kind is kinds.POD else "VM:", ref.key), Field("State:", state)]
    if waiter:
        blocks.append(Field("Waits:", Text.assemble((waiter.reason, "yellow"), f": {waiter.message}")))
    blocks += fix_fields(own_fixes)
    for report in reports:
        blocks += ["", *report.blocks]
    data: dict[str, Any] = {
        "namespace": ref.key.partition("/")[0],
        "name": name,
        "state": state,
        "waiting": {"reason": waiter.reason, "message": waiter.message} if waiter else None,
        "fixes": own_fixes,
        "claims": [report.data for report in reports],
    }
    return Report(data, blocks, [hint for report in reports for hint in report.hints])


def _consumer(view: View, ref: ObjectRef) -> Consumer | None:
    """A VM's is its VMI, and so is its launcher's."""
    found: Consumer | None = view.get(ref if ref.kind is kinds.POD else ObjectRef(kinds.VMI, ref.key))
    if isinstance(found, Pod) and found.vmi_uid:
        return view.consumers.get(found.vmi_uid, found)
    return found if found and found.references else None


def _refused(name: str, vm: VM | None) -> Waiter | None:
    """KubeVirt could not create its VMI."""
    return Waiter(name, vm.refusal.reason, vm.refusal.message) if vm and vm.refusal else None


def _state(view: View, consumer: Consumer | None, vm: VM | None, waiter: Waiter | None) -> str:
    if waiter:
        return "has not started"
    if not consumer:
        return "is stopped" if vm else _NO_CLAIMS
    if consumer.finished:
        return "has ended"
    pods = [pod for pod in view.pods_of(consumer.uid) if not pod.finished]
    if node := next((pod.node for pod in pods if pod.node), None):
        return f"has its GPUs on node {node}"
    if not pods:
        return f"has no launcher pod that you can see; 'kubectl describe vmi {consumer.name}' says more"
    return "is being deleted" if consumer.deleted else "is with the scheduler"


def _word(kind: Kind) -> str:
    return "pod" if kind is kinds.POD else "vm"
