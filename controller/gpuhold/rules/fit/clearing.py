"""Which node an order would fit on if idle claims stood elsewhere, and where those would go."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gpuhold.api.claims import Claim
from gpuhold.api.kubevirt import VM, VMI
from gpuhold.api.pods import Consumer, Pod
from gpuhold.rules.cache.changes import Changes
from gpuhold.rules.cache.sets import find_set
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.demand import Demand, demand_of
from gpuhold.rules.fit.earmark_filter import units_kept_from
from gpuhold.rules.fit.node_filters import lacks_only_free_units, shortages
from gpuhold.rules.fit.search import find_node
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.fit.volumes import volume_affinities

# Each costs a search for every claim that could leave it.
_MOST_NODES_TRIED = 32


class Move(NamedTuple):
    """Of one whole set."""

    claims: tuple[Claim, ...]
    target: str


class Clearing(NamedTuple):
    node: str
    # Without those that are under way.
    moves: list[Move]


class RoomCanBeMade(Struct, frozen=True):
    demand: Demand

    @property
    def topics(self) -> list[str]:
        return sorted({claim.class_name for claim in self.demand.claims})

    @property
    def label_needs(self) -> None:
        """Room on a node that does not suit the order can still take a claim that is in its way."""
        return None

    def is_met(self, view: View) -> bool:
        return find_clearing(view, self.demand) is not None

    def is_met_by(self, view: View, changes: Changes) -> bool:
        return self.is_met(view)


def runs_anywhere(view: View, consumer: Consumer | VM) -> bool:
    """A volume that is not bound yet may turn out to be on one node."""
    if isinstance(consumer, Pod):
        constraints = consumer.constraints
        selects_nodes, keys = bool(constraints.node_selector or constraints.terms), constraints.volume_claims
    else:
        assert isinstance(consumer, VMI | VM)
        selects_nodes, keys = consumer.selects_nodes, consumer.volume_claims
    are_bound = all((found := view.volume_claims.get(key)) and found.volume for key in keys)
    return not selects_nodes and are_bound and not volume_affinities(view, keys)


def find_clearing(view: View, demand: Demand, begun_on: str = "") -> Clearing | None:
    """The one with the fewest moves, but one that has been begun is finished if it can be."""
    classes = [view.classes.get(claim.class_name) for claim in demand.claims]
    if not all(each and each.makes_room for each in classes):
        return None
    if begun_on in view.nodes and (moves := _moves_off(view, demand, begun_on)) is not None:
        return Clearing(begun_on, moves)
    if any(view.free_units(claim.class_name).total < claim.units for claim in demand.claims if not claim.node):
        return None
    best, tried = None, 0
    for fewest, node in sorted(_candidates(view, demand)):
        if tried == _MOST_NODES_TRIED or (best and len(best.moves) <= fewest):
            break
        if lacks_only_free_units(Trial(view), demand, view.nodes[node]):
            tried += 1
            if (moves := _moves_off(view, demand, node)) and not (best and len(best.moves) <= len(moves)):
                best = Clearing(node, moves)
    return best


def _candidates(view: View, demand: Demand) -> Iterator[tuple[int, str]]:
    """The nodes that have enough idle units of the first class, each with how many claims would have to leave."""
    name = demand.claims[0].class_name
    for node, free in view.free_units(name).by_node.items():
        if node in view.movable_on_node:
            idle = (view.claims[key] for key in view.movable_on_node[node])
            sizes = sorted(each.count for each in idle if each.class_name == name)
            short, moves = demand.units_arriving_on(node)[name] - free, 0
            while short > 0 and sizes:
                short, moves = short - sizes.pop(), moves + 1
            if short <= 0:
                yield moves, node


def _moves_off(view: View, demand: Demand, node: str) -> list[Move] | None:
    trial, own = Trial(view), demand.units_arriving_on(node)
    if not lacks_only_free_units(trial, demand, view.nodes[node]) or any(
        units_kept_from(view, demand, node, name) for name in own
    ):
        return None
    leaving = _units(tuple(each for each in view.claims_on(node) if each.holds and view.is_leaving(each)))
    short, sets, moves = Counter(shortages(trial, demand, node)) - leaving, _movable_sets(view, node), []
    while short and sets:
        # The one that frees most of what is lacking, and of those the smallest.
        claims = max(sets, key=lambda each: ((_units(each) & short).total(), -_units(each).total()))
        sets.remove(claims)
        elsewhere = replace(demand_of(view, claims, leaving=frozenset([node])), goes_before_orders=False)
        if _units(claims) & short and (target := find_node(trial, elsewhere)):
            for claim in claims:
                trial.place(claim, target)
            moves.append(Move(claims, target))
            short -= _units(claims)
    return None if short else moves


def _movable_sets(view: View, node: str) -> list[tuple[Claim, ...]]:
    """A set that a pod or VMI waits for is about to be used, and stays."""
    found = {}
    for key in view.movable_on_node[node]:
        claims, consumers, refs = find_set(view, view.claims[key].ref)
        vms = (vm for ref in refs if isinstance(vm := view.get(ref), VM))
        if (
            not consumers
            and all(_may_move(view, each, node) for each in claims)
            and all(runs_anywhere(view, vm) for vm in vms)
        ):
            found[claims[0].key] = claims
    return list(found.values())


def _may_move(view: View, claim: Claim, node: str) -> bool:
    gpu_class = view.classes.get(claim.class_name)
    is_settled = claim.key in view.movable_on_node[node] and claim.key not in view.bookings
    return is_settled and gpu_class is not None and gpu_class.makes_room and not view.hold_problem(claim)


def _units(claims: tuple[Claim, ...]) -> Counter[str]:
    units: Counter[str] = Counter()
    for claim in claims:
        units[claim.class_name] += claim.count
    return units
