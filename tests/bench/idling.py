"""What a cluster where nothing happens costs the binder."""

import time
from datetime import UTC, datetime

from bench.installation import Installation
from bench.meters import cpu_seconds
from bench.models import node_name
from gpuhold.api.lifetimes import time_text
from lab.objects import ready_condition

# kubelet's default nodeStatusReportFrequency, and a common scrape interval.
_HEARTBEAT_SECONDS = 300
_SCRAPE_SECONDS = 30
# How often a node agent renews its own heartbeat.
_AGENT_SECONDS = 600
_PROBE_SECONDS = 10


def idle_percent(lab: Installation, seconds: int, reporting_nodes: int = 0) -> float:
    """Of one core, while kubelet probes the binder, Prometheus scrapes it and nodes and agents report."""
    binder = lab.binder

    def beat(number: int) -> None:
        lab.api.patch_status("Node", node_name(number % reporting_nodes), {"conditions": [ready_condition()]})

    def renew(number: int) -> None:
        heartbeat = {"renewTime": time_text(datetime.now(UTC)), "durationSeconds": 900}
        lab.api.patch_status("GPUNode", node_name(number % reporting_nodes), {"heartbeat": heartbeat})

    chores = [
        (_SCRAPE_SECONDS, lambda _: binder.metrics()),
        (_PROBE_SECONDS, lambda _: (binder.probe("/healthz"), binder.probe("/readyz"))),
    ]
    if reporting_nodes:
        chores += [(_HEARTBEAT_SECONDS / reporting_nodes, beat), (_AGENT_SECONDS / reporting_nodes, renew)]
    calendar = [(n * every, n, chore) for every, chore in chores for n in range(max(round(seconds / every), 1))]
    started, before = time.monotonic(), cpu_seconds(binder)
    for moment, number, chore in [*sorted(calendar, key=lambda entry: entry[0]), (seconds, 0, lambda _: None)]:
        time.sleep(max(started + moment - time.monotonic(), 0))
        chore(number)
    return 100 * (cpu_seconds(binder) - before) / (time.monotonic() - started)
