"""Which budgets and namespaces may belong together, so that a change to one of them need not read all the others."""

from collections.abc import Collection, Iterable, Mapping

from gpuhold.api.catalog import Budget, Namespace
from gpuhold.api.scheduling import LabelSelector
from gpuhold.rules.cache.index import Index
from gpuhold.rules.cache.ledger import Scope

# A label's key and value; only its key; or nothing, which every namespace has.
_Mark = tuple[str | None, str | None]
_ANY: _Mark = (None, None)


class BudgetIndex:
    """It finds candidates. The selector has the last word."""

    def __init__(self) -> None:
        self.namespaces_in_scope: Index[Scope, str] = Index()
        self._namespaces: Index[_Mark, str] = Index()
        self._budgets: Index[_Mark, str] = Index()
        self._marks_of_budget: dict[str, list[_Mark]] = {}

    def replace_namespace(self, old: Namespace | None, new: Namespace | None) -> None:
        if old:
            for mark in _marks(old.labels):
                self._namespaces.discard(mark, old.name)
        if new:
            for mark in _marks(new.labels):
                self._namespaces.add(mark, new.name)

    def replace_budget(self, name: str, new: Budget | None) -> None:
        for mark in self._marks_of_budget.pop(name, ()):
            self._budgets.discard(mark, name)
        if new:
            self._marks_of_budget[name] = _rarest(new.selector, self._budgets)
            for mark in self._marks_of_budget[name]:
                self._budgets.add(mark, name)

    def budgets_for(self, namespace: Namespace) -> Collection[str]:
        return {name for mark in _marks(namespace.labels) for name in self._budgets[mark]}

    def namespaces_for(self, budget: Budget) -> Iterable[str]:
        return (name for mark in _rarest(budget.selector, self._namespaces) for name in self._namespaces[mark])


def _marks(labels: Mapping[str, str]) -> list[_Mark]:
    return [_ANY, *labels.items(), *((key, None) for key in labels)]


def _rarest(selector: LabelSelector, index: Index[_Mark, str]) -> list[_Mark]:
    """Marks of which every selected namespace has one. Of the selector's requirements, that with the fewest entries."""
    choices: list[list[_Mark]] = [[label] for label in selector.match_labels.items()]
    for rule in selector.match_expressions:
        if rule.operator == "In":
            choices.append([(rule.key, value) for value in rule.values])
        elif rule.operator == "Exists":
            choices.append([(rule.key, None)])
    return min(choices, key=lambda marks: sum(len(index[mark]) for mark in marks), default=[_ANY])
