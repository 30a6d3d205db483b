"""The writes that start a gated pod."""

from msgspec.structs import replace

from gpuhold.api import kinds, names
from gpuhold.api.pods import Consumer, Pod
from gpuhold.api.references import Reference
from gpuhold.api.scheduling import NodeTerm, Requirement
from gpuhold.rules.output.writes import Write, create, patch


def create_template_claim(consumer: Consumer, key: str, reference: Reference) -> Write:
    pod = consumer if isinstance(consumer, Pod) and consumer.class_shares else None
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
        "labels": {names.TEMPLATE_LABEL: "true"} | ({names.ON_DEMAND_LABEL: "true"} if pod else {}),
        "annotations": annotations,
        "finalizers": [names.CLAIM_FINALIZER],
        "ownerReferences": [owner | {"uid": consumer.uid, "controller": True}],
    }
    spec = {"className": reference.class_name, "count": reference.units} | (
        {"spot": True} if pod and pod.is_spot else {}
    )
    return create(kinds.CLAIM, metadata, {"spec": spec}, "created template claim")


def pin_and_ungate(pod: Pod, node: str) -> Write:
    """Terms are alternatives, so the pin goes into each. An empty one matches no node, and has to stay empty."""
    pin = Requirement("metadata.name", "In", (node,))
    terms = [
        term if term == NodeTerm() else replace(term, match_fields=(*term.match_fields, pin))
        for term in pod.constraints.terms
    ] or [NodeTerm(match_fields=(pin,))]
    spec = {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
        "schedulingGates": None,
    }
    return patch(pod, {"metadata": {"annotations": {names.PINNED_ANNOTATION: node}}, "spec": spec}, "released pod")


def ungate(pod: Pod) -> Write:
    """The finalizer keeps a pod that ends at once until it is billed, even if no binder runs meanwhile."""
    finalizers = list(dict.fromkeys([*pod.finalizers, names.BILLING_FINALIZER]))
    return patch(pod, {"metadata": {"finalizers": finalizers}, "spec": {"schedulingGates": None}}, "ungated pod")
