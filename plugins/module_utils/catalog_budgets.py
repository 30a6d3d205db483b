"""Turn an entry of catalog_budgets into a GPUBudget."""

from __future__ import annotations

import re
from typing import Any

from .catalog_selectors import namespace_selector, selects
from .gpuhold_host.api_client import Json
from .manifests import DefinitionError

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


def gpu_budget(entry: Json) -> Json:
    name = entry["name"].strip().lower()
    try:
        if not _NAME.fullmatch(name):
            raise ValueError("has a name that Kubernetes refuses. Use only letters, digits and dashes, as in team-a")
        spec = {"namespaceSelector": namespace_selector(entry), "limits": _limits(entry["limits"])}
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


def unused_selectors(budgets: list[Json], namespaces: list[Json]) -> list[str]:
    """A warning for each budget that caps nobody. It is no error, since a budget should precede its namespaces."""
    labels = [item["metadata"].get("labels") or {} for item in namespaces]
    return [
        f"The budget {budget['metadata']['name']} selects no namespace, so it caps nothing yet. Compare it with "
        "kubectl get namespaces --show-labels, and quote any value that looks like a number or a boolean."
        for budget in budgets
        if not any(selects(budget["spec"]["namespaceSelector"], each) for each in labels)
    ]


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
