"""What all objects share."""

import hashlib
from datetime import datetime, timezone
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct

from gpuhold.api.kinds import Kind

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


class Wire(Struct, rename="camel", frozen=True, gc=False):
    """A part of an object as the API server spells it. Fields that are not named are skipped, unparsed."""


class Owner(Wire, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = "0"
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[Owner, ...] = ()

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.owner_references if owner.controller), None)

    def identity(self, created: datetime | None = None) -> dict[str, Any]:
        """The fields of `Object`."""
        return {
            "key": self.key,
            "name": self.name,
            "namespace": self.namespace,
            "uid": self.uid,
            "version": int(self.resource_version),
            "created": created or self.creation_timestamp or EPOCH,
            "deleted": self.deletion_timestamp,
        }


class Condition(Wire, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class ObjectRef(NamedTuple):
    """Names an object of any kind."""

    kind: Kind
    key: str


class Object(Struct, kw_only=True, frozen=True, gc=False):
    """An object cut down to the fields that the rules read."""

    kind: ClassVar[Kind]
    key: str
    name: str
    namespace: str = ""
    uid: str = ""
    version: int = 0
    created: datetime = EPOCH
    deleted: datetime | None = None

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(self.kind, self.key)


def object_key(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def find_condition(conditions: tuple[Condition, ...], condition_type: str) -> Condition | None:
    for condition in conditions:
        if condition.type == condition_type:
            return condition
    return None


def whole_seconds(moment: datetime) -> datetime:
    """As the API server stores times."""
    return moment.replace(microsecond=0)


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def shorten(name: str, length: int) -> str:
    """The start of a name, still fit to be followed by a dash."""
    return name[:length].rstrip(".-")
