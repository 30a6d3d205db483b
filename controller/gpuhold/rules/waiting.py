"""Why something waits, and the test that tells when it is worth another look."""

from typing import NamedTuple

from gpuhold.api.names import Reason
from gpuhold.api.scheduling import matches
from gpuhold.rules.ledger import Scope
from gpuhold.rules.store import Store


class RoomGate(NamedTuple):
    """Open while some node has this many free units of a class."""

    class_name: str
    units: int
    selector: tuple[tuple[str, str], ...] = ()

    @property
    def topic(self) -> str:
        return self.class_name

    def is_open(self, store: Store) -> bool:
        return any(self.is_open_on(store, node) for node in store.offers.pool(self.class_name).with_room(self.units))

    def is_open_on(self, store: Store, node: str) -> bool:
        free = store.offers.pool(self.class_name).free.get(node, 0)
        return free >= self.units and matches(dict(self.selector), store.nodes[node].labels)


class BudgetGate(NamedTuple):
    """Open while the use under these keys is at most `ceiling`."""

    scope: Scope
    keys: tuple[str, ...]
    ceiling: int

    @property
    def topic(self) -> Scope:
        return self.scope

    def is_open(self, store: Store) -> bool:
        return sum(store.ledger.used(self.scope, key) for key in self.keys) <= self.ceiling


Gate = RoomGate | BudgetGate


class Refusal(NamedTuple):
    """A message names no other tenant, and no figure that changes with other people's claims."""

    reason: Reason
    message: str
    gates: tuple[Gate, ...] = ()


def units_of(count: int, class_name: str) -> str:
    return f"{count} unit{'' if count == 1 else 's'} of class {class_name}"
