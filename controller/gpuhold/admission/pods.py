"""The pod webhook: the gate and the tolerations for every consumer, and the GPUs for an ordinary pod."""

from collections import Counter
from collections.abc import Iterable, Sequence
from copy import deepcopy

from msgspec import convert, to_builtins

from gpuhold.admission.consumers import MIGRATION_LABEL, Claimed, find_claimed, read_references, titles
from gpuhold.admission.review import Admitted, DeniedError, Json, Request, section
from gpuhold.api import kinds, names
from gpuhold.api.catalog import GPUClass
from gpuhold.api.meta import Metadata, object_key
from gpuhold.api.pods import PodSpec
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config

_VIRT_CONTROLLER = "kubevirt-controller"


def admit_pod(view: View, config: Config, request: Request) -> Admitted:
    pod = deepcopy(request.object)
    if _is_virt_controller(view, request.user_info.username):
        return _admit_kubevirt_pod(view, request, pod)
    _admit_ordinary_pod(view, config, request, section(pod, "spec"))
    return Admitted(pod)


def _is_virt_controller(view: View, username: str) -> bool:
    installed = view.kubevirt
    return installed is not None and username == f"system:serviceaccount:{installed.namespace}:{_VIRT_CONTROLLER}"


def _admit_kubevirt_pod(view: View, request: Request, pod: Json) -> Admitted:
    metadata = request.metadata
    annotations = section(pod, "metadata", "annotations")
    owner = metadata.controller
    if not owner or owner.kind != kinds.VMI.name:
        # A hotplug pod, say. Whatever it inherited, it is no consumer.
        section(pod, "metadata", "labels").pop(names.REFERENCE_LABEL, None)
        for key in (names.CLAIMS_ANNOTATION, names.LAUNCHER_ANNOTATION):
            annotations.pop(key, None)
        return Admitted(pod)
    annotations[names.LAUNCHER_ANNOTATION] = owner.uid
    # The VMI was checked. If a claim has gone since, the binder says so while the pod waits.
    class_names = []
    for reference in read_references(metadata):
        claim = view.claims.get(object_key(request.namespace, reference.claim))
        class_names.append(claim.class_name if claim else reference.class_name)
    spec = section(pod, "spec")
    classes = [view.classes[name] for name in class_names if name in view.classes]
    _tolerate(spec, classes)
    # The label alone could have been copied from the VMI. A migration also has a source.
    if not (MIGRATION_LABEL in metadata.labels and any(each.node for each in view.ungated_pods(owner.uid))):
        _gate(spec)
    return Admitted(pod, provisional=len(classes) < len(class_names))


def _admit_ordinary_pod(view: View, config: Config, request: Request, spec: Json) -> None:
    metadata = request.metadata
    references = read_references(metadata)
    if disguise := _launcher_mark(metadata):
        named = ", ".join(each.claim or f"a template of class {each.class_name}" for each in references[:8])
        raise DeniedError(
            f"only KubeVirt may create a VM's pod, and this one, which claims {named}, has {disguise}; remove that",
            provisional=request.user_info.username.endswith(f":{_VIRT_CONTROLLER}"),
        )
    items = find_claimed(view, request.namespace, references)
    if spec.get("nodeName"):
        raise DeniedError(f"a pod that uses {titles(items)} runs where its GPUs are held; remove spec.nodeName")
    held: Counter[str] = Counter()
    for item in items:
        held[item.resource] += item.units
    _give_gpus(spec, held, _chosen_container(metadata, spec, items))
    gpu_names = view.gpu_resource_names(config.resource_names).union(held)
    for resource, units in convert(spec, PodSpec).requests().items():
        if resource in gpu_names and units > held[resource]:
            raise DeniedError(
                f"the pod asks for {units} of {resource}, but gets {held[resource]} from {titles(items)}; remove "
                "the GPU limits from its containers and init containers, since they are filled in, or claim more",
                provisional=True,
            )
    _set_runtime_class(spec, items)
    _tolerate(spec, (item.gpu_class for item in items))
    _gate(spec)


def _launcher_mark(metadata: Metadata) -> str:
    if names.LAUNCHER_ANNOTATION in metadata.annotations:
        return f"the annotation {names.LAUNCHER_ANNOTATION}"
    if any(owner.kind == kinds.VMI.name for owner in metadata.owner_references):
        return f"a {kinds.VMI.name} as its owner"
    if metadata.labels.get("kubevirt.io") == "virt-launcher":
        return "the label kubevirt.io=virt-launcher"
    return next(
        (f"the label {key}" for key in ("kubevirt.io/created-by", MIGRATION_LABEL) if key in metadata.labels), ""
    )


def _chosen_container(metadata: Metadata, spec: Json, items: Sequence[Claimed]) -> int:
    known = [each.get("name", "") for each in spec.get("containers") or ()]
    if not known:
        raise DeniedError(f"the pod has no container to give {titles(items)} to; add one")
    chosen = metadata.annotations.get(names.CONTAINER_ANNOTATION, "").strip().lower() or known[0]
    if chosen not in known:
        raise DeniedError(
            f"annotation {names.CONTAINER_ANNOTATION} gives {titles(items)} to container {chosen[:80]!r}, "
            f"which the pod lacks; name one of {', '.join(known)}"
        )
    return known.index(chosen)


def _give_gpus(spec: Json, held: Counter[str], chosen: int) -> None:
    """Keep GPU limits that the user wrote. The chosen container, if it has none, gets what the others leave."""
    typed = convert(spec, PodSpec)
    running = [*typed.containers, *(each for each in typed.init_containers if each.restart_policy == "Always")]
    for resource, units in held.items():
        left = units - sum(each.requests[resource] for each in running)
        if left > 0 and not typed.containers[chosen].requests[resource]:
            for side in ("limits", "requests"):
                section(spec["containers"][chosen], "resources", side)[resource] = str(left)


def _set_runtime_class(spec: Json, items: Sequence[Claimed]) -> None:
    wanted = sorted({item.gpu_class.spec.runtime_class_name for item in items} - {""})
    if wanted and not spec.get("runtimeClassName"):
        if len(wanted) > 1:
            raise DeniedError(
                f"{titles(items)} need different runtime classes ({', '.join(wanted)}); set spec.runtimeClassName"
            )
        spec["runtimeClassName"] = wanted[0]


def _tolerate(spec: Json, classes: Iterable[GPUClass]) -> None:
    for gpu_class in classes:
        for toleration in map(to_builtins, gpu_class.spec.tolerations):
            _append_once(spec, "tolerations", toleration)


def _gate(spec: Json) -> None:
    _append_once(spec, "schedulingGates", {"name": names.SCHEDULING_GATE})


def _append_once(spec: Json, key: str, item: Json) -> None:
    items = spec.get(key) or []
    if item not in items:
        spec[key] = [*items, item]
