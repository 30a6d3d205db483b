"""The parts of a pod's spec that the webhooks change."""

from collections.abc import Iterable

from msgspec import convert, to_builtins

from gpuhold.admission.review import DeniedError, Json, section
from gpuhold.api import names
from gpuhold.api.catalog import GPUClass
from gpuhold.api.pods import Container
from gpuhold.api.shares import class_share

REQUIRED_AFFINITY = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")


def all_containers(spec: Json) -> list[Json]:
    return [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]


def add_share(spec: Json, resource: str, share: str) -> None:
    """To each container as much as it asks of the resource, so that both add up alike."""
    for container in all_containers(spec):
        if units := convert(container, Container).requests[resource]:
            for side in ("limits", "requests"):
                section(container, "resources", side)[share] = str(units)


def add_class_share(spec: Json, class_name: str, resource: str, *, spot: bool) -> None:
    """Somebody may be waiting for a spot pod's GPUs while it shuts down, so its grace is short."""
    add_share(spec, resource, class_share(class_name, resource, spot=spot))
    if spot and (spec.get("terminationGracePeriodSeconds") or 0) > names.SPOT_GRACE_SECONDS:
        spec["terminationGracePeriodSeconds"] = names.SPOT_GRACE_SECONDS


def set_runtime_class(spec: Json, classes: Iterable[GPUClass], source: str) -> None:
    wanted = sorted({gpu_class.spec.runtime_class_name for gpu_class in classes} - {""})
    if wanted and not spec.get("runtimeClassName"):
        if len(wanted) > 1:
            raise DeniedError(
                f"{source} need different runtime classes ({', '.join(wanted)}); set spec.runtimeClassName"
            )
        spec["runtimeClassName"] = wanted[0]


def node_terms(spec: Json) -> list[Json]:
    for key in REQUIRED_AFFINITY:
        spec = spec.get(key) or {}
    return spec.get("nodeSelectorTerms") or []


def without_pin(term: Json) -> Json:
    """The pin is a term's last field requirement."""
    unpinned = term | {"matchFields": term.get("matchFields", [])[:-1]}
    return {key: requirements for key, requirements in unpinned.items() if requirements}


def drop_pin(spec: Json) -> None:
    """A term that was only the pin goes too, because an empty one matches no node."""
    if terms := node_terms(spec):
        if kept := [unpinned for term in terms if (unpinned := without_pin(term))]:
            section(spec, *REQUIRED_AFFINITY)["nodeSelectorTerms"] = kept
        else:
            del section(spec, *REQUIRED_AFFINITY[:-1])[REQUIRED_AFFINITY[-1]]


def tolerate(spec: Json, classes: Iterable[GPUClass]) -> None:
    for gpu_class in classes:
        for toleration in map(to_builtins, gpu_class.spec.tolerations):
            _append_once(spec, "tolerations", toleration)


def gate(spec: Json) -> None:
    _append_once(spec, "schedulingGates", {"name": names.SCHEDULING_GATE})


def _append_once(spec: Json, key: str, item: Json) -> None:
    items = spec.get(key) or []
    if item not in items:
        spec[key] = [*items, item]
