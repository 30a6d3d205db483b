"""Runs the watches that keep the cache current."""

import asyncio
from collections.abc import Iterable

from gpuhold.cluster.feed import Feed
from gpuhold.cluster.sources import Source
from gpuhold.kube.client import Client
from gpuhold.kube.discovery import Discovery
from gpuhold.kube.reflector import Reflector
from gpuhold.kube.tasks import race
from gpuhold.rules.cache.cache import Cache


class Watcher:
    def __init__(self, client: Client, sources: Iterable[Source]) -> None:
        self.cache = Cache()
        self.clock = client.clock.now
        # Set when the cache has news. Whoever plans clears it.
        self.news = asyncio.Event()
        # Set for good once every kind has been listed.
        self.ready = asyncio.Event()
        self.feeds = {source.kind: Feed(source, self.cache, self.clock, self._notify) for source in sources}
        self._client = client
        self._restart = asyncio.Event()
        self._restarted = asyncio.Event()

    async def run(self) -> None:
        while True:
            for feed in self.feeds.values():
                feed.settled.clear()
            self._restart.clear()
            self._restarted.set()
            discovery = Discovery(self._client)
            reflectors = (
                Reflector(self._client, each.source.path, each.source.query, each, discovery)
                for each in self.feeds.values()
            )
            await race(self._restart.wait(), self._follow_the_clock(), *(reflector.run() for reflector in reflectors))

    async def list_afresh(self) -> None:
        """Returns once the cache is at least as new as the cluster was at the call."""
        self._restarted.clear()
        self._restart.set()
        await self._restarted.wait()
        for feed in self.feeds.values():
            await feed.settled.wait()

    async def _follow_the_clock(self) -> None:
        """A replica that does not lead has no timers, but its webhooks must know when a maintenance is over."""
        while True:
            await asyncio.sleep(1)
            if self.cache.view.maintenances:
                self.cache.end_overdue_maintenance(self.clock())
                self._notify()

    def _notify(self) -> None:
        if not self.ready.is_set() and all(feed.settled.is_set() for feed in self.feeds.values()):
            self.ready.set()
        if self.cache.changes:
            self.news.set()
