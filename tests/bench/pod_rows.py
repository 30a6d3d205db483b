"""How fast pods start, and what those without GPUs pay for gpuhold."""

import asyncio
import math
import time
from argparse import Namespace
from statistics import median

from bench import latency, models, scenery, server_counts
from bench.bare_webhook import RESERVATION
from bench.contents import Size
from bench.figures import rate_against, spread, typical_round
from bench.installation import Installation
from bench.meters import peak_mib, percentile, wait_quiet
from bench.models import CLASS, TENANTS, gpu_pod, tenant
from bench.peer import peer_beside
from bench.report import Report
from bench.scheduler import scheduler_running
from bench.throughput import Round, pod_round
from bench.wire import creation
from lab import objects
from lab.waiting import wait_for

_DRA = "DRA with claim templates"


def _heading(report: Report, options: Namespace, pods: str) -> None:
    work = f"{options.claims:,} {pods} on {options.nodes:,} nodes"
    report.heading(f"{work}, first created to last scheduled: the median of {options.rounds} rounds")


def reserved(lab: Installation, options: Namespace, report: Report) -> None:
    count = options.claims
    _heading(report, options, "pods on reservations")

    def our_round() -> Round:
        lab.fill(Size(options.nodes))
        with lab.running() as binder:
            for number, namespace in enumerate(TENANTS[:count]):
                units = len(range(number, count, len(TENANTS)))
                lab.api.create(objects.gpu_reservation(RESERVATION, CLASS, 1, units, namespace=namespace))
                lab.api.wait_for_phase("GPUReservation", RESERVATION, "Active", namespace)
            wait_quiet(binder)
            result = pod_round(lab.plane, [gpu_pod(number) for number in range(count)], binder)
            wait_for(lambda: used_units() == count, "every pod to count against its reservation")
        return result

    def used_units() -> int:
        return sum(each["status"]["usedUnits"] for each in lab.api.list("GPUReservation"))

    with peer_beside(lab.plane, options.nodes) as peer:
        results = [(our_round(), peer.bare_webhook(count), peer.dra_templates(count)) for _ in range(options.rounds)]
    ours, bare, dra = zip(*results, strict=True)
    for name, rounds in (("gpu-binder", ours), ("bare webhook", bare), (_DRA, dra)):
        typical_round(report, name, rounds)
    share = 100 * rate_against(report, "the bare webhook", ours, bare)
    report.target("Pods on reservations, against the bare webhook", share, "at least", 75, "%")
    report.target("Pods on reservations, against DRA", rate_against(report, "DRA", ours, dra), "at least", 1.5, "x")


def on_demand(lab: Installation, options: Namespace, report: Report) -> None:
    count, tails = options.claims, []
    _heading(report, options, "on-demand pods")

    def our_round() -> Round:
        lab.fill(Size(options.nodes))
        with lab.running() as binder:
            result = pod_round(lab.plane, [gpu_pod(number) for number in range(count)], binder)
            all_scheduled = time.perf_counter()
            _wait_until_billed(lab, count)
            tails.append(time.perf_counter() - all_scheduled)
        return result

    with peer_beside(lab.plane, options.nodes) as peer:
        ours, dra = zip(*[(our_round(), peer.dra_templates(count)) for _ in range(options.rounds)], strict=True)
    typical_round(report, "gpu-binder", ours)
    report.figure("then until all are billed", f"{median(tails):.0f} s")
    typical_round(report, _DRA, dra)
    report.target("On-demand pods, against DRA", rate_against(report, "DRA", ours, dra), "at least", 1, "x")

    report.heading(f"One on-demand pod, created to scheduled, on {options.nodes:,} nodes with {count:,} claims")
    samples = math.ceil(options.samples / 2)
    lab.fill(Size(options.nodes, count))
    with lab.running(), scheduler_running(lab.plane):
        waits = asyncio.run(latency.pods_to_scheduled(lab, samples))
        _wait_until_billed(lab, samples)
    report.figure("alone", spread(waits))
    report.target("One on-demand pod, created to scheduled, p99", percentile(waits, 99), "at most", 300, " ms")


def _wait_until_billed(lab: Installation, pods: int) -> None:
    def attached() -> int:
        return sum(each.get("status", {}).get("phase") == "Attached" for each in lab.api.list("GPUClaim"))

    wait_quiet(lab.binder)
    wait_for(lambda: attached() == pods, "every pod's claim to be attached")


def plain(lab: Installation, options: Namespace, report: Report) -> None:
    _heading(report, options, "pods without GPUs")
    web_pods, calls = [models.web_pod(f"web-{n}", namespace=tenant(n)) for n in range(options.claims)], []

    def our_round() -> Round:
        lab.fill(Size(options.nodes))
        with lab.running() as binder:
            before = server_counts.webhook_calls(lab.plane)
            result = pod_round(lab.plane, web_pods, binder)
            after = server_counts.webhook_calls(lab.plane)
            lab.api.request(*creation(lab.plane, gpu_pod(0)), dryRun="All")
            assert server_counts.webhook_calls(lab.plane) > after, "the API server does not count calls to webhooks"
        calls.append(after - before)
        return result

    with peer_beside(lab.plane, options.nodes) as peer:
        ours, without = zip(*[(our_round(), peer.plain(web_pods)) for _ in range(options.rounds)], strict=True)
    typical_round(report, "with gpuhold", ours)
    typical_round(report, "without", without)
    share = 100 * rate_against(report, "that", ours, without)
    report.target("Pods without GPUs, against no gpuhold", share, "at least", 85, "%")
    report.target("Their calls to our webhooks", sum(calls), "at most", 0, "")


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
        report.figure(name, f"{spread(from_gated)}; with the pod's creation, p99 {percentile(from_sent, 99):.0f} ms")
        report.target(f"Gated pod to released, {name}, p99", percentile(from_gated, 99), "at most", 200, " ms")


def pods(lab: Installation, options: Namespace, report: Report) -> None:
    report.heading(f"{options.pods:,} pods without GPUs: peak memory")
    lab.fill(Size(options.nodes, options.claims))
    with lab.running() as binder:
        without = peak_mib(binder)
        scenery.store(lab.plane, "Pod", lab.originals.web_pods(options.pods))
        wait_quiet(binder)
        watched = peak_mib(binder)
    with lab.running() as binder:
        listed = peak_mib(binder)
    report.figure("gpu-binder", f"{without:.1f} MiB without them, {watched:.1f} as they came, {listed:.1f} restarted")
    report.target("Memory for pods without GPUs", max(watched, listed) - without, "below", 20, " MiB")
