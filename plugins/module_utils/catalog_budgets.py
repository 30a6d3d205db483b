"""Turn an entry of catalog_budgets into a GPUBudget."""

from __future__ import annotations

import re
from typing import Any

from .catalog_selectors import namespace_selector, selects
from .gpuhold_host.api_client import Json
from .manifests import DefinitionError
from .typed_fields import Readers, one_of, read_fields, read_map
from .typed_times import duration, seconds_of

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_LONGEST_ADVANCE = "366d"
# These say only how the other fields count.
_QUALIFIERS = {"scope", "onExhausted"}


def gpu_budget(entry: Json) -> Json:
    name = entry["name"].strip().lower()
    try:
        if not _NAME.fullmatch(name):
            raise ValueError("has a name that Kubernetes refuses. Use only letters, digits and dashes, as in team-a")
        selector, limits = namespace_selector(entry), _limits(entry.get("limits") or {})
    except ValueError as error:
        raise DefinitionError(f"The budget {name} {error}. Nothing was changed.") from None
    try:
        terms = read_fields(entry, _TERMS)
    except ValueError as error:
        raise DefinitionError(f"In the budget {name}, {error}. Nothing was changed.") from None
    if not limits and terms.keys() <= _QUALIFIERS:
        raise DefinitionError(
            f"The budget {name} has no limits, and nothing else that would have an effect. Give it limits, gpu_hours, "
            "max_duration, max_advance, priority or suspended. Nothing was changed."
        )
    spec = {"namespaceSelector": selector, **({"limits": limits} if limits else {}), **terms}
    return {"apiVersion": "gpu.cozystack.io/v1alpha1", "kind": "GPUBudget", "metadata": {"name": name}, "spec": spec}


def unknown_classes(budgets: list[Json], classes: list[Json]) -> list[str]:
    """A warning for each limit that caps nothing, as a misspelt one would."""
    names = sorted({item["metadata"]["name"] for item in classes})
    return [
        f"The budget {budget['metadata']['name']} limits {key}, which is not a class, so that limit caps nothing. "
        f"Use one of: {', '.join([*names, 'total'])}."
        for budget in budgets
        for key in budget["spec"].get("limits", ())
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
    return limits


def _gpu_hours(given: Any) -> Json:
    if not isinstance(given, dict):
        return {"limit": _whole_hours(given)}
    return read_map(
        given, {"limit": ("limit", _whole_hours), "period": ("period", one_of("Month", "Total"))}, ["limit"]
    )


def _whole_hours(given: Any) -> int:
    """YAML reads 1.000 as 1.0, so no decimal is taken for the whole number that it equals."""
    if not re.fullmatch("[0-9]{1,9}", text := str(given).strip()):
        raise ValueError(f"is {given!r}. Give whole hours in at most 9 digits, like 1000, without a thousands mark")
    return int(text)


def _advance(given: Any) -> str:
    text = duration(given)
    if re.fullmatch(r"([1-9]|1[0-2]) ?m", str(given).strip()):
        raise ValueError(f"is {text}, which could be minutes or months. Write minutes like 5min, and months like 90d")
    if seconds_of(text) > seconds_of(_LONGEST_ADVANCE):
        raise ValueError(
            f"is {text}, but nothing can be booked more than a year ahead. Give at most {_LONGEST_ADVANCE}"
        )
    return text


_TERMS: Readers = {
    "gpu_hours": ("gpuHours", _gpu_hours),
    "max_duration": ("maxDuration", duration),
    "max_advance": ("maxAdvance", _advance),
    "scope": ("scope", one_of("Shared", "PerNamespace")),
    "priority": ("priority", int),
    "suspended": ("suspended", bool),
    "on_exhausted": ("onExhausted", one_of("Block", "Expire")),
}
