"""Each piece of work, with its targets."""

import asyncio
import math
from argparse import Namespace
from collections.abc import Sequence
from functools import cache
from statistics import median
from typing import NamedTuple

from bench import fairness, latency
from bench.backups import backup
from bench.idling import idle_percent
from bench.installation import Installation, Size
from bench.meters import cpu_seconds, peak_mib, percentile, wait_quiet
from bench.peer import Peer
from bench.report import Report
from bench.throughput import Round, bare_round, binder_round, one_core_apart
from lab.control_plane import ControlPlane


class Settled(NamedTuple):
    median_ms: float
    p99_ms: float
    peak_mib: float
    seconds_to_ready: float


def throughput(lab: Installation, options: Namespace, report: Report) -> None:
    nodes, claims = options.nodes, options.claims
    report.heading(f"{claims:,} one-GPU requests on {nodes:,} nodes: the median of {options.rounds} rounds")
    ours, share = _beside_bare_loop(lab, options, report)
    # Our control plane must not take anything from the peer's.
    lab.plane.apiserver.freeze()
    try:
        with ControlPlane(lab.plane.folder / "peer", audit=False) as plane:
            peer = Peer(plane, nodes)
            dra = _typical(report, "kube-scheduler with DRA", [peer.round(claims) for _ in range(options.rounds)])
    finally:
        lab.plane.apiserver.thaw()
    lab.plane.wait_ready()
    report.heading("The same, with the control plane and its client on separate cores")
    with one_core_apart(lab.plane):
        _, share_apart = _beside_bare_loop(lab, options, report)
    report.target("Rate, against DRA (which also binds a pod)", ours.per_second / dra.per_second, "at least", 3, "x")
    report.target("Rate, against the bare loop", share, "at least", 80, "%")
    report.target("Rate, against the bare loop, on separate cores", share_apart, "at least", 80, "%")
    report.target("Peak memory, against kube-scheduler's", ours.peak_mib, "below", dra.peak_mib, " MiB")


def _beside_bare_loop(lab: Installation, options: Namespace, report: Report) -> tuple[Round, float]:
    """The binder's typical round, and its rate as a percentage of the bare loop's."""
    work = lab, options.nodes, options.claims
    pairs = [(bare_round(*work), binder_round(*work)) for _ in range(options.rounds)]
    _typical(report, "bare loop", [pair[0] for pair in pairs])
    ours = _typical(report, "gpu-binder", [pair[1] for pair in pairs])
    # Round by round, because a machine's speed drifts.
    shares = [100 * binder.per_second / bare.per_second for bare, binder in pairs]
    report.figure("against the bare loop", f"{median(shares):.0f}% ({', '.join(f'{each:.0f}' for each in shares)})")
    return ours, median(shares)


def _typical(report: Report, name: str, rounds: Sequence[Round]) -> Round:
    typical = Round(*map(median, zip(*rounds, strict=True)))
    rates = ", ".join(f"{each.per_second:.0f}" for each in rounds)
    own = f", itself {typical.own_ms:.2f} ms; peak {typical.peak_mib:.0f} MiB" if typical.peak_mib else ""
    costs = f"API server {typical.apiserver_ms:.2f} ms, etcd {typical.etcd_ms:.2f} ms"
    report.figure(name, f"{typical.per_second:.0f} a second ({rates}); CPU for each: {costs}{own}")
    return typical


def gated(lab: Installation, options: Namespace, report: Report) -> None:
    nodes, claims = options.nodes, options.claims
    report.heading(f"A gated pod to released, on {nodes:,} nodes with {claims:,} claims")
    for name, queued, burst in (
        ("alone", 0, None),
        (f"amid {claims:,} new orders", 0, latency.new_orders),
        (f"amid {claims:,} queued orders", claims, latency.queued_orders),
    ):
        lab.fill(Size(nodes, claims, over_budget=queued))
        with lab.running():
            most = claims if burst else min(math.ceil(options.samples / 2), claims)
            waits = asyncio.run(latency.releases(lab, most, burst(lab, claims) if burst else None))
        from_gated, from_sent = zip(*waits, strict=True)
        report.figure(name, f"{_spread(from_gated)}; with the pod's creation, p99 {percentile(from_sent, 99):.0f} ms")
        report.target(f"Gated pod to released, {name}, p99", percentile(from_gated, 99), "at most", 200, " ms")


def pods(lab: Installation, options: Namespace, report: Report) -> None:
    report.heading(f"{options.pods:,} pods without GPUs: peak memory")
    lab.fill(Size(options.nodes, options.claims))
    with lab.running() as binder:
        without = peak_mib(binder)
        lab.add_web_pods(options.pods)
        wait_quiet(binder)
        watched = peak_mib(binder)
    with lab.running() as binder:
        listed = peak_mib(binder)
    report.figure("gpu-binder", f"{without:.1f} MiB without them, {watched:.1f} as they came, {listed:.1f} restarted")
    report.target("Memory for pods without GPUs", max(watched, listed) - without, "below", 20, " MiB")


@cache
def settled(lab: Installation, size: Size, samples: int, idle_seconds: int, report: Report) -> Settled:
    waiting = size.over_budget + size.too_large
    report.heading(f"A settled cluster of {size.nodes:,} nodes and {size.bound:,} claims, with {waiting:,} waiting")
    lab.fill(size)
    with lab.running() as binder:
        report.figure("start", f"ready in {lab.seconds_to_ready:.1f} s, leading in {lab.seconds_to_lead:.1f} s")
        idle, beating = idle_percent(lab, idle_seconds), idle_percent(lab, idle_seconds, size.nodes)
        report.figure("idle", f"{idle:.2f}% of a core; {beating:.2f}% with the nodes' heartbeats")
        before = {each: cpu_seconds(each) for each in (lab.plane.apiserver, binder)}
        waits = asyncio.run(latency.orders_to_bound(lab, samples))
        costs = (1000 * (cpu_seconds(each) - start) / samples for each, start in before.items())
        report.figure("created to Bound", _spread(waits))
        report.figure("CPU for each", "API server {:.1f} ms, gpu-binder {:.1f} ms".format(*costs))
        result = Settled(median(waits), percentile(waits, 99), peak_mib(binder), lab.seconds_to_ready)
        report.figure("peak memory", f"{result.peak_mib:.0f} MiB")
    report.target(f"Idle, {size.nodes:,} nodes, without heartbeats", idle, "below", 1, "%")
    report.target(f"Idle, {size.nodes:,} nodes, with heartbeats", beating, "below", 1, "%")
    report.target(f"Created to Bound, {size.nodes:,} nodes, p99", result.p99_ms, "at most", 100, " ms")
    return result


def small(lab: Installation, options: Namespace, report: Report) -> Settled:
    return settled(lab, Size(options.nodes, options.claims), options.samples, options.idle_seconds, report)


def large(lab: Installation, options: Namespace, report: Report) -> None:
    smaller, growth, half = small(lab, options, report), options.growth, options.claims // 2
    size = Size(options.nodes * growth, options.claims * growth, over_budget=half, too_large=half)
    larger = settled(lab, size, options.samples, options.idle_seconds, report)
    report.target("Its median, against the smaller cluster's", larger.median_ms / smaller.median_ms, "at most", 2, "x")
    report.target("Its peak memory", larger.peak_mib, "at most", 300, " MiB")
    slowdown = larger.seconds_to_ready / smaller.seconds_to_ready
    report.target("Its start to ready, against the smaller cluster's", slowdown, "at most", growth, "x")


def _spread(waits: Sequence[float]) -> str:
    return (
        f"median {median(waits):.1f} ms, p99 {percentile(waits, 99):.0f} ms, worst {max(waits):.0f} ms of {len(waits)}"
    )


_FAIRNESS = (fairness.claims, fairness.queue, fairness.budgets, fairness.stuck)
# Those that leave the API server with a large heap come last.
ROWS = {row.__name__: row for row in (throughput, gated, *_FAIRNESS, small, pods, large, backup)}
