"""Delete a spot pod that the scheduler has not preempted in time, or that it never would."""

from collections.abc import Iterator

from gpuhold.api import names
from gpuhold.api.pods import Pod
from gpuhold.api.shares import parse_share
from gpuhold.rules.cache.view import View
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.writes import Write, delete_soon
from gpuhold.rules.reports.context import ReportContext


def delete_spot_pod(context: ReportContext, key: str) -> Iterator[Write]:
    pod = context.view.pods.get(key)
    if pod and (cause := _why_it_must_go(context.view, pod)):
        event = Event(pod, "PodDeleted", f"deleted spot pod {pod.name}: {cause}")
        if write := delete_soon(pod, "deleted spot pod", event, names.SPOT_GRACE_SECONDS):
            yield write


def _why_it_must_go(view: View, pod: Pod) -> str:
    if pod.key in view.reclaims.overdue[pod.node]:
        return "its GPUs are needed"
    if budget := view.disruption_budget_of(pod.namespace, pod.labels):
        return f"PodDisruptionBudget {budget.name} selects it, so the scheduler would preempt other pods in its place"
    for share in map(parse_share, pod.shares):
        gpu_class = view.classes.get(share.class_name)
        if pod.gated and not gpu_class:
            continue  # A restore brings pods before their classes.
        if not (pod.node or (gpu_class and gpu_class.spec.spot)):
            return f"it had not started, and class {share.class_name} no longer sells spot"
        if gpu_class and gpu_class.resource != share.resource:
            return f"the GPUs of class {gpu_class.name} are now called {gpu_class.resource}"
    return ""
