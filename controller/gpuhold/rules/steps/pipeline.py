"""The steps, in order. To add one, write it in a file of this folder and list it in STEPS."""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from gpuhold.rules.cache.sets import ClaimSet
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.steps.clean_up import clean_up
from gpuhold.rules.steps.evacuate import evacuate
from gpuhold.rules.steps.follow_renames import follow_renames
from gpuhold.rules.steps.lose_running_holds import lose_running_holds
from gpuhold.rules.steps.move_idle_holds import move_idle_holds
from gpuhold.rules.steps.place_orders import place_orders
from gpuhold.rules.steps.rebind_lost import rebind_lost
from gpuhold.rules.steps.remember_rejections import remember_rejections
from gpuhold.rules.steps.replace_outdated_pods import replace_outdated_pods
from gpuhold.rules.steps.replace_stuck_pods import replace_stuck_pods
from gpuhold.rules.steps.restart_once_vms import restart_once_vms
from gpuhold.rules.steps.shared.context import Context, context_of
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine
from gpuhold.rules.steps.start_pods import start_pods
from gpuhold.rules.steps.update_status import update_status

Step = Callable[[Context], Plan]

STEPS: tuple[Step, ...] = (
    restart_once_vms,
    remember_rejections,
    clean_up,
    replace_outdated_pods,
    replace_stuck_pods,
    start_pods,
    lose_running_holds,
    follow_renames,
    evacuate,
    move_idle_holds,
    rebind_lost,
    place_orders,
    update_status,
)


def decide(view: View, config: Config, claim_set: ClaimSet, now: datetime) -> Plan:
    """The first step that writes is the last to run. The set gets another look when those writes are settled."""
    context = context_of(view, config, claim_set, now)
    plan = NOTHING
    for step in STEPS:
        if (result := step(context)) is not NOTHING:
            plan = combine(plan, result)
            if plan.writes:
                break
            context = replace(context, waiting=plan.waiting)
    return plan
