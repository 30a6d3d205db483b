"""What a waiting set waits for. It gets no new look until that is so, or one of its own objects changes."""

from collections.abc import Collection, Hashable
from typing import Protocol

from msgspec import Struct

from gpuhold.rules.cache.changes import Changes, Topic
from gpuhold.rules.cache.ledger import Scope, Use
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.demand import Demand
from gpuhold.rules.fit.label_needs import LabelNeeds, label_needs
from gpuhold.rules.fit.node_filters import fits
from gpuhold.rules.fit.search import find_node
from gpuhold.rules.fit.trial import Trial


class WakeCondition(Hashable, Protocol):
    """Equal ones share a line. So none is a tuple, which would equal another kind with the same fields."""

    @property
    def topics(self) -> Collection[Topic]:
        """It is tested only after changes to these."""

    @property
    def label_needs(self) -> LabelNeeds | None:
        """If it has any, it is tested only after changes on a node that they admit."""

    def is_met(self, view: View) -> bool: ...

    def is_met_by(self, view: View, changes: Changes) -> bool:
        """The same answer for a condition that was not met before these changes, but found faster."""


class NodeFits(Struct, frozen=True):
    """A search that has failed would now find a node."""

    demand: Demand

    @property
    def topics(self) -> list[str]:
        return sorted({claim.class_name for claim in self.demand.claims})

    @property
    def label_needs(self) -> LabelNeeds | None:
        return label_needs(self.demand)

    def is_met(self, view: View) -> bool:
        return find_node(Trial(view), self.demand) is not None

    def is_met_by(self, view: View, changes: Changes) -> bool:
        trial = Trial(view)
        return any(fits(trial, self.demand, node) for name in self.topics for node in changes.room[name])


class UseFalls(Struct, frozen=True):
    """The sum of these uses under a budget is at most `ceiling`."""

    scope: Scope
    uses: tuple[Use, ...]
    ceiling: int

    @property
    def topics(self) -> tuple[Scope]:
        return (self.scope,)

    @property
    def label_needs(self) -> None:
        return None

    def is_met(self, view: View) -> bool:
        return sum(view.ledger.used(self.scope, use) for use in self.uses) <= self.ceiling

    def is_met_by(self, view: View, changes: Changes) -> bool:
        return self.is_met(view)
