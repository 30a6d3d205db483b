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
from gpuhold.cli.explaining.draws import draw_fixes, waiter_on
from gpuhold.cli.explaining.fixes import waiter_fixes
from gpuhold.cli.explaining.reservations import explain_reservation
from gpuhold.cli.output import Block, Field, Report
from gpuhold.cli.views.claims import workload_of
from gpuhold.cli.views.reservations import draws_of, holdings_of
from gpuhold.cli.views.waiters import Waiter, waiter_of
from gpuhold.rules.cache.view import View

_NO_CLAIMS = (
    "names no claim, and runs neither on a reservation nor on demand, so gpuhold does not decide when it starts; "
    f"naming a claim takes the label {names.REFERENCE_LABEL}=true and the annotation {names.CLAIMS_ANNOTATION}"
)


def explain_consumer(view: View, ref: ObjectRef, now: datetime, *, sees_all: bool) -> Report:
    """For an object that exists. The cache lacks it unless it has to do with GPUs."""
    consumer, vm = _consumer(view, ref), view.vms.get(ref.key) if ref.kind is kinds.VM else None
    name = f"{_word(ref.kind)}/{ref.key.partition('/')[2]}"
    waiter = waiter_of(view, consumer, sees_all=sees_all) if consumer else _refused(name, vm)
    keys = consumer.claim_keys() if consumer else vm.claim_keys if vm else ()
    claims = [view.claims[key] for key in keys if key in view.claims]
    reports = [explain_claim(view, each, now, sees_all=sees_all, with_waiters=False) for each in claims]
    own_fixes = waiter_fixes(view, waiter, claims, ref.key.partition("/")[0], now) if waiter else []
    of_reservations = []
    if isinstance(consumer, Pod):
        for key in draws_of(consumer):
            holdings = holdings_of(view, key)
            if not (waiter and consumer.gated) and (drawing := waiter_on(view, consumer, key, holdings)):
                waiter, own_fixes = drawing, draw_fixes(view, consumer, drawing, key, holdings, now)
            if reservation := view.reservations.get(key):
                of_reservations.append(
                    explain_reservation(view, reservation, now, sees_all=sees_all, with_waiters=False)
                )
    state = _state(view, consumer, vm, waiter)

    blocks: list[Block] = [Field("Pod:" if ref.kind is kinds.POD else "VM:", ref.key), Field("State:", state)]
    if waiter:
        blocks.append(Field("Waits:", Text.assemble((waiter.reason, "yellow"), f": {waiter.message}")))
    blocks += fix_fields(own_fixes)
    for report in (*of_reservations, *reports):
        blocks += ["", *report.blocks]
    data: dict[str, Any] = {
        "namespace": ref.key.partition("/")[0],
        "name": name,
        "state": state,
        "waiting": {"reason": waiter.reason, "message": waiter.message} if waiter else None,
        "fixes": own_fixes,
        "claims": [report.data for report in reports],
        "reservations": [report.data for report in of_reservations],
    }
    return Report(data, blocks, [hint for report in (*of_reservations, *reports) for hint in report.hints])


def _consumer(view: View, ref: ObjectRef) -> Consumer | None:
    """A VM with claims has its VMI, and so has its launcher. The launcher of any other VM is an ordinary pod."""
    found: Consumer | None = view.get(ref if ref.kind is kinds.POD else ObjectRef(kinds.VMI, ref.key))
    if isinstance(found, Pod) and found.vmi_uid:
        return view.consumers.get(found.vmi_uid, found)
    if not found and ref.kind is not kinds.POD:
        namespace, _, name = ref.key.partition("/")
        launchers = (
            pod for pod in view.pods.values() if (pod.namespace, workload_of(pod)) == (namespace, f"vm/{name}")
        )
        found = max(launchers, key=lambda pod: (not pod.finished, pod.created), default=None)
    return found if found and (found.references or (isinstance(found, Pod) and found.shares)) else None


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
    pods = [consumer] if isinstance(consumer, Pod) else [pod for pod in view.pods_of(consumer.uid) if not pod.finished]
    if node := next((pod.node for pod in pods if pod.node), None):
        return f"has its GPUs on node {node}"
    if not pods:
        return f"has no launcher pod that you can see; 'kubectl describe vmi {consumer.name}' says more"
    return "is being deleted" if consumer.deleted else "is with the scheduler"


def _word(kind: Kind) -> str:
    return "pod" if kind is kinds.POD else "vm"
