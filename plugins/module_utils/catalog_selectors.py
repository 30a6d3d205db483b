"""Read which namespaces a budget is for. Each ValueError's text continues the sentence "The budget acme ..."."""

from __future__ import annotations

import re
from typing import Any

from .catalog_labels import label_key, label_map, label_value
from .gpuhold_host.api_client import Json
from .typed_fields import spelled

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_FIELDS = ("matchLabels", "matchExpressions")
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


def namespace_selector(entry: Json) -> Json:
    names, labels = entry.get("namespaces"), entry.get("namespace_selector")
    values = sorted(set(" ".join(names or ()).replace(",", " ").lower().split()))
    if labels is None and values:
        for name in values:
            if not _NAMESPACE.fullmatch(name):
                raise ValueError(
                    f"lists {name!r}, which no namespace can be called. "
                    "List each by its whole name, without wildcards, or label them and use namespace_selector"
                )
        return {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": values}]}
    if labels is None or names is not None:
        raise ValueError("needs either namespaces, with at least one name, or namespace_selector ({} selects all)")
    return _selector(labels)


def selects(selector: Json, labels: dict[str, str]) -> bool:
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        (labels.get(rule["key"]) in rule["values"] if "values" in rule else rule["key"] in labels)
        == (rule["operator"] in ("In", "Exists"))
        for rule in selector.get("matchExpressions", ())
    )


def _selector(given: Json) -> Json:
    fields = {spelled(key, _FIELDS): value for key, value in given.items()}
    if not fields.keys() & set(_FIELDS):
        fields = {"matchLabels": given}
    elif None in fields or len(fields) < len(given) or not isinstance(fields.get("matchLabels", {}), dict):
        raise ValueError("has a namespace_selector of mixed form. Put its labels in a map under matchLabels")
    labels, rules = fields.get("matchLabels", {}), fields.get("matchExpressions", [])
    if not isinstance(rules, list):
        raise ValueError("has matchExpressions that are no list. Give a list of {key, operator, values}")
    choices = {key: values for key, values in labels.items() if isinstance(values, list)}
    rules = [*rules, *({"key": key, "operator": "In", "values": values} for key, values in choices.items())]
    selector = {
        "matchLabels": label_map({key: value for key, value in labels.items() if key not in choices}),
        "matchExpressions": [_requirement(rule) for rule in rules],
    }
    return {field: value for field, value in selector.items() if value}


def _requirement(rule: Any) -> Json:
    if not isinstance(rule, dict) or rule.keys() - {"values"} != {"key", "operator"}:
        raise ValueError(f"has the expression {rule!r}. Give it key, operator and, for In and NotIn, values")
    key, operator = label_key(rule["key"]), spelled(rule["operator"], _OPERATORS)
    if operator is None:
        raise ValueError(f"has the operator {rule['operator']!r}. Use one of {', '.join(_OPERATORS)}")
    given = rule.get("values")
    values = [label_value(key, each) for each in (given if isinstance(given, list) else [given]) if given is not None]
    if bool(values) != (operator in ("In", "NotIn")):
        raise ValueError(f"tests {key} with {operator}. In and NotIn need values; Exists and DoesNotExist take none")
    return {"key": key, "operator": operator, **({"values": values} if values else {})}
