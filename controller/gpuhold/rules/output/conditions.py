"""Status conditions."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from gpuhold.api import names
from gpuhold.api.meta import Condition, find_condition, whole_seconds

_FAULT_REASONS = {
    names.LOST_CAPACITY: "NodeLostCapacity",
    names.NAME_CONFLICT: "SharedResourceName",
    names.NAME_NOT_PERMITTED: "NotInPermittedHostDevices",
    names.MIXED_HARDWARE: "NodesDiffer",
}


class Wanted(NamedTuple):
    """A condition without its transition time."""

    type: str
    is_true: bool
    reason: str
    message: str = ""


def updated_conditions(before: tuple[Condition, ...], wanted: Iterable[Wanted], now: datetime) -> tuple[Condition, ...]:
    """A condition keeps its transition time until it changes between True and False."""
    result = []
    for each in wanted:
        old, status = find_condition(before, each.type), str(each.is_true)
        since = old.last_transition_time if old and old.status == status else whole_seconds(now)
        result.append(Condition(each.type, status, each.reason, each.message, since))
    return tuple(result)


def fault_conditions(before: tuple[Condition, ...], faults: Mapping[str, str], now: datetime) -> tuple[Condition, ...]:
    """`faults` has a message for each condition type. An empty message makes that condition False."""
    wanted = (Wanted(name, bool(text), _FAULT_REASONS[name] if text else "None", text) for name, text in faults.items())
    return updated_conditions(before, wanted, now)
