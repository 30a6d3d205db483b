"""Turn an entry of catalog_classes into a GPUClass."""

from __future__ import annotations

import re

from .catalog_labels import label_map, label_value
from .catalog_prices import price
from .gpuhold_host.api_client import Json
from .manifests import DefinitionError
from .typed_fields import Readers, read_fields
from .typed_times import duration

# The role adds hardware to published classes under this name, so that it takes over none of their other fields.
HARDWARE_MANAGER = "gpuhold-catalog-hardware"

_SPEC_FIELDS = {
    "vendor": "vendor",
    "model": "model",
    "mode": "mode",
    "profile": "profile",
    "display_name": "displayName",
    "default": "default",
    "memory": "memory",
    "max_count": "maxCount",
    "on_cordon": "onCordon",
    "placement": "placement",
    "node_selector": "nodeSelector",
    "tolerations": "tolerations",
    "runtime_class_name": "runtimeClassName",
    "spot": "spot",
    "make_room": "makeRoom",
}
_TERMS: Readers = {"price": ("price", price), "earmark_after": ("earmarkAfter", duration)}
_HARDWARE_FIELDS = {"model": "model", "unit": "unit", "per_card": "perCard", "memory": "memory"}
_UNITS = ("card", "vgpu", "mig", "partition", "slice")
_QUANTITY = re.compile(r"[0-9]+(\.[0-9]+)?([KMGTPE]i|[kMGTPE])?")
# The API server checks the values; only their letter case is forgiven here.
_LETTER_CASE = {"mode": str.lower, "onCordon": str.capitalize, "placement": str.capitalize}


def gpu_class(entry: Json) -> Json:
    name, spec = entry["name"].strip().lower(), _given(entry, _SPEC_FIELDS)
    spec.update({field: fix(spec[field]) for field, fix in _LETTER_CASE.items() if field in spec})
    try:
        if "nodeSelector" in spec:
            spec["nodeSelector"] = label_map(spec["nodeSelector"])
        if "tolerations" in spec:
            spec["tolerations"] = [_toleration(each) for each in spec["tolerations"]]
        if hardware := _hardware(entry.get("hardware") or {}):
            spec["hardware"] = hardware
    except ValueError as error:
        raise DefinitionError(f"The class {name} {error}. Nothing was changed.") from None
    try:
        spec.update(read_fields(entry, _TERMS))
    except ValueError as error:
        raise DefinitionError(f"In the class {name}, {error}. Nothing was changed.") from None
    spec["source"] = {"devicePlugin": {"resourceName": entry["resource_name"].strip()}}
    return {**_identity(name), "spec": spec}


def resource_of(item: Json) -> str:
    return str(item["spec"]["source"]["devicePlugin"]["resourceName"])


def hardware_patch(published: Json, hardware: Json) -> Json:
    """For HARDWARE_MANAGER to apply. Without hardware, it gives up the fields that it set before."""
    identity = _identity(published["metadata"]["name"])
    # With the UID, an apply cannot reach another class of the same name.
    identity["metadata"]["uid"] = published["metadata"]["uid"]
    return {**identity, "spec": {"hardware": hardware}} if hardware else identity


def take_over_hardware(entry: Json, listed: Json, published: Json) -> list[Json]:
    """Keep a published class's hardware unless its entry has its own, or listing it would put other cards on sale.

    Returns a patch if HARDWARE_MANAGER has set fields, which would otherwise outlast the entry's.
    """
    if entry.get("hardware") is None and published["spec"].get("hardware"):
        listed["spec"]["hardware"] = published["spec"]["hardware"]
    managers = {each["manager"] for each in published["metadata"].get("managedFields", ())}
    return [hardware_patch(published, listed["spec"].get("hardware") or {})] if HARDWARE_MANAGER in managers else []


def _identity(name: str) -> Json:
    return {"apiVersion": "gpu.cozystack.io/v1alpha1", "kind": "GPUClass", "metadata": {"name": name}}


def _given(entry: Json, fields: dict[str, str]) -> Json:
    return {
        field: value.strip() if isinstance(value, str) else value
        for option, field in fields.items()
        if (value := entry.get(option)) is not None
    }


def _hardware(entry: Json) -> Json:
    """Checked here, because it is compared with the nodes before the API server sees it."""
    hardware = _given(entry, _HARDWARE_FIELDS)
    if "unit" in hardware:
        hardware["unit"] = hardware["unit"].lower()
        if hardware["unit"] not in _UNITS:
            raise ValueError(f"has the hardware unit {entry['unit']!r}. Use one of {', '.join(_UNITS)}")
    if "memory" in hardware and not _QUANTITY.fullmatch(str(hardware["memory"])):
        raise ValueError(f"has the hardware memory {entry['memory']!r}. Give a quantity such as 24Gi")
    return hardware


def _toleration(given: Json) -> Json:
    """A taint's value is spelled as a label's is."""
    return {**given, "value": label_value(given.get("key"), given["value"])} if "value" in given else given
