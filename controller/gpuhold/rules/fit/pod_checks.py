"""What keeps a gated pod from starting on any node. To add a check, write a function and list it in POD_CHECKS."""

from collections import Counter
from collections.abc import Callable

from gpuhold.api.claims import Claim
from gpuhold.api.names import Reason
from gpuhold.api.pods import Consumer, Pod
from gpuhold.api.references import Reference
from gpuhold.api.shares import class_share
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.fit.budgets import stop_refusal
from gpuhold.rules.fit.claimed import TooManyError, UnusableError, find_claimed
from gpuhold.rules.output.refusals import DISABLED, Refusal
from gpuhold.rules.output.wording import IS_A_BLOCK

# The consumer is the pod itself, or the VMI of a launcher.
PodCheck = Callable[[View, Config, Consumer, Pod], Refusal | None]


def binder_is_enabled(view: View, config: Config, consumer: Consumer, pod: Pod) -> Refusal | None:
    return None if config.enabled else DISABLED


def no_budget_is_stopped(view: View, config: Config, consumer: Consumer, pod: Pod) -> Refusal | None:
    """Its template claims are made all the same, since only they get another look when the budget changes."""
    has_claims = any(key in view.claims for key in consumer.claim_keys())
    return stop_refusal(view, pod.namespace) if has_claims else None


def ours_is_the_last_gate(view: View, config: Config, consumer: Consumer, pod: Pod) -> Refusal | None:
    """Whoever set another gate may keep the pod waiting for days, and may still change where it can run."""
    if gates := pod.other_gates:
        message = f"pod {pod.name} gets its GPUs once its scheduling gate {', '.join(gates[:8])} has been removed"
        return Refusal(Reason.OTHER_GATE, message)
    return None


def claims_are_available(view: View, config: Config, consumer: Consumer, pod: Pod) -> Refusal | None:
    for key, reference in consumer.references_by_claim().items():
        claim = view.claims.get(key)
        if not claim:
            if reference.claim:
                return Refusal(Reason.CLAIM_MISSING, f"claim {reference.claim} does not exist; create it")
        elif claim.restored or claim.importing:
            return Refusal(Reason.CLAIM_MISSING, f"claim {claim.name} is being restored from a backup")
        elif not may_use(consumer, reference, claim):
            return _belongs_to_another(claim, reference, consumer)
        elif claim.expired:
            return Refusal(Reason.EXPIRED, f"claim {claim.name} has expired; delete it and order anew")
        elif claim.deleted and not claim.consumer_uid:
            return Refusal(Reason.CLAIM_MISSING, f"claim {claim.name} is being deleted; order it again afterwards")
    return None


def claims_are_few_enough(view: View, config: Config, consumer: Consumer, pod: Pod) -> Refusal | None:
    """The webhook cannot check this for a restored pod that comes before its claims."""
    if len(consumer.references) < 2:
        return None
    try:
        find_claimed(view, pod.namespace, consumer.references)
    except TooManyError as error:
        return Refusal(Reason.MAX_COUNT, str(error))
    except UnusableError:
        pass  # The order checks have the better messages.
    return None


def volumes_are_known(view: View, config: Config, consumer: Consumer, pod: Pod) -> Refusal | None:
    """A pin cannot be changed, so it has to wait for every volume that could contradict it."""
    for key in pod.constraints.volume_claims:
        found = view.volume_claims.get(key)
        if not found or (found.volume and found.volume not in view.volumes):
            name = key.partition("/")[2]
            return Refusal(Reason.VOLUME_MISSING, f"the pod's volume claim {name} does not exist yet; create it")
    return None


def request_matches_claims(view: View, config: Config, consumer: Consumer, pod: Pod) -> Refusal | None:
    held = _units_of_claims(view, consumer)
    if not held:
        return None  # The order check for a missing class has the better message.
    if resource := unrequested_resource(view, consumer, pod):
        message = (
            f"the pod requests 0 of {resource}, but its claims hold {held[resource]}; their class's resource name "
            "changed after the pod was made, so delete the pod, or restart the VM, and create it again"
        )
        return Refusal(Reason.REQUEST_MISMATCH, message)
    requests = {resource: units for user, resource, units in pod.requests_by_user() if user == pod.consumer_uid}
    for resource in sorted(view.gpu_resource_names([*held, *config.resource_names]).intersection(requests)):
        if requests[resource] > held[resource]:
            message = (
                f"the pod requests {requests[resource]} of {resource}, but its claims hold {held[resource]}; "
                "create it again without GPU requests of its own"
            )
            return Refusal(Reason.REQUEST_MISMATCH, message)
    return None


def shares_match_templates(view: View, config: Config, consumer: Consumer, pod: Pod) -> Refusal | None:
    """Otherwise the scheduler would count other units than those that are budgeted and billed."""
    if not pod.class_shares or any(
        each.class_name not in view.classes for each in consumer.references if not each.claim
    ):
        return None
    wanted: Counter[str] = Counter()
    for each in consumer.references:
        resource = "" if each.claim else view.classes[each.class_name].resource
        wanted[class_share(each.class_name, resource, spot=pod.has_spot_priority)] += each.units
    if consumer.uid == pod.uid and wanted == Counter(pod.class_shares):
        return None
    message = "the pod's gpuhold resources do not match its claimTemplates and priority; create it again without them"
    return Refusal(Reason.REQUEST_MISMATCH, message)


POD_CHECKS: tuple[PodCheck, ...] = (
    binder_is_enabled,
    ours_is_the_last_gate,
    no_budget_is_stopped,
    claims_are_available,
    claims_are_few_enough,
    volumes_are_known,
    request_matches_claims,
    shares_match_templates,
)


def check_pod(view: View, config: Config, consumer: Consumer, pod: Pod) -> Refusal | None:
    return next((refusal for check in POD_CHECKS if (refusal := check(view, config, consumer, pod))), None)


def unrequested_resource(view: View, consumer: Consumer, pod: Pod) -> str | None:
    """The webhook gave the pod all its claims' resources, so one that it lacks has been renamed since."""
    return min((name for name in _units_of_claims(view, consumer) if not pod.requests.get(name)), default=None)


def _units_of_claims(view: View, consumer: Consumer) -> Counter[str]:
    """By resource name: what its claims hold or would. Empty if a claim or class that it names is missing."""
    units: Counter[str] = Counter()
    for key, reference in consumer.references_by_claim().items():
        claim = view.claims.get(key)
        gpu_class = view.classes.get(claim.class_name if claim else reference.class_name)
        if claim and claim.holds:
            units[claim.resource] += claim.count
        elif gpu_class:
            units[gpu_class.resource] += claim.count if claim else reference.units
        else:
            return Counter()
    return units


def may_use(consumer: Consumer, reference: Reference, claim: Claim) -> bool:
    """A named claim must be nobody's template claim, and a template claim must have been made for this consumer."""
    made_for = claim.origin.uid if claim.origin else ""
    if claim.reservation:
        return False
    return made_for == ("" if reference.claim else consumer.uid) and claim.consumer_uid in ("", consumer.uid)


def _belongs_to_another(claim: Claim, reference: Reference, consumer: Consumer) -> Refusal:
    if not reference.claim:
        return Refusal(Reason.NAME_TAKEN, f"claim {claim.name} has the name that a claimTemplate needs; delete it")
    if claim.reservation:
        return Refusal(Reason.CLAIM_IN_USE, f"claim {claim.name} {IS_A_BLOCK}")
    if claim.origin:
        message = f"claim {claim.name} was made from another consumer's claimTemplate; name a claim of your own"
        return Refusal(Reason.CLAIM_IN_USE, message)
    user = claim.status.attached_to
    advice = "wait for it to end, or name another claim"
    if consumer.controller and consumer.controller.kind == "ReplicaSet":
        advice = "a Deployment that names a claim needs one replica, and strategy Recreate or maxUnavailable: 1"
    holder = f"VM {user.vmi}" if user and user.vmi else f"pod {user.pod if user else ''}"
    return Refusal(Reason.CLAIM_IN_USE, f"claim {claim.name} is in use by {holder}; {advice}")
