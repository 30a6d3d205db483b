"""A one-to-many index."""

from collections.abc import Hashable, KeysView
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)


class Index(Generic[K, V]):
    """Keeps insertion order, so that decisions do not depend on the hash seed. Empty keys are not indexed."""

    def __init__(self) -> None:
        self._entries: dict[K, dict[V, None]] = {}

    def __getitem__(self, key: K) -> KeysView[V]:
        return self._entries.get(key, {}).keys()

    def __contains__(self, key: K) -> bool:
        return key in self._entries

    def add(self, key: K, value: V) -> None:
        if key:
            self._entries.setdefault(key, {})[value] = None

    def discard(self, key: K, value: V) -> None:
        values = self._entries.get(key)
        if values is not None:
            values.pop(value, None)
            if not values:
                del self._entries[key]

    def pop(self, key: K) -> KeysView[V]:
        return self._entries.pop(key, {}).keys()

    def keys(self) -> KeysView[K]:
        return self._entries.keys()
