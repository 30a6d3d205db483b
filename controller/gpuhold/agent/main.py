"""Wires gpu-node-agent together."""

import logging
import signal
import sys
import time
from collections.abc import Sequence
from threading import Thread

from gpuhold.agent.options import Options, parse_options
from gpuhold.agent.probes import serve_probes
from gpuhold.agent.sync import Syncer
from gpuhold.logs import log_as_json

log = logging.getLogger(__name__)

# Time for a sync that has met its deadline to say why.
OVERRUN = 1.0


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_options(arguments)
    log_as_json()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    syncer = Syncer(options)
    if options.health_probe_bind_address and not options.once:
        try:
            serve_probes(options.health_probe_bind_address, syncer.is_current)
        except OSError as error:
            log.error(f"Cannot serve the probes ({error.strerror}). Give --health-probe-bind-address another address.")
            return 1
    log.info("started", extra={"node": options.node_name})
    _run(syncer, options)
    return 0 if syncer.succeeded_once.is_set() else 1


def _run(syncer: Syncer, options: Options) -> None:
    """A read of a dying card can block in the kernel, so syncs run on a thread that the exit does not wait for."""
    seconds = options.interval.total_seconds()
    worker = None
    while True:
        due = time.monotonic() + seconds
        # Never two at once: the older one could write last.
        if worker is None or not worker.is_alive():
            worker = Thread(target=syncer.sync, daemon=True)
            worker.start()
        worker.join(seconds + OVERRUN)
        if worker.is_alive():
            log.error("sync failed", extra={"error": "it has outlasted --interval, and the next waits for it to end"})
        if options.once:
            return
        time.sleep(max(0, due - time.monotonic()))
