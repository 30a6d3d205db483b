"""Turn an entry of catalog_classes into a GPUClass."""

from __future__ import annotations

from typing import Any

from .gpuhold_host.api_client import Json

_SPEC_FIELDS = {
    "vendor": "vendor",
    "model": "model",
    "mode": "mode",
    "profile": "profile",
    "display_name": "displayName",
    "memory": "memory",
    "max_count": "maxCount",
    "on_cordon": "onCordon",
    "placement": "placement",
    "node_selector": "nodeSelector",
    "tolerations": "tolerations",
    "runtime_class_name": "runtimeClassName",
}
# The API server checks the values; only their letter case is forgiven here.
_LETTER_CASE = {"mode": str.lower, "onCordon": str.capitalize, "placement": str.capitalize}


def gpu_class(entry: Json) -> Json:
    spec: Json = {
        field: value.strip() if isinstance(value, str) else value
        for option, field in _SPEC_FIELDS.items()
        if (value := entry.get(option)) is not None
    }
    spec.update({field: fix(spec[field]) for field, fix in _LETTER_CASE.items() if field in spec})
    if "nodeSelector" in spec:
        spec["nodeSelector"] = label_map(spec["nodeSelector"])
    spec["source"] = {"devicePlugin": {"resourceName": entry["resource_name"].strip()}}
    return {
        "apiVersion": "gpu.cozystack.io/v1alpha1",
        "kind": "GPUClass",
        "metadata": {"name": entry["name"].strip()},
        "spec": spec,
    }


def label_map(labels: Json) -> dict[str, str]:
    return {key: _label_value(value) for key, value in labels.items()}


def _label_value(value: Any) -> str:
    """YAML reads an unquoted true or 8 as something other than text."""
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
