"""What a reservation holds, who uses it, why it waits, and who waits for it."""

from datetime import datetime
from typing import Any

from rich.text import Text

from gpuhold.api import kinds
from gpuhold.api.names import Reason
from gpuhold.api.reservations import Reservation
from gpuhold.cli.explaining.budgets import budgets_of, budgets_table
from gpuhold.cli.explaining.claims import fix_fields, left_out, waiters_table
from gpuhold.cli.explaining.draws import draw_fixes, waiter_on
from gpuhold.cli.explaining.lifetimes import booking_fixes, time_fields, time_fixes
from gpuhold.cli.explaining.line import line_fields, standing_data, standing_of
from gpuhold.cli.explaining.reservation_fixes import Room, lacking_blocks, reservation_fixes, rooms_for
from gpuhold.cli.output import Block, Cell, Field, Report, Table, plural, some, stamp
from gpuhold.cli.views import classes, reservations
from gpuhold.cli.views.reservations import Holding, holdings_of, pods_of, user_names
from gpuhold.rules.cache.view import Availability, View
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.output.wording import blocks_of

_MOST_ROWS = 10
_NO_ROOM = (Reason.CAPACITY, Reason.BOOKING_AT_RISK)


def explain_reservation(
    view: View, reservation: Reservation, now: datetime, *, sees_all: bool, with_waiters: bool = True
) -> Report:
    gpu_class, holdings = view.classes.get(reservation.class_name), holdings_of(view, reservation.key)
    judged = gpu_class if sees_all and reservation.waiting else None
    units = lacking_blocks(view, reservation) * reservation.count
    budgets = budgets_of(Trial(view), reservation.namespace, judged, units) if judged else []
    # What is free now says nothing of a later start.
    is_for_later = reservation.lifetime.starts_after(now)
    rooms = rooms_for(view, reservation, judged, now) if judged and not is_for_later else []
    pods = pods_of(view, reservation.key) if with_waiters else []
    waiting = [(pod, waiter) for pod in pods if (waiter := waiter_on(view, pod, reservation.key, holdings))]
    waiters = [waiter for _, waiter in waiting]
    fixes = time_fixes(view, reservation, now)
    if fixes is None and is_for_later and reservation.waiting and reservation.waiting.reason in _NO_ROOM:
        fixes = booking_fixes(reservation)
    elif fixes is None:
        fixes = reservation_fixes(view, reservation, budgets, rooms if judged and not is_for_later else None)
    if waiting and not fixes:
        fixes = draw_fixes(view, *waiting[0], reservation.key, holdings, now)

    sees_pods = view.availability(kinds.POD) is not Availability.UNREADABLE
    standing = standing_of(view, reservation, sees_all=sees_all)
    blocks = [
        *_summary(view, reservation, holdings),
        *line_fields(view, reservation, standing, now),
        *fix_fields(fixes),
    ]
    if holdings:
        rows = [(each.node, each.held, each.used, user_names(each.users)) for each in holdings[:_MOST_ROWS]]
        shown = None if sees_pods else 2
        blocks += ["", Table(("NODE", "HELD", "USED", "USED-BY")[:shown], [row[:shown] for row in rows])]
    if waiters:
        blocks += ["", waiters_table(waiters[:_MOST_ROWS])]
    if budgets:
        blocks += ["", budgets_table(budgets)]
    if rooms:
        blocks += [
            "",
            Table(("NODE", "FREE", "VERDICT"), [_room_row(reservation, each) for each in rooms[:_MOST_ROWS]]),
        ]

    data: dict[str, Any] = {
        "reservation": reservations.summary(reservation),
        "class": classes.summary(gpu_class) if gpu_class else None,
        "fixes": fixes,
        "line": standing_data(standing),
        "holdings": [each.summary() | ({} if sees_pods else {"usedUnits": None, "usedBy": None}) for each in holdings],
    }
    if with_waiters:
        data["waiters"] = [each._asdict() for each in waiters]
    if judged:
        data["budgets"] = budgets
        data["nodes"] = [
            {"name": each.node, "free": each.free, "refusals": [obstacle.problem for obstacle in each.obstacles]}
            for each in rooms
        ]
    nodes = max(len(holdings), len(rooms))
    return Report(data, blocks, left_out(nodes - _MOST_ROWS, len(waiters) - _MOST_ROWS))


def _summary(view: View, reservation: Reservation, holdings: list[Holding]) -> list[Block]:
    waiting, gpu_class = reservation.waiting, view.classes.get(reservation.class_name)
    if held := sum(each.held for each in holdings):
        # Without the right to list pods, only the status tells.
        used = sum(each.used for each in holdings) or reservation.status.used_units
        nodes = plural(sum(bool(each.held) for each in holdings), "node")
        state = f"; {plural(held, 'unit')} held and billed on {nodes}, {used} in use"
    elif booked := reservation.status.booked_nodes:
        units = plural(reservation.booked_blocks * reservation.count, "unit")
        state = f"; {units} booked on {some(each.node_name for each in booked)}; not billed until it starts"
    elif waiting and waiting.last_transition_time:
        state = f", waiting since {stamp(waiting.last_transition_time)}; not billed"
    else:
        state = "; not billed"
    blocks: list[Block] = [
        Field("Order:", f"reservation {reservation.key}, {blocks_of(reservation.replicas, reservation)}"),
        Field("State:", Text.assemble(reservations.phase_of(reservation), state)),
        *time_fields(view, reservation),
    ]
    if waiting:
        blocks.append(Field("Waits:", Text.assemble((waiting.reason, "yellow"), f": {waiting.message}")))
        if gpu_class and not reservation.is_for_later and (largest := classes.largest_order(gpu_class)) is not None:
            free = plural(gpu_class.status.free or 0, "unit")
            blocks.append(Field("Class:", f"{free} free; the largest block that fits now is {largest}"))
    return blocks


def _room_row(reservation: Reservation, room: Room) -> tuple[Cell, ...]:
    if room.obstacles:
        return room.node, room.free, Text("; ".join(each.problem for each in room.obstacles), "yellow")
    if blocks := room.free // reservation.count:
        return room.node, room.free, Text(f"has room for {plural(blocks, 'block')}", "green")
    return room.node, room.free, Text(f"{reservation.count - room.free} short of a block", "yellow")
