"""The order in which sets get their turn."""

from collections.abc import Iterable
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

from gpuhold.api.claims import Claim
from gpuhold.api.meta import EPOCH, Object, ObjectRef
from gpuhold.rules.cache.view import View


class Stage(IntEnum):
    CLEAN_UP = 0
    START = 1
    MOVE = 2
    LOST = 3
    ORDER = 4
    BOOKKEEPING = 5


class QueueKey(NamedTuple):
    """By stage, then priority, then age, then name."""

    stage: Stage
    negated_priority: int
    created: datetime
    key: str
    kind_name: str
    ref: ObjectRef


def queue_key(view: View, objects: Iterable[Object], stage: Stage | None = None) -> QueueKey:
    """The key of the most urgent of these claims or consumers. Without a stage, each has that of its state."""
    return min([_key(view, each, _stage_of(each) if stage is None else stage) for each in objects])


def key_before_deciding(view: View, ref: ObjectRef) -> QueueKey:
    """Never too late: a set whose plan turns out less urgent is queued again, under the plan's own key."""
    found = view.get(ref)
    if found is None:
        return QueueKey(Stage.CLEAN_UP, 0, EPOCH, ref.key, ref.kind.name, ref)
    is_idle = isinstance(found, Claim) and not (found.deleted or found.consumer_uid or found.origin or found.restored)
    return _key(view, found, _stage_of(found) if is_idle and ref.key not in view.named_by else Stage.CLEAN_UP)


def _key(view: View, found: Object, stage: Stage) -> QueueKey:
    return QueueKey(stage, -view.priority_of(found.namespace), found.created, found.key, found.kind.name, found.ref)


def _stage_of(found: Object) -> Stage:
    if not isinstance(found, Claim):
        return Stage.START
    return Stage.MOVE if found.holds else Stage.LOST if found.lost else Stage.ORDER
