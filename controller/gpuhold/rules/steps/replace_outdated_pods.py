"""Delete a waiting pod that asks for its class's former resource name. A pod's request cannot be changed."""

from gpuhold.rules.fit.pod_checks import unrequested_resource
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.writes import delete
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.owners import is_recreated
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, write


def replace_outdated_pods(context: Context) -> Plan:
    view = context.view
    for consumer in context.consumers:
        if not (context.config.enabled and is_recreated(view, consumer)):
            continue
        for pod in view.pods_of(consumer.uid):
            is_waiting = (pod.gated and not pod.other_gates) or pod.unschedulable
            if not is_waiting or pod.node or pod.deleted or pod.finished:
                continue
            if resource := unrequested_resource(view, consumer, pod):
                message = f"deleted pod {pod.name}, which had not started: its GPUs are now called {resource}"
                return write(delete(pod, "deleted outdated pod", Event(consumer, "PodDeleted", message)))
    return NOTHING
