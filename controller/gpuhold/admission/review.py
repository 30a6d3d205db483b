"""What a webhook is asked, and what it answers."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from msgspec import Struct, convert, field
from msgspec.json import decode, encode

from gpuhold.api.meta import EPOCH, Metadata
from gpuhold.api.names import Reason

Json = dict[str, Any]


class User(Struct):
    username: str = ""


class Request(Struct):
    """Its objects lack what `reading` leaves out. A webhook may be asked again, so it changes only a copy."""

    object: Json
    operation: str = "CREATE"
    namespace: str = ""
    user_info: User = field(default_factory=User)
    old_object: Json = {}
    now: datetime = EPOCH

    @property
    def metadata(self) -> Metadata:
        return convert(self.object.get("metadata", {}), Metadata)


class Admitted(NamedTuple):
    """The object as it is to be stored."""

    object: Json
    warnings: tuple[str, ...] = ()
    # Decided without a fact that the cache should have in a moment.
    provisional: bool = False


class DeniedError(Exception):
    """`provisional` marks a refusal that may be due only to the cache lagging behind the cluster."""

    def __init__(self, message: str, *, provisional: bool = False, reason: Reason | None = None) -> None:
        super().__init__(message)
        self.provisional = provisional
        self.reason = reason


def section(parent: Json, *path: str) -> Json:
    """The nested object at the path, made if it is missing."""
    for key in path:
        if parent.get(key) is None:
            parent[key] = {}
        parent = parent[key]
    return parent


def copied(body: Json) -> Json:
    """Many times faster than `deepcopy`."""
    return decode(encode(body), type=Json)


def json_patch(before: Any, after: Any, pointer: str = "") -> Iterator[Json]:
    """A list is replaced whole only if its length differs, because its items may have been cut down."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            if key not in after:
                yield {"op": "remove", "path": _child(pointer, key)}
            elif key not in before:
                yield {"op": "add", "path": _child(pointer, key), "value": after[key]}
            elif before[key] != after[key]:
                yield from json_patch(before[key], after[key], _child(pointer, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            if old != new:
                yield from json_patch(old, new, f"{pointer}/{index}")
    else:
        yield {"op": "replace", "path": pointer, "value": after}


def _child(pointer: str, key: str) -> str:
    return f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
