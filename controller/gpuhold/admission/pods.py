"""The pod webhook: the gate and the tolerations for every consumer, and the GPUs for an ordinary pod."""

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy

from msgspec import convert

from gpuhold.admission.consumers import Claimed, find_claimed, read_references, titles
from gpuhold.admission.launchers import VIRT_CONTROLLER, admit_kubevirt_pod, is_virt_controller, launcher_mark
from gpuhold.admission.pod_spec import gate, tolerate
from gpuhold.admission.review import Admitted, DeniedError, Json, Request, section
from gpuhold.api import names
from gpuhold.api.meta import Metadata
from gpuhold.api.pods import PodSpec
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config


def admit_pod(view: View, config: Config, request: Request) -> Admitted:
    pod = deepcopy(request.object)
    if is_virt_controller(view, request.user_info.username):
        return admit_kubevirt_pod(view, request, pod)
    _admit_ordinary_pod(view, config, request, section(pod, "spec"))
    return Admitted(pod)


def _admit_ordinary_pod(view: View, config: Config, request: Request, spec: Json) -> None:
    metadata = request.metadata
    references = read_references(metadata)
    if disguise := launcher_mark(metadata):
        named = ", ".join(each.claim or f"a template of class {each.class_name}" for each in references[:8])
        raise DeniedError(
            f"only KubeVirt may create a VM's pod, and this one, which claims {named}, has {disguise}; remove that",
            provisional=request.user_info.username.endswith(f":{VIRT_CONTROLLER}"),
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
    tolerate(spec, (item.gpu_class for item in items))
    gate(spec)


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
