"""Turn an entry of catalog_budgets into a GPUBudget."""

from __future__ import annotations

from typing import Any

from .catalog_classes import label_map
from .gpuhold_host.api_client import Json
from .manifests import DefinitionError

_SELECTOR_FIELDS = {"matchLabels", "matchExpressions"}


def gpu_budget(entry: Json) -> Json:
    name = entry["name"].strip()
    try:
        spec = {"namespaceSelector": _selector(entry), "limits": _limits(entry["limits"])}
    except ValueError as error:
        raise DefinitionError(f"The budget {name} {error}. Nothing was changed.") from None
    return {"apiVersion": "gpu.cozystack.io/v1alpha1", "kind": "GPUBudget", "metadata": {"name": name}, "spec": spec}


def unknown_classes(budgets: list[Json], classes: list[Json]) -> list[str]:
    """A warning for each limit that caps nothing, as a misspelt one would."""
    names = sorted({item["metadata"]["name"] for item in classes})
    return [
        f"The budget {budget['metadata']['name']} limits {key}, which is not a class, so that limit caps nothing. "
        f"Use one of: {', '.join([*names, 'total'])}."
        for budget in budgets
        for key in budget["spec"]["limits"]
        if key not in (*names, "total")
    ]


def _selector(entry: Json) -> Json:
    names, labels = entry.get("namespaces"), entry.get("namespace_selector")
    if labels is None and names:
        values = sorted({name.strip().lower() for name in names})
        return {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": values}]}
    if labels is None or names is not None:
        raise ValueError("needs either namespaces, with at least one name, or namespace_selector ({} selects all)")
    if not labels.keys() & _SELECTOR_FIELDS:
        return {"matchLabels": label_map(labels)} if labels else {}
    if labels.keys() - _SELECTOR_FIELDS or not isinstance(labels.get("matchLabels", {}), dict):
        raise ValueError("has a namespace_selector of mixed form. Put its labels in a map under matchLabels")
    return {key: label_map(value) if key == "matchLabels" else value for key, value in labels.items()}


def _limits(given: dict[Any, Any]) -> dict[str, int]:
    limits: dict[str, int] = {}
    for written, count in given.items():
        key = str(written).strip().lower().removeprefix("gpu.cozystack.io/")
        if key in limits:
            raise ValueError(f"limits {key} twice. Keep one")
        if not str(count).strip().isdecimal():
            raise ValueError(f"limits {key} to {count!r}. Give a whole number, 0 or more")
        limits[key] = int(count)
    if not limits:
        raise ValueError("has no limits. Give a class's name or total, with a count")
    return limits
