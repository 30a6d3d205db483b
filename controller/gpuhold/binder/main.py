"""Wires gpu-binder together."""

import asyncio
import gc
import logging
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack

from gpuhold.admission.server import webhooks
from gpuhold.admission.tls import CertificateKeeper
from gpuhold.binder.errors import log_and_count
from gpuhold.binder.leadership import take_part
from gpuhold.binder.metrics import Page
from gpuhold.binder.options import Options, parse_options
from gpuhold.binder.servers import ListenError, metrics_page, probes, serving
from gpuhold.cluster.preflight import check_access
from gpuhold.cluster.sources import sources
from gpuhold.cluster.watcher import Watcher
from gpuhold.kube.client import connect
from gpuhold.kube.errors import KubeError
from gpuhold.kube.tasks import race
from gpuhold.logs import log_as_json

log = logging.getLogger(__name__)


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_options(arguments)
    log_as_json()
    # Each full collection would stop the loop to walk the imported modules, which outweigh a large cluster.
    gc.freeze()
    try:
        asyncio.run(_run_until_stopped(options))
    except (KubeError, ListenError) as error:
        log.error(str(error))
        return 1
    return 0


async def _run_until_stopped(options: Options) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await race(stop.wait(), _keep_running(options))
    log.info("stopped")


async def _keep_running(options: Options) -> None:
    while True:
        await _run(options)
        # The cache and the timers are full of times that are now in the future.
        log.warning("starting again, because the API server's clock went back")


async def _run(options: Options) -> None:
    """Returns only if the API server's clock goes far back."""
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(connect(options.kubeconfig, agent="gpu-binder"))
        watched = sources(options.namespace)
        await check_access(client, watched)
        watcher = Watcher(client, watched)
        watcher.cache.errors.handler = log_and_count
        keeper = CertificateKeeper(client, options.namespace)
        webhook_address = options.webhook_bind_address
        admission = webhooks(watcher.cache.view, options.config, watcher.ready.is_set, watcher.clock)
        metrics = Page(watcher.cache.view, watcher.clock)

        def is_ready() -> bool:
            return watcher.ready.is_set() and (keeper.ready or not webhook_address)

        for server in (
            serving(admission, webhook_address, "--webhook-bind-address", keeper.context),
            serving(probes(is_ready), options.health_probe_bind_address, "--health-probe-bind-address"),
            serving(metrics_page(metrics.text), options.metrics_bind_address, "--metrics-bind-address"),
        ):
            await stack.enter_async_context(server)
        log.info("started", extra={"server": client.server})
        jobs = [
            watcher.run(),
            take_part(client, watcher, options, metrics),
            *([keeper.run()] if webhook_address else []),
        ]
        await race(client.clock.far_ahead.wait(), *jobs)
