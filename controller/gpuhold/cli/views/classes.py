"""A class as JSON."""

from typing import Any

from gpuhold.api.catalog import ClassSpec, GPUClass
from gpuhold.api.usage import ON_DEMAND, SPOT


def largest_order(gpu_class: GPUClass) -> int | None:
    """None until the binder has reported."""
    most = 0 if gpu_class.deleted else gpu_class.status.max_free_per_node
    return None if most is None else min(most, gpu_class.max_count)


def summary(gpu_class: GPUClass) -> dict[str, Any]:
    spec = gpu_class.spec
    faults = [each.type for each in gpu_class.status.conditions if each.status == "True"]
    return {
        "name": gpu_class.name,
        "vendor": spec.vendor,
        "model": spec.model,
        "mode": spec.mode,
        "profile": spec.profile or None,
        "resourceName": gpu_class.resource,
        "free": gpu_class.status.free,
        "largestOrder": largest_order(gpu_class),
        "notes": ["Withdrawn", *faults] if gpu_class.deleted else faults,
        "price": _price(spec),
    }


def _price(spec: ClassSpec) -> dict[str, str | None] | None:
    if not spec.price:
        return None
    return {
        "currency": spec.price.currency,
        "perHour": spec.price.per_hour,
        "onDemandPerHour": spec.price.rate(ON_DEMAND).per_hour,
        "spotPerHour": spec.price.rate(SPOT).per_hour if spec.spot else None,
    }
