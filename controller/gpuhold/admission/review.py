"""What a webhook is asked, and what it answers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct, convert, field

from gpuhold.api.meta import Metadata

Json = dict[str, Any]


class User(Struct):
    username: str = ""


class Request(Struct, rename="camel"):
    object: Json
    operation: str = "CREATE"
    namespace: str = ""
    user_info: User = field(default_factory=User)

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

    def __init__(self, message: str, *, provisional: bool = False) -> None:
        super().__init__(message)
        self.provisional = provisional


def section(parent: Json, *path: str) -> Json:
    """The nested object at the path, made if it is missing."""
    for key in path:
        if parent.get(key) is None:
            parent[key] = {}
        parent = parent[key]
    return parent


def json_patch(before: Json, after: Json, pointer: str = "") -> Iterator[Json]:
    """A list that differs is replaced whole."""
    for key in before | after:
        path = f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
        if key not in after:
            yield {"op": "remove", "path": path}
        elif isinstance(before.get(key), dict) and isinstance(after[key], dict):
            yield from json_patch(before[key], after[key], path)
        elif key not in before or before[key] != after[key]:
            yield {"op": "add", "path": path, "value": after[key]}
