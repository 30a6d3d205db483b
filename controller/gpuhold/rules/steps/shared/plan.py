"""What a step returns."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from gpuhold.api.claims import Claim
from gpuhold.api.meta import Object, ObjectRef
from gpuhold.rules.cache.set_aside import Units
from gpuhold.rules.fit.wake_conditions import WakeCondition
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.refusals import Refusal
from gpuhold.rules.output.writes import Write
from gpuhold.rules.steps.shared.queue_key import QueueKey


class Plan(Struct, frozen=True):
    writes: tuple[Write, ...] = ()
    # For writes that compete for units: they are sent only when nothing with an earlier key is queued.
    queue_key: QueueKey | None = None
    # By claim key: why it waits. None leaves its status alone, for facts that are about to arrive.
    waiting: Mapping[str, Refusal | None] = {}
    # When the set gets another look: once a condition is met, with that key, or at a time.
    wake_on: tuple[tuple[QueueKey, WakeCondition], ...] = ()
    wake_at: datetime | None = None
    events: tuple[Event, ...] = ()
    # By pod or reservation: what is set aside for it from now on. Those that are left out keep what they have.
    set_aside: Mapping[ObjectRef, Units] = {}


NOTHING = Plan()


def write(*writes: Write | None, key: QueueKey | None = None) -> Plan:
    """Skips None, which stands for a write that would change nothing."""
    return Plan(tuple(filter(None, writes)), key)


def wait(claims: Iterable[Claim], refusal: Refusal | None) -> Plan:
    return Plan(waiting={claim.key: refusal for claim in claims})


def wake_on(key: QueueKey, *conditions: WakeCondition) -> Plan:
    return Plan(wake_on=tuple((key, condition) for condition in conditions))


def combine(*plans: Plan) -> Plan:
    """A claim keeps the first reason that it was given to wait. The last queue key and the earliest time count."""
    parts = [plan for plan in plans if plan is not NOTHING]
    if len(parts) < 2:
        return parts[0] if parts else NOTHING
    return Plan(
        writes=tuple(each for plan in parts for each in plan.writes),
        queue_key=next((plan.queue_key for plan in reversed(parts) if plan.queue_key), None),
        waiting={key: refusal for plan in reversed(parts) for key, refusal in plan.waiting.items()},
        wake_on=tuple(each for plan in parts for each in plan.wake_on),
        wake_at=min((plan.wake_at for plan in parts if plan.wake_at), default=None),
        events=tuple(each for plan in parts for each in plan.events),
        set_aside={owner: units for plan in parts for owner, units in plan.set_aside.items()},
    )


def needed_by(plan: Plan, who: Object) -> Plan:
    """It gets an Event if one of the writes is refused."""
    return replace(plan, writes=tuple(replace(each, needed_by=who) for each in plan.writes))


def until_first_write(plans: Iterable[Plan]) -> Plan:
    """Later plans are not made: they would not see what the write does."""
    made = []
    for plan in plans:
        made.append(plan)
        if plan.writes:
            break
    return combine(*made)
