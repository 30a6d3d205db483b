"""What a cluster where nothing happens costs the binder."""

import time

from bench.installation import Installation
from bench.meters import cpu_seconds
from bench.models import node_name
from lab.objects import ready_condition

# kubelet's default nodeStatusReportFrequency, and a common scrape interval.
_HEARTBEAT_SECONDS = 300
_SCRAPE_SECONDS = 30
_PROBE_SECONDS = 10


def idle_percent(lab: Installation, seconds: int, reporting_nodes: int = 0) -> float:
    """Of one core, while kubelet probes the binder, Prometheus scrapes it and nodes report their status."""
    binder = lab.binder

    def beat(number: int) -> None:
        lab.api.patch_status("Node", node_name(number % reporting_nodes), {"conditions": [ready_condition()]})

    chores = [
        (_SCRAPE_SECONDS, lambda _: binder.metrics()),
        (_PROBE_SECONDS, lambda _: (binder.probe("/healthz"), binder.probe("/readyz"))),
    ]
    if reporting_nodes:
        chores.append((_HEARTBEAT_SECONDS / reporting_nodes, beat))
    calendar = [(n * every, n, chore) for every, chore in chores for n in range(max(round(seconds / every), 1))]
    started, before = time.monotonic(), cpu_seconds(binder)
    for moment, number, chore in [*sorted(calendar, key=lambda entry: entry[0]), (seconds, 0, lambda _: None)]:
        time.sleep(max(started + moment - time.monotonic(), 0))
        chore(number)
    return 100 * (cpu_seconds(binder) - before) / (time.monotonic() - started)
