"""What every consumer pod gets."""

from collections.abc import Iterable

from msgspec import to_builtins

from gpuhold.admission.review import Json
from gpuhold.api import names
from gpuhold.api.catalog import GPUClass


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
