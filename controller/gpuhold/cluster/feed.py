"""One kind's way from the API server into the cache."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime

from gpuhold.api.meta import Object, ObjectRef, object_key
from gpuhold.cluster.sources import Source
from gpuhold.kube.reflector import Header, header_of
from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.cache.view import Availability

log = logging.getLogger(__name__)


class Feed:
    def __init__(self, source: Source, cache: Cache, clock: Callable[[], datetime], notify: Callable[[], None]) -> None:
        self.source = source
        # Set once the kind is listed or, if it is optional, known to be out of reach.
        self.settled = asyncio.Event()
        self._cache = cache
        self._clock = clock
        self._notify = notify
        self._table = cache.table(source.kind)
        self._before_list: dict[str, int] = {}
        self._listed: dict[str, Object] = {}

    def list_started(self) -> None:
        self._before_list = {key: found.version for key, found in self._table.items()}
        self._listed = {}

    def listed(self, raw: bytes) -> None:
        if found := self._decode(raw):
            # A second list would otherwise hold the whole cluster in memory twice.
            known = self._table.get(found.key)
            self._listed[found.key] = known if known == found else found

    def list_finished(self) -> None:
        now = self._clock()
        for key in self._table.keys() - self._listed.keys():
            self._cache.drop(ObjectRef(self.source.kind, key), now)
        for key, found in self._listed.items():
            if self._table.get(key) is found:
                continue
            # Versions go down when etcd is restored. Only a reply that came meanwhile beats the list.
            untouched = self._cache.view.version(found.ref) == self._before_list.get(key)
            self._cache.put(found, now, even_if_older=untouched)
        self._before_list, self._listed = {}, {}
        self._settle(Availability.SERVED)

    def list_failed(self, *, served: bool) -> None:
        if not self.source.optional:
            return
        if not served:
            for key in list(self._table):
                self._cache.drop(ObjectRef(self.source.kind, key), self._clock())
        self._settle(Availability.UNREADABLE if served else Availability.ABSENT)

    def changed(self, header: Header, raw: bytes) -> None:
        if found := self._decode(raw):
            self._cache.put(found, self._clock())
            self._notify()
        else:
            self.deleted(header)

    def deleted(self, header: Header) -> None:
        key = object_key(header.namespace, header.name)
        if key in self._table:
            self._cache.drop(ObjectRef(self.source.kind, key), self._clock())
            self._notify()

    def replied(self, raw: bytes) -> None:
        """Only the watch adds objects: a reply may arrive after the news of its object's deletion."""
        found = self.source.decode(raw)
        if found and found.key in self._table and self._table[found.key].uid == found.uid:
            self._cache.put(found, self._clock())

    def _decode(self, raw: bytes) -> Object | None:
        """An unreadable object keeps its last readable version, so that its hold is not resold."""
        try:
            return self.source.decode(raw)
        except Exception as error:  # Tenants write these objects, and none may stop the watch.
            header = header_of(raw)
            key = object_key(header.namespace, header.name)
            log.error("cannot read an object", extra={"kind": self.source.kind.name, "key": key, "error": str(error)})
            known: Object | None = self._table.get(key)
            return known

    def _settle(self, availability: Availability) -> None:
        kind = self.source.kind
        if self.source.optional and self._cache.set_availability(kind, availability, self._clock()):
            log.info("optional kind", extra={"kind": kind.name, "availability": availability.value})
        self.settled.set()
        self._notify()
