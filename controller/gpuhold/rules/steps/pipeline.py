"""The steps, in order. To add one, write it in a file of this folder and list it in STEPS or RESERVATION_STEPS."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TypeVar

from msgspec.structs import replace

from gpuhold.api import kinds
from gpuhold.rules.cache.sets import ClaimSet
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.steps.adopt_restored import (
    adopt_restored_claims,
    adopt_restored_reservation,
    without_restoring_claims,
)
from gpuhold.rules.steps.bill_on_demand_pods import bill_on_demand_pods
from gpuhold.rules.steps.book_reservations import book_reservation
from gpuhold.rules.steps.clean_up import clean_up
from gpuhold.rules.steps.close_periods import close_periods
from gpuhold.rules.steps.earmark_for_orders import earmark_for_orders
from gpuhold.rules.steps.earmark_for_reservations import earmark_for_reservation
from gpuhold.rules.steps.evacuate import evacuate
from gpuhold.rules.steps.expire_claims import expire_claims
from gpuhold.rules.steps.expire_reservations import expire_reservation
from gpuhold.rules.steps.follow_renames import follow_renames
from gpuhold.rules.steps.lose_running_holds import lose_running_holds
from gpuhold.rules.steps.make_room import make_room
from gpuhold.rules.steps.move_idle_holds import move_idle_holds
from gpuhold.rules.steps.order_blocks import order_blocks
from gpuhold.rules.steps.place_orders import place_orders
from gpuhold.rules.steps.rebind_lost import rebind_lost
from gpuhold.rules.steps.release_blocks import delete_early_blocks, protect_reservation, release_blocks
from gpuhold.rules.steps.remember_rejections import remember_rejections
from gpuhold.rules.steps.replace_outdated_pods import replace_outdated_pods
from gpuhold.rules.steps.replace_stuck_pods import replace_stuck_pods
from gpuhold.rules.steps.restart_once_vms import restart_once_vms
from gpuhold.rules.steps.shared.context import Context, context_of
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine
from gpuhold.rules.steps.shared.reservations import ReservationContext, reservation_context
from gpuhold.rules.steps.start_pods import start_pods
from gpuhold.rules.steps.ungate_on_demand_pods import ungate_on_demand_pods
from gpuhold.rules.steps.ungate_spot_pods import ungate_spot_pods
from gpuhold.rules.steps.update_reservation import update_reservation
from gpuhold.rules.steps.update_status import update_status

C = TypeVar("C", bound=Context)

STEPS: tuple[Callable[[Context], Plan], ...] = (
    bill_on_demand_pods,
    restart_once_vms,
    remember_rejections,
    expire_claims,
    clean_up,
    replace_outdated_pods,
    replace_stuck_pods,
    start_pods,
    ungate_on_demand_pods,
    ungate_spot_pods,
    lose_running_holds,
    follow_renames,
    evacuate,
    move_idle_holds,
    rebind_lost,
    place_orders,
    make_room,
    earmark_for_orders,
    update_status,
    close_periods,
)

RESERVATION_STEPS: tuple[Callable[[ReservationContext], Plan], ...] = (
    protect_reservation,
    expire_reservation,
    release_blocks,
    delete_early_blocks,
    book_reservation,
    order_blocks,
    earmark_for_reservation,
    update_reservation,
)


def decide(view: View, config: Config, claim_set: ClaimSet, now: datetime) -> Plan:
    first = claim_set.refs[0]
    if first.kind is kinds.RESERVATION:
        of_reservation = reservation_context(view, config, first.key, now)
        return adopt_restored_reservation(of_reservation) or _run(RESERVATION_STEPS, of_reservation)
    context = context_of(view, config, claim_set, now)
    adoption = adopt_restored_claims(context)
    return adoption if adoption.writes else combine(adoption, _run(STEPS, without_restoring_claims(context)))


def _run(steps: Iterable[Callable[[C], Plan]], context: C) -> Plan:
    """The first step that writes is the last to run. The set gets another look when those writes are settled."""
    plan = NOTHING
    for step in steps:
        if (result := step(context)) is not NOTHING:
            plan = combine(plan, result)
            if plan.writes:
                break
            context = replace(context, waiting=plan.waiting)
    return plan
