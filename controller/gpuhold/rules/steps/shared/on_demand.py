"""The pods of a set that the scheduler places."""

from gpuhold.api.pods import Pod
from gpuhold.rules.steps.shared.context import Context


def on_demand_pods(context: Context) -> list[Pod]:
    return [each for each in context.consumers if isinstance(each, Pod) and each.class_shares]
