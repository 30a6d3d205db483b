"""Selectors, taints and tolerations, with the scheduler's meaning."""

import re
from collections.abc import Iterable, Mapping

from gpuhold.api.meta import Wire

_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")
# What Go reads as a decimal number. Python's int() would also take 535_104.
_INTEGER = re.compile(r"[-+]?0*[0-9]{1,19}")


def matches(selector: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return selector.items() <= labels.items()


class Requirement(Wire, frozen=True, omit_defaults=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def admits(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt":
                return len(self.values) == 1 and _compare(self.operator, value or "", self.values[0])
        return False


def _compare(operator: str, left: str, right: str) -> bool:
    if not all(_INTEGER.fullmatch(each) and -(2**63) <= int(each) < 2**63 for each in (left, right)):
        return False
    return int(left) > int(right) if operator == "Gt" else int(left) < int(right)


class LabelSelector(Wire, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def admits(self, labels: Mapping[str, str]) -> bool:
        return matches(self.match_labels, labels) and all(rule.admits(labels) for rule in self.match_expressions)


class NodeTerm(Wire, frozen=True, omit_defaults=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def admits(self, name: str, labels: Mapping[str, str]) -> bool:
        return (
            bool(self.match_expressions or self.match_fields)  # An empty term matches no node.
            and all(rule.admits(labels) for rule in self.match_expressions)
            and all(rule.admits({"metadata.name": name}) for rule in self.match_fields)
            # The scheduler skips a term that it cannot turn into a label selector.
            and all(_LABEL_VALUE.fullmatch(value) for rule in self.match_expressions for value in rule.values)
        )


class NodeTerms(Wire, frozen=True):
    node_selector_terms: tuple[NodeTerm, ...] = ()


def any_term_admits(terms: tuple[NodeTerm, ...], name: str, labels: Mapping[str, str]) -> bool:
    return not terms or any(term.admits(name, labels) for term in terms)


class Taint(Wire, frozen=True):
    key: str
    effect: str
    value: str = ""


class Toleration(Wire, frozen=True, omit_defaults=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def covers(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return _compare(self.operator, taint.value, self.value)
        return self.operator == "Exists" or self.value == taint.value


def tolerates(tolerations: tuple[Toleration, ...], taints: Iterable[Taint]) -> bool:
    return all(any(toleration.covers(taint) for toleration in tolerations) for taint in taints)
