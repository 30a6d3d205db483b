"""Following and leading. A replica that loses the Lease follows again, so its webhooks stay up."""

import asyncio
import logging
import secrets
import socket
from collections.abc import Callable

from gpuhold.api import kinds
from gpuhold.api.names import LEASE_NAME
from gpuhold.binder.fence import begin_term, is_superseded
from gpuhold.binder.loop import Loop
from gpuhold.binder.metrics import Page
from gpuhold.binder.options import Options
from gpuhold.binder.retention import Sweeper
from gpuhold.cluster.usage_feed import UsageFeed
from gpuhold.cluster.watcher import Watcher
from gpuhold.kube.client import Client
from gpuhold.kube.lease import Lease
from gpuhold.kube.reflector import Reflector
from gpuhold.kube.tasks import race

log = logging.getLogger(__name__)


async def take_part(client: Client, watcher: Watcher, options: Options, metrics: Page) -> None:
    await watcher.ready.wait()
    if not options.leader_elect:
        await _lead(client, watcher, options, metrics, lambda: True)
        return
    lease = Lease(client, options.namespace, LEASE_NAME, f"{socket.gethostname()}_{secrets.token_hex(4)}")
    try:
        while True:
            await race(lease.acquire(), _follow(watcher))
            await race(lease.keep(), _lead(client, watcher, options, metrics, lease.is_held))
            log.warning("lost the Lease")
    finally:
        await lease.release()


async def _follow(watcher: Watcher) -> None:
    while True:
        watcher.cache.take_changes()
        await asyncio.sleep(1)


async def _lead(
    client: Client, watcher: Watcher, options: Options, metrics: Page, is_leader: Callable[[], bool]
) -> None:
    config = await begin_term(client, options.config, is_leader)
    # The watches may not have shown the last leader's last writes yet.
    await watcher.list_afresh()

    def may_write() -> bool:
        return is_leader() and not (options.leader_elect and is_superseded(watcher.cache.view, config.term))

    loop = Loop(client, watcher, config, may_write)
    log.info("leading", extra={"term": config.term})
    with metrics.leading():
        records = Reflector(client, kinds.USAGE_RECORD.path(), {}, UsageFeed(watcher.cache, watcher.news.set))
        sweeper = Sweeper(client, watcher.cache.view, config.term, watcher.clock)
        await race(
            loop.run(), records.run(), *([sweeper.run(options.usage_retention)] if options.usage_retention else [])
        )
