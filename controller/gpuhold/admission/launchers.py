"""The pod webhook's part for the pods that KubeVirt makes."""

from gpuhold.admission.consumers import MIGRATION_LABEL, read_references
from gpuhold.admission.copies import drop_shares
from gpuhold.admission.pod_spec import gate, tolerate
from gpuhold.admission.review import Admitted, DeniedError, Json, Request, section
from gpuhold.api import kinds, names
from gpuhold.api.meta import Metadata, object_key
from gpuhold.rules.cache.view import View

VIRT_CONTROLLER = "kubevirt-controller"


def is_virt_controller(view: View, username: str) -> bool:
    installed = view.kubevirt
    return installed is not None and username == f"system:serviceaccount:{installed.namespace}:{VIRT_CONTROLLER}"


def admit_kubevirt_pod(view: View, request: Request, pod: Json) -> Admitted:
    metadata = request.metadata
    annotations = section(pod, "metadata", "annotations")
    owner = metadata.controller
    if not owner or owner.kind != kinds.VMI.name:
        # A hotplug pod, say. Whatever it inherited, it is no consumer.
        section(pod, "metadata", "labels").pop(names.REFERENCE_LABEL, None)
        for key in (names.CLAIMS_ANNOTATION, names.LAUNCHER_ANNOTATION):
            annotations.pop(key, None)
        return Admitted(pod)
    if MIGRATION_LABEL in metadata.labels and view.ungated_pods(owner.uid):
        # Its claims are in use on the source's node. On any other, the target would take units that others hold.
        raise DeniedError(
            f"VM {owner.name} cannot migrate while it runs, because its GPU claims hold units on one node only; "
            "cancel the migration, then cordon the node and restart the VM to move it"
        )
    annotations[names.LAUNCHER_ANNOTATION] = owner.uid
    # The VMI was checked. If a claim has gone since, the binder says so while the pod waits.
    class_names = []
    for reference in read_references(metadata):
        claim = view.claims.get(object_key(request.namespace, reference.claim))
        class_names.append(claim.class_name if claim else reference.class_name)
    spec = section(pod, "spec")
    classes = [view.classes[name] for name in class_names if name in view.classes]
    drop_shares(spec)
    tolerate(spec, classes)
    gate(spec)
    return Admitted(pod, provisional=len(classes) < len(class_names))


def launcher_mark(metadata: Metadata) -> str:
    if names.LAUNCHER_ANNOTATION in metadata.annotations:
        return f"the annotation {names.LAUNCHER_ANNOTATION}"
    if any(owner.kind == kinds.VMI.name for owner in metadata.owner_references):
        return f"a {kinds.VMI.name} as its owner"
    if metadata.labels.get("kubevirt.io") == "virt-launcher":
        return "the label kubevirt.io=virt-launcher"
    return next(
        (f"the label {key}" for key in ("kubevirt.io/created-by", MIGRATION_LABEL) if key in metadata.labels), ""
    )
