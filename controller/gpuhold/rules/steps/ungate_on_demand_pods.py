"""Let an on-demand pod go to the scheduler once its orders pass and a node that it allows has room.

The scheduler may choose any node with the free share. The units that are set aside on one of them only make sure that
no more pods are let through than fit.
"""

from collections import Counter
from collections.abc import Sequence

from gpuhold.api.claims import Claim
from gpuhold.api.names import Reason
from gpuhold.api.pods import Pod
from gpuhold.rules.cache.set_aside import Place, Units
from gpuhold.rules.fit.demand import demand_of, pod_demand
from gpuhold.rules.fit.wake_conditions import NodeFits
from gpuhold.rules.output.pod_writes import ungate
from gpuhold.rules.output.refusals import Refusal
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.gated_pod import GatedPod
from gpuhold.rules.steps.shared.on_demand import on_demand_pods
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine, until_first_write, wait, wake_on, write
from gpuhold.rules.steps.shared.queue_key import Stage, queue_key

_UNSCHEDULABLE = Refusal(
    Reason.UNSCHEDULABLE,
    "the scheduler has not placed the pod, and 'kubectl describe pod' says why; "
    "it counts against budgets, but is not billed",
)


def ungate_on_demand_pods(context: Context) -> Plan:
    if not context.consumers:
        return NOTHING
    pods = (pod for pod in on_demand_pods(context) if not (pod.node or pod.finished or pod.deleted or pod.is_spot))
    return until_first_write(_plan(context, pod) for pod in pods)


def _plan(context: Context, pod: Pod) -> Plan:
    if not context.config.is_on_demand:
        return NOTHING  # A report deletes it.
    return _OnDemandPod(context, pod).plan() if pod.gated else _keep_room(context, pod)


class _OnDemandPod(GatedPod):
    def __init__(self, context: Context, pod: Pod) -> None:
        super().__init__(context, pod, pod)
        # By its own age. Its claims may have been made much later, and in the same second as those of younger pods.
        self._key = queue_key(context.view, [pod], Stage.ORDER)

    def _place(self) -> Plan:
        pod, claims = self._pod, self._claims
        demand = demand_of(self._view, claims, pod_demand(self._view, pod, claims))
        if node := self._context.find_node(demand):
            return combine(write(ungate(pod), key=self._key), Plan(set_aside={pod.ref: _units_on(node, claims)}))
        return self._wait_for_node(demand)


def _keep_room(context: Context, pod: Pod) -> Plan:
    """For a pod that the scheduler has, until it places it or has refused it for a while."""
    view, until = context.view, context.view.carriers.arrives_until(pod)
    claims = [claim for key in pod.claim_keys() if (claim := view.claims.get(key))]
    if until <= context.now or not claims:
        return combine(wait(claims, _UNSCHEDULABLE), Plan(set_aside={pod.ref: {}}))
    # A new claim's first status can be the one with its node, which saves a write for each pod.
    silent = (each for each in claims if not (each.status.phase or pod.unschedulable))
    meanwhile = combine(Plan(wake_at=until), wait(silent, None))
    volumes = filter(None, map(view.volume_claims.get, pod.constraints.volume_claims))
    if chosen := next((each.selected_node for each in volumes if each.selected_node), None):
        return combine(meanwhile, Plan(set_aside={pod.ref: _units_on(chosen, claims)}))
    had_a_place = bool(view.set_aside.of(pod.ref))
    if had_a_place and view.has_set_aside_units(pod.ref):
        return meanwhile
    key, demand = queue_key(context.view, [pod]), demand_of(view, claims, pod_demand(view, pod, claims))
    if node := context.find_node(demand):
        return combine(meanwhile, Plan(queue_key=key, set_aside={pod.ref: _units_on(node, claims)}))
    if had_a_place:  # Another pod has taken it. The next look is without it.
        return Plan(set_aside={pod.ref: {}}, wake_at=context.now)
    return combine(meanwhile, wake_on(key, NodeFits(demand)))


def _units_on(node: str, claims: Sequence[Claim]) -> Units:
    units: Counter[Place] = Counter()
    for claim in claims:
        units[Place(node, claim.class_name)] += claim.count
    return units
