"""The pod webhook: the gate and the tolerations for every consumer, and the GPUs for an ordinary pod."""

from collections import Counter
from collections.abc import Sequence

from msgspec import convert

from gpuhold.admission.consumers import Claimed, find_claimed, read_references, titles
from gpuhold.admission.containers import give_gpus
from gpuhold.admission.launchers import VIRT_CONTROLLER, admit_kubevirt_pod, is_virt_controller, launcher_mark
from gpuhold.admission.pod_spec import gate, tolerate
from gpuhold.admission.review import Admitted, DeniedError, Json, Request, copied, section
from gpuhold.api.pods import PodSpec
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config


def admit_pod(view: View, config: Config, request: Request) -> Admitted:
    if is_virt_controller(view, request.user_info.username):
        return admit_kubevirt_pod(view, request, copied(request.object))
    return _admit_ordinary_pod(view, config, request)


def _admit_ordinary_pod(view: View, config: Config, request: Request) -> Admitted:
    metadata = request.metadata
    references = read_references(metadata)
    if disguise := launcher_mark(metadata):
        named = ", ".join(each.claim or f"a template of class {each.class_name}" for each in references[:8])
        raise DeniedError(
            f"only KubeVirt may create a VM's pod, and this one, which claims {named}, has {disguise}; remove that",
            provisional=request.user_info.username.endswith(f":{VIRT_CONTROLLER}"),
        )
    items = find_claimed(view, request.namespace, references)
    pod = copied(request.object)
    spec = section(pod, "spec")
    if spec.get("nodeName"):
        raise DeniedError(
            f"a pod that uses {titles(items)} runs where its GPUs are held; remove spec.nodeName "
            "(with kubectl debug, leave out --same-node)"
        )
    held: Counter[str] = Counter()
    for item in items:
        held[item.resource] += item.units
    give_gpus(metadata, spec, held, titles(items))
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
    return Admitted(pod, _spread_warnings(spec))


def _set_runtime_class(spec: Json, items: Sequence[Claimed]) -> None:
    wanted = sorted({item.gpu_class.spec.runtime_class_name for item in items} - {""})
    if wanted and not spec.get("runtimeClassName"):
        if len(wanted) > 1:
            raise DeniedError(
                f"{titles(items)} need different runtime classes ({', '.join(wanted)}); set spec.runtimeClassName"
            )
        spec["runtimeClassName"] = wanted[0]


def _spread_warnings(spec: Json) -> tuple[str, ...]:
    constraints = spec.get("topologySpreadConstraints") or ()
    strict = [each for each in constraints if each.get("whenUnsatisfiable") == "DoNotSchedule"]
    if not strict:
        return ()
    # By default the scheduler counts only the nodes that a pod's affinity allows, and a pin allows one.
    if any(each.get("nodeAffinityPolicy") != "Ignore" for each in strict):
        effect = "which voids its DoNotSchedule topology spread"
    else:
        effect = "where its DoNotSchedule topology spread may keep it Pending"
    return (f"the pod will be pinned to its GPUs' node, {effect}; to spread pods, give each its own nodeSelector",)
