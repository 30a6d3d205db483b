"""Spell out the defaults that would make one manifest conflict with itself."""

from __future__ import annotations

DOCUMENTATION = r"""
name: with_server_defaults
short_description: Fill in the API server's defaults inside a manifest's atomic fields
version_added: 0.2.0
description:
  - Server-side apply compares an atomic field whole, after the server has filled in its defaults. So a manifest that
    leaves them out conflicts with the very same manifest, applied earlier by another field manager.
  - Knows the kinds that gpuhold installs.
author: The gpuhold maintainers (!UNKNOWN)
options:
  _input:
    description: A Kubernetes object.
    type: dict
    required: true
"""

EXAMPLES = r"""
manifest: "{{ policy | gpuhold.k8s.with_server_defaults }}"
"""

RETURN = r"""
_value:
  description: The object with those defaults.
  type: dict
"""

from typing import Any

_MATCH = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}}
_RULE = {"scope": "*"}
_ADMISSION = {
    "matchConstraints": _MATCH,
    "matchResources": _MATCH,
    **dict.fromkeys(("rules", "resourceRules", "excludeResourceRules"), _RULE),
}
_POD = {"fieldRef": {"apiVersion": "v1"}}
# By API group, then by the name of the field whose value, or each of whose entries, has the defaults.
DEFAULTS: dict[str, dict[str, Any]] = {"admissionregistration.k8s.io": _ADMISSION, "apps": _POD}


def with_server_defaults(item: dict[str, Any]) -> Any:
    return _filled(item, "", DEFAULTS.get(item["apiVersion"].partition("/")[0], {}))


def _filled(value: Any, field: str, defaults: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [_filled(entry, field, defaults) for entry in value]
    if not isinstance(value, dict):
        return value
    missing = {key: default for key, default in defaults.get(field, {}).items() if key not in value}
    return {key: _filled(inner, key, defaults) for key, inner in (value | missing).items()}


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"with_server_defaults": with_server_defaults}
