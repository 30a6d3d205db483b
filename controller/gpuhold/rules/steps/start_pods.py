"""Start a gated pod: make, place and attach its claims, then pin it to their node and remove the gate."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpuhold.api.claims import Claim
from gpuhold.api.pods import Consumer
from gpuhold.rules.fit.demand import Demand, demand_of, pod_demand
from gpuhold.rules.fit.mobility import stays
from gpuhold.rules.output.pod_writes import pin_and_ungate
from gpuhold.rules.steps.shared.claim_writes import place
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.gated_pod import GatedPod
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, until_first_write, write
from gpuhold.rules.steps.shared.rejections import oldest_first


def start_pods(context: Context) -> Plan:
    if not context.consumers:
        return NOTHING
    return until_first_write(_start(context, consumer) for consumer in context.consumers if not consumer.deleted)


def _start(context: Context, consumer: Consumer) -> Plan:
    pods = context.view.pods_of(consumer.uid)
    pod = next((each for each in pods if each.gated and not each.finished and not each.deleted), None)
    return _PinnedPod(context, consumer, pod).plan() if pod and not pod.class_shares else NOTHING


class _PinnedPod(GatedPod):
    def _place(self) -> Plan:
        context = self._context
        for members, demand in self._attempts():
            if node := context.find_node(demand):
                placement = place(context, members, node, self._key, attach=self._consumer)
                return placement if placement.writes else write(pin_and_ungate(self._pod, node), key=self._key)
        return self._wait_for_node(demand)

    def _attempts(self) -> Iterator[tuple[list[Claim], Demand]]:
        """The claims to bring to one node, and what they ask of it. Each attempt asks for less than the last."""
        view, claims = self._view, self._claims
        pod, rejected = pod_demand(view, self._pod, claims), oldest_first(self._context, claims)
        others = [each for each in self._context.holding_claims if each.key not in self._references]
        whole_set = claims + others
        least = claims + [claim for claim in others if stays(view, claim)]
        # The set's other holds come along if they fit. If not, only those that cannot move count.
        if len(whole_set) > len(least):
            yield whole_set, demand_of(view, whole_set, pod, rejected=frozenset(rejected), now=self._context.now)
        anywhere = demand_of(view, least, pod, now=self._context.now)
        if rejected and self._context.find_node(anywhere):
            # When only nodes that refused an earlier pod are left, the one that did so longest ago is tried again.
            for forgiven in range(len(rejected)):
                yield least, replace(anywhere, rejected=frozenset(rejected[forgiven:]))
        yield least, anywhere
