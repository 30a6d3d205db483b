"""From a gated pod to a released one: make, place and attach its claims, then pin it to their node."""

from collections import Counter
from collections.abc import Collection

from gpuhold.api import kinds, names
from gpuhold.api.claims import Claim
from gpuhold.api.names import Reason
from gpuhold.api.nodes import Node
from gpuhold.api.pods import Consumer, Pod
from gpuhold.api.references import Reference
from gpuhold.rules.decision import Decision, Stage, Trouble, Turn
from gpuhold.rules.holds import is_cordoned, was_displaced
from gpuhold.rules.orders import DISABLED
from gpuhold.rules.placement import describe_need, rejected_nodes, room_gates
from gpuhold.rules.pod_fit import is_usable, is_wanted, release, unknown_volume_claim
from gpuhold.rules.upkeep import let_go
from gpuhold.rules.waiting import Refusal
from gpuhold.rules.writes import Notice, Write, create


def start_consumers(decision: Decision) -> None:
    for consumer in decision.group.consumers:
        pods = decision.store.pods_of(consumer.uid)
        pod = next((each for each in pods if each.gated and not each.finished and not each.deleted), None)
        if pod and not consumer.deleted:
            _Start(decision, consumer, pod).run()
            for write in decision.writes:
                write.needed_by = consumer
            if decision.writes:
                return


class _Start:
    def __init__(self, decision: Decision, consumer: Consumer, pod: Pod) -> None:
        self._decision = decision
        self._store = decision.store
        self._consumer = consumer
        self._pod = pod
        self._references = dict(zip(consumer.claim_keys(), consumer.references, strict=True))
        found = (self._store.claims.get(key) for key in sorted(self._references))
        self._claims = [decision.with_inherited_rejections(claim) for claim in found if claim]
        self._turn = Turn.of(Stage.GATED, consumer)

    def run(self) -> None:
        decision = self._decision
        if obstacle := self._obstacle():
            # Its named orders go on by themselves. Template claims exist only for this pod.
            idle = [each for each in self._claims if self._is_ours(each) and (each.holds or each.origin)]
            self._wait(idle, obstacle, obstacle.message)
        elif missing := [key for key in self._references if key not in self._store.claims]:
            decision.writes += (_template_claim(self._consumer, key, self._references[key]) for key in missing)
        elif self._orders_pass():
            if node := self._find_node():
                if not decision.writes:
                    decision.writes.append(release(self._pod, node))
            else:
                refusal = self._why_no_node()
                self._wait(self._claims, refusal, f"{_named(self._claims)}: {refusal.message}")

    def _is_ours(self, claim: Claim) -> bool:
        made_for = claim.origin.uid if claim.origin else ""
        expected = "" if self._references[claim.key].claim else self._consumer.uid
        return made_for == expected and claim.consumer_uid in ("", self._consumer.uid)

    def _obstacle(self) -> Refusal | None:
        if not self._decision.policy.enabled:
            return DISABLED
        for key, reference in self._references.items():
            claim = self._store.claims.get(key)
            if claim and not self._is_ours(claim):
                return _not_ours(claim, reference, self._consumer)
            if claim and claim.deleted and not claim.consumer_uid:
                return Refusal(Reason.CLAIM_MISSING, f"claim {claim.name} is being deleted; order it again afterwards")
            if not claim and reference.claim:
                return Refusal(Reason.CLAIM_MISSING, f"claim {reference.claim} does not exist; create it")
        if name := unknown_volume_claim(self._store, self._pod):
            return Refusal(Reason.NODE_AFFINITY, f"the pod's volume claim {name} does not exist yet; create it")
        return self._excess_request()

    def _excess_request(self) -> Refusal | None:
        held: Counter[str] = Counter()
        for key, reference in self._references.items():
            claim = self._store.claims.get(key)
            gpu_class = self._store.classes.get(claim.class_name if claim else reference.class_name)
            if claim and claim.holds:
                held[claim.resource] += claim.count
            elif gpu_class:
                held[gpu_class.resource] += claim.count if claim else reference.units
            else:
                return None  # It cannot be placed, and will say so.
        gpu_names = self._store.gpu_resource_names([*held, *self._decision.policy.resource_names])
        # A former name of the class is not in that list, so an unmet request for a held name counts too.
        for resource in sorted(gpu_names):
            asked = self._pod.requests.get(resource, 0)
            if asked > held[resource] or (held[resource] and not asked):
                message = (
                    f"the pod requests {asked} of {resource}, but its claims hold {held[resource]}; "
                    "create it again without GPU requests of its own"
                )
                return Refusal(Reason.REQUEST_MISMATCH, message)
        return None

    def _orders_pass(self) -> bool:
        """Pending members queue as new orders, all or nothing."""
        decision = self._decision
        orders = [claim for claim in self._claims if not claim.status.counts]
        if not orders:
            return True
        self._turn = min(Turn.of(Stage.ORDER, claim) for claim in orders)
        admitted = decision.admit(orders)
        if len(admitted) == len(orders):
            return True
        passed = {claim.key for claim in admitted}
        for claim in orders:
            if claim.key not in passed and (refusal := decision.waiting[claim.key]):
                message = f"claim {claim.name}: {refusal.message}"
                self._wait(admitted, Refusal(refusal.reason, message), message)
                return False
        decision.waiting.update(dict.fromkeys((claim.key for claim in admitted), None))
        return False

    def _find_node(self) -> str | None:
        """Plans the writes that are still needed. The rest of the set comes along if it can, and follows if not."""
        decision = self._decision
        others = [each for each in decision.members if each.holds and each.key not in self._references]
        rejected = rejected_nodes(self._claims, decision.now)

        def accepts(node: Node) -> bool:
            return node.name not in rejected and self._is_usable(node) and is_wanted(self._store, self._pod, node)

        staying = [claim for claim in others if decision.stays(claim)]
        for members in [self._claims + others] * bool(others) + [self._claims + staying]:
            if node := decision.find_node(members, accepts):
                decision.place(members, node, self._turn, attach=self._consumer)
                return node
        return None

    def _is_usable(self, node: Node) -> bool:
        return is_usable(self._store, self._pod, self._claims, node)

    def _why_no_node(self) -> Refusal:
        decision, claims = self._decision, self._claims
        need = describe_need(claims)
        for claim in claims:
            decision.wake_when_rejections_end(claim)
        if decision.find_node(claims, lambda node: self._is_usable(node) and is_wanted(self._store, self._pod, node)):
            if rejected_nodes(claims, decision.now):
                message = f"the scheduler lately refused every node with room for {need}; ask for less CPU or memory"
                return Refusal(Reason.NODE_REJECTED, message, room_gates(claims))
        elif decision.find_node(claims, self._is_usable):
            message = f"no node with room for {need} suits the pod's nodeSelector, affinity and volumes; relax them"
            return Refusal(Reason.NODE_AFFINITY, message, room_gates(claims))
        if any(claim.holds and decision.is_draining(claim) for claim in claims):
            return is_cordoned(claims)._replace(gates=room_gates(claims))
        if any(decision.troubles.get(claim.key) is Trouble.DISPLACED for claim in claims):
            return was_displaced(claims)._replace(gates=room_gates(claims))
        home = self._store.nodes.get(claims[0].node)
        kept = all(claim.holds and claim.node == claims[0].node and not decision.is_doomed(claim) for claim in claims)
        if home and kept and not self._is_usable(home):
            message = (
                f"the node that holds {need} is not Ready, tainted or short of GPUs, and the claim cannot move now; "
                "the hold is kept, and the pod starts when the node recovers or the claim can move"
            )
            return Refusal(Reason.CAPACITY, message, room_gates(claims))
        return decision.no_room(claims)

    def _wait(self, claims: Collection[Claim], refusal: Refusal, notice: str) -> None:
        decision = self._decision
        decision.wait(claims, refusal, self._turn)
        decision.notices.append(Notice(self._consumer, refusal.reason.value, notice))
        # Half an attachment only keeps the claims from others.
        attached = [claim for claim in self._claims if claim.consumer_uid == self._consumer.uid]
        if len(attached) < len(self._references) and not self._store.released_pods(self._consumer.uid):
            for claim in attached:
                let_go(decision, claim, decision.now)


def _named(claims: list[Claim]) -> str:
    return f"claim{'s' * (len(claims) > 1)} {', '.join(claim.name for claim in claims[:8])}"


def _not_ours(claim: Claim, reference: Reference, consumer: Consumer) -> Refusal:
    if not reference.claim:
        return Refusal(Reason.NAME_TAKEN, f"claim {claim.name} has the name that a claimTemplate needs; delete it")
    if claim.origin:
        message = f"claim {claim.name} was made from another consumer's claimTemplate; name a claim of your own"
        return Refusal(Reason.CLAIM_IN_USE, message)
    user = claim.status.attached_to
    advice = "wait for it to end, or name another claim"
    if consumer.controller and consumer.controller.kind == "ReplicaSet":
        advice = "a Deployment that names a claim needs one replica, and strategy Recreate or maxUnavailable: 1"
    holder = f"VM {user.vmi}" if user and user.vmi else f"pod {user.pod if user else ''}"
    return Refusal(Reason.CLAIM_IN_USE, f"claim {claim.name} is in use by {holder}; {advice}")


def _template_claim(consumer: Consumer, key: str, reference: Reference) -> Write:
    owner = {"apiVersion": consumer.kind.api_version, "kind": consumer.kind.name, "name": consumer.name}
    annotations = {
        names.WAIT_ANNOTATION: "true",
        names.CONSUMER_UID_ANNOTATION: consumer.uid,
        names.CONSUMER_KIND_ANNOTATION: consumer.kind.name,
    }
    if consumer.controller:
        annotations[names.CONTROLLER_UID_ANNOTATION] = consumer.controller.uid
    metadata = {
        "name": key.partition("/")[2],
        "namespace": consumer.namespace,
        "labels": {names.TEMPLATE_LABEL: "true"},
        "annotations": annotations,
        "finalizers": [names.CLAIM_FINALIZER],
        "ownerReferences": [owner | {"uid": consumer.uid, "controller": True}],
    }
    spec = {"className": reference.class_name, "count": reference.units}
    return create(kinds.CLAIM, metadata, {"spec": spec}, "created template claim")
