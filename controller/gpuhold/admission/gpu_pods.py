"""The webhooks for pods and VMIs that ask for GPUs and name no claim.

They fail open. Unless raw requests are allowed, a policy then refuses the pod.
"""

from collections import Counter

from msgspec import convert
from msgspec.json import encode

from gpuhold.admission.consumers import denying, find_claimed
from gpuhold.admission.copies import drop_earlier_decisions
from gpuhold.admission.pod_spec import add_class_share, add_share, gate, set_runtime_class, tolerate
from gpuhold.admission.restores import admit_pod_of_reservation
from gpuhold.admission.review import Admitted, DeniedError, Json, Request, copied, section
from gpuhold.api import names
from gpuhold.api.catalog import GPUClass
from gpuhold.api.pods import PodSpec, constraints_of
from gpuhold.api.references import Reference
from gpuhold.api.resources import extended_units
from gpuhold.api.shares import held_share
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.fit.spot import check_spot
from gpuhold.rules.fit.unmodified_pods import Draws, Wish, choose_class, choose_reservations


def admit_gpu_pod(view: View, config: Config, request: Request, *, is_exempt: bool = False) -> Admitted:
    """A pod in an exempt namespace may draw on a reservation, and otherwise stays raw."""
    if restored := admit_pod_of_reservation(view, request):
        return restored
    metadata, pod = request.metadata, copied(request.object)
    drop_earlier_decisions(pod, metadata)
    if names.CLAIMS_ANNOTATION in (section(pod, "metadata").get("annotations") or ()):
        return Admitted(pod)  # It lacks the label, and a policy says so.
    spec = section(pod, "spec")
    typed = convert(spec, PodSpec)
    wish = _wish(view, config, request, typed, typed.requests())
    wish = wish._replace(spot=wish.spot and not is_exempt)
    may_be_raw = is_exempt or view.cluster_settings.raw_requests == names.ALLOWED
    if typed.node_name and may_be_raw and not wish.label(names.RESERVATION_LABEL):
        return Admitted(pod)
    with denying():
        draws = choose_reservations(view, wish)
        on_demand = {} if is_exempt else _on_demand(view, wish, draws)
    classes = [*(view.classes[each.class_name] for each in draws.by_resource.values()), *on_demand.values()]
    if classes and typed.node_name:
        raise DeniedError(
            "only the scheduler may place a pod that asks for GPUs here; replace spec.nodeName with the nodeSelector "
            "kubernetes.io/hostname (with kubectl debug, leave out --same-node)"
        )
    for resource, reservation in draws.by_resource.items():
        add_share(spec, resource, held_share(reservation.key, resource))
    if on_demand:
        _add_templates(pod, wish, on_demand)
    set_runtime_class(spec, classes, "the classes of its GPUs")
    tolerate(spec, classes)
    return Admitted(pod, tuple(draws.warnings))


def admit_gpu_vmi(view: View, config: Config, request: Request) -> Admitted:
    """Changes nothing. It refuses a VMI whose launcher would be refused, because that is hard to notice."""
    spec = request.object.get("spec") or {}
    domain = spec.get("domain") or {}
    devices = domain.get("devices") or {}
    units = Counter(each.get("deviceName", "") for key in ("gpus", "hostDevices") for each in devices.get(key) or ())
    limits = extended_units((domain.get("resources") or {}).get("limits") or {})
    inherited = ("nodeSelector", "affinity", "priorityClassName")
    placement = convert({key: spec[key] for key in inherited if spec.get(key)}, PodSpec)
    wish = _wish(view, config, request, placement, dict(units) | limits)
    with denying():
        draws = choose_reservations(view, wish)
        _on_demand(view, wish, draws)
    raw = [resource for resource in wish.units if resource not in draws.by_resource]
    if raw and view.cluster_settings.raw_requests == names.FORBIDDEN:
        raise DeniedError(
            f"this cluster hands out {raw[0]} only through claims and reservations; create a GPUReservation, or a "
            f"GPUClaim and replace the request with the label {names.REFERENCE_LABEL}=true and the annotation "
            f"{names.CLAIMS_ANNOTATION}=<claim>",
            provisional=True,
        )
    return Admitted(request.object, tuple(draws.warnings))


def _wish(view: View, config: Config, request: Request, spec: PodSpec, requests: dict[str, int]) -> Wish:
    metadata, gpu_names = request.metadata, view.gpu_resource_names(config.resource_names)
    units = {name: count for name, count in sorted(requests.items()) if count and name in gpu_names}
    spot = spec.has_spot_priority and view.cluster_settings.is_on_demand
    return Wish(request.namespace, metadata.labels, constraints_of(metadata, spec), units, spot)


def _on_demand(view: View, wish: Wish, draws: Draws) -> dict[str, GPUClass]:
    """By resource name: the class of each that no reservation covers."""
    if not view.cluster_settings.is_on_demand:
        return {}
    classes = {name: choose_class(view, wish, name) for name in wish.units if name not in draws.by_resource}
    templates = [Reference(class_name=each.name, units=wish.units[name]) for name, each in classes.items()]
    find_claimed(view, wish.namespace, templates)
    if wish.spot and classes:
        check_spot(view, wish.namespace, {**wish.labels, names.REFERENCE_LABEL: "true"}, classes.values())
    return classes


def _add_templates(pod: Json, wish: Wish, classes: dict[str, GPUClass]) -> None:
    templates = [
        {"claimTemplate": {"className": each.name, "count": wish.units[name]}} for name, each in classes.items()
    ]
    section(pod, "metadata", "labels")[names.REFERENCE_LABEL] = "true"
    annotations = section(pod, "metadata", "annotations")
    # On a pod with the label, this one would be believed.
    annotations.pop(names.LAUNCHER_ANNOTATION, None)
    annotations |= {names.CLAIMS_ANNOTATION: encode(templates).decode(), names.ADDED_CLAIMS_ANNOTATION: "true"}
    for resource, gpu_class in classes.items():
        add_class_share(pod["spec"], gpu_class.name, resource, spot=wish.spot)
    gate(pod["spec"])
