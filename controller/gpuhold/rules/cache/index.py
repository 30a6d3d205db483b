"""A one-to-many index."""

from collections.abc import Hashable, Iterator, KeysView
from typing import Generic, Protocol, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)
K_contra = TypeVar("K_contra", bound=Hashable, contravariant=True)
V_co = TypeVar("V_co", bound=Hashable, covariant=True)


class ReadOnlyIndex(Protocol[K_contra, V_co]):
    def __getitem__(self, key: K_contra) -> KeysView[V_co]: ...
    def __contains__(self, key: K_contra) -> bool: ...


class Index(Generic[K, V]):
    """Keeps insertion order, so that decisions do not depend on the hash seed. Empty keys are not indexed."""

    def __init__(self) -> None:
        self._entries: dict[K, dict[V, None]] = {}

    def __getitem__(self, key: K) -> KeysView[V]:
        return self._entries.get(key, {}).keys()

    def __contains__(self, key: K) -> bool:
        return key in self._entries

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __iter__(self) -> Iterator[K]:
        return iter(self._entries)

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

    def clear(self) -> None:
        self._entries.clear()
