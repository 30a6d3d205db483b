"""Read, compare and judge Kubernetes objects. No I/O."""

from __future__ import annotations

import json
from typing import Any

from .gpuhold_host.api_client import Json

_BOOKKEEPING = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class DefinitionError(Exception):
    """The definitions are not Kubernetes objects."""


def parse(definition: Any) -> list[Json]:
    """Flatten objects, lists, List objects and YAML text into one checked list."""
    objects = _flatten(definition)
    for number, item in enumerate(objects, 1):
        metadata = item.get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else None
        for field, value in ("apiVersion", item.get("apiVersion")), ("kind", item.get("kind")), ("metadata.name", name):
            if not isinstance(value, str) or not value:
                raise DefinitionError(f"Definition {number} needs {field}, as a string. Nothing was changed.")
    return objects


def _flatten(definition: Any) -> list[Json]:
    if definition is None:
        return []
    if isinstance(definition, str):
        return [item for document in _documents(definition) for item in _flatten(document)]
    if isinstance(definition, list):
        return [item for entry in definition for item in _flatten(entry)]
    if not isinstance(definition, dict):
        raise DefinitionError("A definition must be an object, a list of objects or YAML text.")
    if str(definition.get("kind")).endswith("List") and "items" in definition:
        return _flatten(definition["items"])
    return [definition]


def _documents(text: str) -> list[Any]:
    try:
        import yaml
    except ImportError:
        raise DefinitionError("The Python library 'kubernetes' is missing. Install it with pip.") from None

    class Loader(yaml.SafeLoader):
        pass

    # JSON has no dates, and Kubernetes reads a lone "=" as text.
    for tag in ("timestamp", "value"):
        Loader.add_constructor(f"tag:yaml.org,2002:{tag}", lambda _, node: node.value)
    try:
        documents = json.loads(json.dumps(list(yaml.load_all(text, Loader))))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        # The parser's own message quotes the line, which may be a Secret's.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise DefinitionError(f"The definition is not valid YAML{where}. Nothing was changed.") from None
    if any(isinstance(document, str) for document in documents):
        raise DefinitionError("The definition is plain text. To apply a file, read it with the file lookup.")
    return list(documents)


def title(item: Json) -> str:
    metadata = item["metadata"]
    return f"{item['kind']} " + "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))


def content(item: Json | None) -> Json:
    """The part of an object that an apply can change."""
    if item is None:
        return {}
    metadata = {key: value for key, value in item["metadata"].items() if key not in _BOOKKEEPING}
    return {**{key: value for key, value in item.items() if key != "status"}, "metadata": metadata}


def without_secrets(item: Json, previous: Json | None = None) -> Json:
    """Hide a Secret's values, marking those that differ from the previous object's."""
    if (item.get("apiVersion"), item.get("kind")) != ("v1", "Secret"):
        return item
    hidden = {**item, "metadata": dict(item["metadata"])}
    for field in ("data", "stringData"):
        if isinstance(item.get(field), dict):
            old = (previous or {}).get(field, {})
            hidden[field] = {
                key: "(hidden)" if old.get(key, value) == value else "(hidden, changed)"
                for key, value in item[field].items()
            }
    if _LAST_APPLIED in (hidden["metadata"].get("annotations") or {}):
        hidden["metadata"]["annotations"] = {**item["metadata"]["annotations"], _LAST_APPLIED: "(hidden)"}
    return hidden


def unready(item: Json, condition: str | None = None) -> str | None:
    """Say what the object still lacks, or None when it is ready."""
    status, kind = item.get("status") or {}, item["kind"]
    condition = condition or {"CustomResourceDefinition": "Established", "Job": "Complete", "Pod": "Ready"}.get(kind)
    if condition:
        found: Json = next((entry for entry in status.get("conditions") or [] if entry["type"] == condition), {})
        if found.get("status") == "True":
            return None
        return f"it is not {condition}" + (f": {found['message']}" if found.get("message") else "")
    if kind == "DaemonSet":
        wanted = status.get("desiredNumberScheduled", 0)
        counts = [status.get(field, 0) for field in ("updatedNumberScheduled", "numberAvailable")]
    elif kind in ("Deployment", "StatefulSet"):
        wanted = item["spec"].get("replicas", 1)
        counts = [status.get(field, 0) for field in ("replicas", "updatedReplicas", "availableReplicas")]
    else:
        return None
    if status.get("observedGeneration", 0) < item["metadata"]["generation"]:
        return "its controller has not seen the change"
    if any(count != wanted for count in counts):
        return f"{min(counts)} of {wanted} pods are up to date and available"
    return None
