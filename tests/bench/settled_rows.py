"""What a full cluster costs while nothing happens, and how long one more order takes there."""

import asyncio
from argparse import Namespace
from collections import Counter
from functools import cache
from statistics import median
from typing import NamedTuple

from bench import latency, server_counts
from bench.contents import Size
from bench.figures import spread
from bench.idling import idle_percent
from bench.installation import Installation
from bench.meters import cpu_seconds, peak_mib, percentile
from bench.report import Report

# A new leader writes its term here.
_TERM = Counter(gpusettings=1)


class Settled(NamedTuple):
    median_ms: float
    peak_mib: float
    seconds_to_ready: float
    idle_with_heartbeats: float


def small(lab: Installation, options: Namespace, report: Report) -> None:
    size = _size(options, 1)
    result = _settled(lab, size, f"{size.nodes:,} nodes", options.samples, options.idle_seconds, report)
    report.target(f"Idle, {size.nodes:,} nodes, with heartbeats", result.idle_with_heartbeats, "below", 1, "%")


def large(lab: Installation, options: Namespace, report: Report) -> None:
    """Its idle cost with heartbeats depends on the machine more than on the code, and so has no target."""
    growth, half = options.growth, options.claims // 2
    smaller, larger = (
        _settled(lab, size, f"{size.nodes:,} nodes", options.samples, options.idle_seconds, report)
        for size in (_size(options, 1), _size(options, growth)._replace(over_budget=half, too_large=half))
    )
    report.target("Its median, against the smaller cluster's", larger.median_ms / smaller.median_ms, "at most", 2, "x")
    report.target("Its peak memory", larger.peak_mib, "at most", 350, " MiB")
    slowdown = larger.seconds_to_ready / smaller.seconds_to_ready
    report.target("Its start to ready, against the smaller cluster's", slowdown, "at most", 1.2 * growth, "x")


def timers(lab: Installation, options: Namespace, report: Report) -> None:
    size = Size(options.nodes * 4, leases=options.claims * 5, bookings=options.claims // 2)
    _settled(lab, size, f"{size.leases:,} timers", options.samples, options.idle_seconds, report)


def _size(options: Namespace, times: int) -> Size:
    tenth = options.claims // 10 * times
    return Size(options.nodes * times, options.claims * times, reservations=tenth, budgets=tenth)


def _contents(size: Size) -> str:
    counts = {
        "nodes": size.nodes,
        "claims": size.bound,
        "claims with an end": size.leases,
        "claims that wait": size.over_budget + size.too_large,
        "reservations": size.reservations,
        "bookings": size.bookings,
        "namespaces with budgets": size.budgets,
    }
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


@cache
def _settled(lab: Installation, size: Size, name: str, samples: int, idle_seconds: int, report: Report) -> Settled:
    """One binder settles the cluster, and the next is measured."""
    report.heading(f"A settled cluster: {_contents(size)}")
    lab.fill(size)
    with lab.running() as binder:
        lab.check_contents(size)
        first_peak = peak_mib(binder)
    written = server_counts.writes(lab.plane)
    with lab.running() as binder:
        report.figure("start", f"ready in {lab.seconds_to_ready:.1f} s, leading in {lab.seconds_to_lead:.1f} s")
        idle = idle_percent(lab, idle_seconds)
        written = server_counts.writes(lab.plane) - written
        assert written >= _TERM, "the API server does not count writes"
        report.figure("writes but the Lease", ", ".join(f"{count} to {kind}" for kind, count in written.items()))
        beating = idle_percent(lab, idle_seconds, size.nodes)
        report.figure("idle", f"{idle:.2f}% of a core; {beating:.2f}% with the nodes' and agents' heartbeats")
        before = {each: cpu_seconds(each) for each in (lab.plane.apiserver, binder)}
        waits = asyncio.run(latency.orders_to_bound(lab, samples))
        costs = (1000 * (cpu_seconds(each) - start) / samples for each, start in before.items())
        report.figure("created to Bound", spread(waits))
        report.figure("CPU for each", "API server {:.1f} ms, gpu-binder {:.1f} ms".format(*costs))
        result = Settled(median(waits), max(first_peak, peak_mib(binder)), lab.seconds_to_ready, beating)
        report.figure("peak memory", f"{result.peak_mib:.0f} MiB")
    report.target(f"Writes but the Lease and the term, {name}", (written - _TERM).total(), "at most", 0, "")
    report.target(f"Idle, {name}, without heartbeats", idle, "below", 1, "%")
    report.target(f"Created to Bound, {name}, p99", percentile(waits, 99), "at most", 100, " ms")
    return result
