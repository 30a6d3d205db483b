"""The pod webhook: the gate and the tolerations for every consumer, and the GPUs for an ordinary pod."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import convert

from gpuhold.admission.consumers import Claimed, denying, find_claimed, read_references, titles
from gpuhold.admission.containers import give_gpus
from gpuhold.admission.copies import drop_earlier_decisions
from gpuhold.admission.launchers import VIRT_CONTROLLER, admit_kubevirt_pod, is_virt_controller, launcher_mark
from gpuhold.admission.pod_spec import add_class_share, gate, set_runtime_class, tolerate
from gpuhold.admission.restores import admit_early_consumer
from gpuhold.admission.review import Admitted, DeniedError, Json, Request, copied, section
from gpuhold.api import names
from gpuhold.api.pods import PodSpec
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.fit.spot import check_spot, pinned_spot_error


def admit_pod(view: View, config: Config, request: Request) -> Admitted:
    if restored := admit_early_consumer(view, request):
        return restored
    if names.ADDED_CLAIMS_ANNOTATION in request.metadata.annotations:
        # A copy of an unmodified pod. Without the label, the webhook for those sees it next.
        pod = copied(request.object)
        drop_earlier_decisions(pod, request.metadata)
        return Admitted(pod)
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
    drop_earlier_decisions(pod, metadata)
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
    typed = convert(spec, PodSpec)
    requests = typed.requests()
    for resource, units in requests.items():
        if resource in gpu_names and units > held[resource]:
            raise DeniedError(
                f"the pod asks for {units} of {resource}, but gets {held[resource]} from {titles(items)}; remove "
                "the GPU limits from its containers and init containers, since they are filled in, or claim more",
                provisional=True,
            )
    set_runtime_class(spec, (item.gpu_class for item in items), titles(items))
    tolerate(spec, (item.gpu_class for item in items))
    gate(spec)
    on_demand = _can_run_on_demand(view, items, requests)
    if spot := typed.has_spot_priority and view.cluster_settings.is_on_demand:
        with denying():
            if not on_demand:
                raise pinned_spot_error()
            check_spot(view, request.namespace, metadata.labels, (item.gpu_class for item in items))
    if not on_demand:
        return Admitted(pod, _spread_warnings(spec))
    for item in items:
        add_class_share(spec, item.gpu_class.name, item.resource, spot=spot)
    return Admitted(pod)


def _can_run_on_demand(view: View, items: Sequence[Claimed], requests: Mapping[str, int]) -> bool:
    """The free share has to stand for exactly the units that are billed. Any other pod is pinned."""
    if not view.cluster_settings.is_on_demand or any(item.claim for item in items):
        return False
    by_class: Counter[str] = Counter()
    for item in items:
        by_class[item.gpu_class.name] += item.units
    has_one_class_each = len(by_class) == len({item.resource for item in items})
    return has_one_class_each and all(requests.get(item.resource) == by_class[item.gpu_class.name] for item in items)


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
