"""The node filter that keeps booked units for their reservation. Meanwhile only holds that end in time get them."""

from collections.abc import Iterator

from gpuhold.api.lifetimes import is_earlier
from gpuhold.api.nodes import Node
from gpuhold.rules.cache.future_room import MARGIN, booked_units_left, timeline
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.demand import ClaimDemand, Demand
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.output.wording import Obstacle


def keeps_clear_of_bookings(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    if not trial.view.calendar.on(node.name):
        return
    arriving = [claim for claim in demand.claims if claim.node != node.name]
    for claim in arriving:
        as_long = (
            each for each in arriving if each.class_name == claim.class_name and not is_earlier(each.ends, claim.ends)
        )
        room = unbooked_units(trial.view, claim, node.name)
        if room is not None and room < sum(each.units for each in as_long):
            yield Obstacle(
                "is booked for later", "give the order an earlier end; 'kubectl gpu calendar' shows how early"
            )
            return


def without_booked_nodes(view: View, demand: Demand, class_name: str, nodes: Iterator[str]) -> Iterator[str]:
    """Leaves out nodes that the filter is sure to refuse, at a small part of its cost.

    Units that are booked for later stay free, so every search would otherwise try all such nodes again.
    """
    rooms = view.calendar.room_at_starts
    claim = next((each for each in demand.claims if each.class_name == class_name and not each.node), None)
    if not (rooms and claim) or claim.own_booking in view.calendar.bookings:
        yield from nodes
        return
    clear_from = claim.ends and claim.ends + MARGIN
    for node in nodes:
        for start, room in rooms[node].get(class_name, ()) if node in rooms else ():
            if room < claim.units and (not clear_from or start < clear_from):
                break
        else:
            yield node


def unbooked_units(view: View, claim: ClaimDemand, node: str) -> int | None:
    """None if no booking there is in its way."""
    gpu_class = view.classes.get(claim.class_name)
    if not gpu_class or not view.calendar.on(node):
        return None
    promised = view.set_aside.total(node, claim.class_name)
    future = timeline(view, node, gpu_class.resource, promised=promised, ignoring=claim.own_booking)
    room, own = future.room_beside_bookings(claim.ends), view.calendar.bookings.get(claim.own_booking)
    if room is None or not own or node not in own.units:
        return room
    # On a node that has lost units, a younger booking that is at risk must not keep it from its own.
    kept = min(own.units[node], booked_units_left(view, own.reservation, node))
    return max(room, kept) if kept else room
