"""Let a spot pod go to the scheduler once its orders pass. It waits there until some units are idle."""

from gpuhold.api.names import Reason
from gpuhold.api.pods import Pod
from gpuhold.rules.fit.budgets import stop_refusal
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.pod_writes import ungate
from gpuhold.rules.output.refusals import Refusal
from gpuhold.rules.output.writes import delete
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.gated_pod import GatedPod
from gpuhold.rules.steps.shared.on_demand import on_demand_pods
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, until_first_write, wait, write
from gpuhold.rules.steps.shared.queue_key import Stage, queue_key

_UNSCHEDULABLE = Refusal(
    Reason.UNSCHEDULABLE,
    "the scheduler has found no idle GPUs that suit the spot pod, and 'kubectl describe pod' says more; "
    "it is not billed until it has a node",
)


def ungate_spot_pods(context: Context) -> Plan:
    if not (context.consumers and context.config.is_on_demand):
        return NOTHING
    pods = (pod for pod in on_demand_pods(context) if pod.is_spot and not (pod.node or pod.finished or pod.deleted))
    return until_first_write(_SpotPod(context, pod, pod).plan() if pod.gated else _wait(context, pod) for pod in pods)


class _SpotPod(GatedPod):
    def _place(self) -> Plan:
        return write(ungate(self._pod), key=queue_key(self._view, [self._pod], Stage.ORDER))


def _wait(context: Context, pod: Pod) -> Plan:
    """It may wait for days, and a gate cannot be closed again."""
    if refusal := stop_refusal(context.view, pod.namespace):
        event = Event(pod, "PodDeleted", f"deleted spot pod {pod.name}, which had not started: {refusal.message}")
        return write(delete(pod, "deleted spot pod", event))
    return wait(context.claims, _UNSCHEDULABLE) if pod.unschedulable else NOTHING
