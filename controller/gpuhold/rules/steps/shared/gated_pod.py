"""What every gated pod goes through before it gets a node, and why it waits if there is none."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from msgspec.structs import replace

from gpuhold.api import names
from gpuhold.api.claims import Claim
from gpuhold.api.names import Reason
from gpuhold.api.pods import Consumer, Pod
from gpuhold.api.scheduling import tolerates
from gpuhold.rules.fit.demand import Demand, demand_of, pod_demand, without_affinity
from gpuhold.rules.fit.maintenance import cordoned_or_in_maintenance
from gpuhold.rules.fit.mobility import has_lost_units, is_displaced, is_draining
from gpuhold.rules.fit.pod_checks import check_pod, may_use
from gpuhold.rules.fit.wake_conditions import NodeFits
from gpuhold.rules.output import refusals
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.pod_writes import create_template_claim
from gpuhold.rules.output.refusals import Refusal
from gpuhold.rules.output.wording import claim_names, total_units
from gpuhold.rules.steps.shared.claim_writes import detach
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.orders import admit
from gpuhold.rules.steps.shared.plan import Plan, combine, needed_by, wait, wake_on, write
from gpuhold.rules.steps.shared.queue_key import queue_key
from gpuhold.rules.steps.shared.rejections import with_inherited_rejections
from gpuhold.rules.steps.shared.room import wake_on_taints


class GatedPod(ABC):
    def __init__(self, context: Context, consumer: Consumer, pod: Pod) -> None:
        self._context = context
        self._view = context.view
        self._consumer = consumer
        self._pod = pod
        self._references = consumer.references_by_claim()
        found = (self._view.claims.get(key) for key in sorted(self._references))
        self._claims = [with_inherited_rejections(context, consumer, claim) for claim in found if claim]
        self._orders = [claim for claim in self._claims if claim.is_order]
        # A pod does not help its new orders past older ones.
        self._key = queue_key(self._view, self._orders or [consumer])

    def plan(self) -> Plan:
        return needed_by(self._plan(), self._consumer)

    def _plan(self) -> Plan:
        consumer = self._consumer
        if refusal := check_pod(self._view, self._context.config, consumer, self._pod):
            # Named orders go on by themselves. Template claims exist only for this pod, so they wait with it.
            own = (each for each in self._claims if may_use(consumer, self._references[each.key], each))
            return self._wait((each for each in own if each.holds or each.origin), refusal, refusal.message)
        if missing := [key for key in self._references if key not in self._view.claims]:
            return write(*(create_template_claim(consumer, key, self._references[key]) for key in missing))
        return self._wait_for_orders() or self._place()

    def _wait_for_orders(self) -> Plan | None:
        """None if all its new orders pass the checks. Otherwise none is placed."""
        admitted, refused = admit(self._context, self._orders, self._key if self._pod.class_shares else None)
        if len(admitted) == len(self._orders):
            return None
        for claim in self._orders:
            if refusal := refused.waiting.get(claim.key):
                message = f"claim {claim.name}: {refusal.message}"
                return combine(refused, self._wait(admitted, Refusal(refusal.reason, message), message))
        return combine(refused, wait(admitted, None))

    @abstractmethod
    def _place(self) -> Plan:
        """Its claims exist, and its new orders pass the checks."""

    def _wait_for_node(self, asked: Demand) -> Plan:
        claims = self._claims
        refusal, failed = self._why_no_node(asked)
        return combine(
            self._wait(claims, refusal, f"{claim_names(claims)}: {refusal.message}"),
            wake_on(self._key, *map(NodeFits, failed)),
            wake_on_taints(self._context, claims, self._key),
        )

    def _why_no_node(self, asked: Demand) -> tuple[Refusal, list[Demand]]:
        """Asks for still less until a node fits. Also returns the demands that failed.

        When one of those is met, the pod either starts or waits for another reason.
        """
        context, units = self._context, total_units(self._claims)
        assert asked.pod
        alone = demand_of(self._view, self._claims, asked.pod, now=context.now)
        if alone != asked and context.find_node(alone):
            return self._why_not_here(), [asked]
        wherever = replace(alone, pod=without_affinity(asked.pod))
        if not context.find_node(wherever):
            return self._why_not_here(), [asked, wherever]
        if names.VM_NODE_LABEL in self._pod.constraints.node_selector:
            own = tuple(each for each in asked.pod.selector if each[0] != names.VM_NODE_LABEL)
            if context.find_node(replace(alone, pod=replace(asked.pod, selector=own))):
                message = (
                    f"KubeVirt runs no VMs on the nodes with room for {units}: their label {names.VM_NODE_LABEL} "
                    "is not true; ask your administrator to check virt-handler there"
                )
                return Refusal(Reason.NODE_AFFINITY, message), [asked, alone]
        message = f"no node with room for {units} suits the pod's nodeSelector, affinity and volumes; relax them"
        return Refusal(Reason.NODE_AFFINITY, message), [asked, alone]

    def _why_not_here(self) -> Refusal:
        """No other node has room, so the reason is whatever is wrong where the claims are."""
        view, claims = self._view, self._claims
        if any(claim.holds and (is_draining(view, claim) or self._is_tainted(claim.node)) for claim in claims):
            return cordoned_or_in_maintenance(view, claims)
        if any(is_displaced(view, claim) for claim in claims):
            return refusals.displaced(claims, self._context.config)
        home = claims[0].node
        if all(claim.holds and claim.node == home and not has_lost_units(view, claim) for claim in claims):
            pod = without_affinity(pod_demand(view, self._pod, claims))
            if not self._context.find_node(replace(demand_of(view, claims, pod), tied_to=frozenset([home]))):
                message = (
                    f"the node that holds {total_units(claims)} is not Ready or short of GPUs, and the claim "
                    "cannot move now; the hold is kept, and the pod starts when the node recovers or the claim can move"
                )
                return Refusal(Reason.CAPACITY, message)
        return self._context.no_node(claims)

    def _is_tainted(self, name: str) -> bool:
        node = self._view.nodes.get(name)
        return node is not None and not tolerates(self._pod.constraints.tolerations, node.taints)

    def _wait(self, claims: Iterable[Claim], refusal: Refusal, for_the_consumer: str) -> Plan:
        context, consumer = self._context, self._consumer
        plan = combine(wait(claims, refusal), Plan(events=(Event(consumer, refusal.reason.value, for_the_consumer),)))
        # Claims that are attached while others are not would only be kept from other consumers.
        attached = [claim for claim in self._claims if claim.consumer_uid == consumer.uid]
        if len(attached) < len(self._references) and not self._view.ungated_pods(consumer.uid):
            return combine(plan, write(*(detach(context, claim, context.now) for claim in attached)))
        return plan
