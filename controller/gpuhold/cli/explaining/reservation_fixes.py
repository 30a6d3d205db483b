"""What would get a reservation the blocks that it lacks. Each fix works by itself."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from gpuhold.api.catalog import GPUClass
from gpuhold.api.names import Reason
from gpuhold.api.reservations import Reservation
from gpuhold.api.scheduling import matches
from gpuhold.cli.explaining.budgets import Budgets, raises
from gpuhold.cli.output import plural
from gpuhold.cli.views.classes import largest_order
from gpuhold.cli.views.reservations import holdings_of, scale_command
from gpuhold.cli.views.waiters import ASK_DOCTOR
from gpuhold.rules.cache.blocks import sort_blocks
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.blocks import block_demand, usable_units
from gpuhold.rules.fit.booking_filter import keeps_clear_of_bookings
from gpuhold.rules.fit.earmark_filter import keeps_clear_of_earmarks
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.output.wording import Obstacle, blocks_of

_MOST_STEPS = 4


class Room(NamedTuple):
    """What one node of the class has for a reservation's new blocks."""

    node: str
    served: int
    free: int
    # What the reservation itself holds there.
    own: int
    # Why it takes no new block, though it may have the units.
    obstacles: list[Obstacle]


def rooms_for(view: View, reservation: Reservation, gpu_class: GPUClass, now: datetime) -> list[Room]:
    """The nodes with the most free units come first."""
    resource, rooms = gpu_class.resource, []
    trial, demand = Trial(view), block_demand(view, reservation, now)
    own = {each.node: each.held for each in holdings_of(view, reservation.key)}
    for name, node in view.nodes.items():
        is_of_class = resource in view.supply.resources(name) and gpu_class in view.serving.selecting(node, resource)
        if is_of_class and matches(reservation.node_selector, node.labels):
            free = max(view.spare(name, gpu_class.name, resource), 0)
            obstacles = list(view.serving.obstacles(node, gpu_class))
            if not obstacles and free >= reservation.count:
                # Free units may be booked or earmarked for others.
                obstacles = [
                    *keeps_clear_of_bookings(trial, demand, node),
                    *keeps_clear_of_earmarks(trial, demand, node),
                ]
                free = free if obstacles else usable_units(view, demand, name)
            rooms.append(Room(name, view.supply.served(name, resource), free, own.get(name, 0), obstacles))
    return sorted(rooms, key=lambda room: (-room.free, room.node))


def lacking_blocks(view: View, reservation: Reservation) -> int:
    """Those that it has yet to order. A Lost block is not ordered again, nor is a booked one."""
    if reservation.closed_at:
        return 0
    has = reservation.booked_blocks or len(sort_blocks(view, reservation.key).granted)
    return max(reservation.replicas - has, 0)


def reservation_fixes(
    view: View, reservation: Reservation, budgets: Budgets, rooms: Sequence[Room] | None
) -> list[str]:
    """Beyond the advice in the binder's own message. `rooms` is None for a user who may not see nodes."""
    if reservation.deleted:
        return ["stop its pods and VMs; it goes when they have ended" if reservation.status.used_units else ASK_DOCTOR]
    waiting, gpu_class = reservation.waiting, view.classes.get(reservation.class_name)
    blocks, lacking = sort_blocks(view, reservation.key), lacking_blocks(view, reservation)
    if not waiting:
        return [ASK_DOCTOR] if lacking and not blocks.tentative else []
    if not gpu_class or waiting.reason not in (Reason.CAPACITY, Reason.BUDGET):
        return []
    lost = len(blocks.granted) - len(blocks.held)
    steps = raises(budgets) + (_to_make_room(reservation, lacking + lost, rooms) if rooms is not None else [])
    fixes = [", and ".join(steps)] if steps else []
    if waiting.reason == Reason.BUDGET:
        fixes.append(
            f"release claims under the same budget; 'kubectl gpu claims -n {reservation.namespace}' lists yours"
        )
    more = 0 if lost else _blocks_that_fit(reservation, gpu_class, lacking, budgets, rooms)
    if fewer := len(blocks.held) + more:
        fixes.append(f"make do with {plural(fewer, 'block')}: run {scale_command(reservation, fewer)}")
    if waiting.reason == Reason.CAPACITY:
        fixes += _wait(reservation, rooms)
    return fixes


def _to_make_room(reservation: Reservation, wanted: int, rooms: Sequence[Room]) -> list[str]:
    """Nodes that only need opening come before those that need others to leave."""
    count, steps = reservation.count, []
    short = wanted - sum(room.free // count for room in rooms if not room.obstacles)
    left = short
    for room in rooms:
        if left > 0 and room.obstacles and room.free >= count:
            steps += [obstacle.fix for obstacle in room.obstacles]
            left -= room.free // count
    for room in sorted(rooms, key=lambda each: -(each.free % count)):
        gain = 0 if room.obstacles else min((room.served - room.own) // count - room.free // count, left)
        if gain > 0:
            steps.append(f"free {gain * count - room.free % count} more of {reservation.class_name} on {room.node}")
            left -= gain
    if left > 0 or len(steps) > _MOST_STEPS:
        selected = " that its nodeSelector selects" if reservation.node_selector else ""
        return [f"add nodes{selected} with room for {blocks_of(short, reservation)}"]
    return steps


def _blocks_that_fit(
    reservation: Reservation, gpu_class: GPUClass, lacking: int, budgets: Budgets, rooms: Sequence[Room] | None
) -> int:
    """Fewer than it lacks, and at least so many can be ordered now."""
    count = reservation.count
    if rooms is not None:
        fitting = sum(room.free // count for room in rooms if not room.obstacles)
    elif reservation.node_selector or (reservation.waiting and reservation.waiting.reason == Reason.BUDGET):
        return 0  # The class's figures know nothing of either.
    elif count == 1:
        fitting = gpu_class.status.free or 0
    else:
        fitting = (gpu_class.status.max_free_per_node or 0) // count if largest_order(gpu_class) else 0
    allowed = ((each["limit"] - each["used"]) // count for each in budgets)
    return max(min(fitting, lacking - 1, *allowed), 0)


def _wait(reservation: Reservation, rooms: Sequence[Room] | None) -> Iterator[str]:
    if rooms is None:
        yield "ask your administrator whether the nodes can take it; if so, it is placed as soon as they have room"
    elif sum(room.served // reservation.count for room in rooms if not room.obstacles) >= reservation.replicas:
        yield "wait: it is placed by itself as soon as the nodes have room"
