"""How fast claims and reservations are granted."""

import asyncio
from argparse import Namespace
from statistics import median

from bench import latency
from bench.contents import Size
from bench.figures import rate_against, typical_round
from bench.installation import Installation
from bench.peer import peer_beside
from bench.report import Report
from bench.throughput import bare_round, binder_round, one_core_apart

_BLOCKS = 256


def throughput(lab: Installation, options: Namespace, report: Report) -> None:
    nodes, claims, rounds = options.nodes, options.claims, range(options.rounds)
    work = lab, nodes, claims
    report.heading(f"{claims:,} one-GPU requests on {nodes:,} nodes: the median of {options.rounds} rounds")
    with peer_beside(lab.plane, nodes) as peer:
        results = [(bare_round(*work), binder_round(*work), peer.dra_claims(claims)) for _ in rounds]
    bare, ours, dra = zip(*results, strict=True)
    typical_round(report, "bare loop", bare)
    our_mib = typical_round(report, "gpu-binder", ours).peak_mib
    their_mib = typical_round(report, "kube-scheduler with DRA", dra).peak_mib
    # On shared cores this depends on the machine more than on the code, so it has no target.
    rate_against(report, "the bare loop", ours, bare)
    against_dra = rate_against(report, "DRA", ours, dra)
    report.target("Claims, against DRA (which also binds a pod)", against_dra, "at least", 3.5, "x")
    report.target("Peak memory, against kube-scheduler's", our_mib, "below", their_mib, " MiB")

    report.heading("The same, with the control plane and its client on separate cores")
    with one_core_apart(lab.plane):
        bare, ours = zip(*[(bare_round(*work), binder_round(*work)) for _ in rounds], strict=True)
    typical_round(report, "bare loop", bare)
    typical_round(report, "gpu-binder", ours)
    share = 100 * rate_against(report, "the bare loop", ours, bare)
    report.target("Claims, against the bare loop, on separate cores", share, "at least", 80, "%")


def blocks(lab: Installation, options: Namespace, report: Report) -> None:
    count = min(_BLOCKS, options.claims)
    report.heading(f"{count} GPUs on {options.nodes:,} nodes: the median of {options.rounds} rounds")
    waits: dict[str, list[float]] = {"as claims": [], "as one reservation": []}
    for _ in range(options.rounds):
        for times, measure in zip(waits.values(), (latency.all_claims_bound, latency.reservation_usable), strict=True):
            lab.fill(Size(options.nodes))
            with lab.running():
                times.append(asyncio.run(measure(lab, count)))
    for name, times in waits.items():
        report.figure(name, f"{median(times):.0f} ms ({', '.join(f'{each:.0f}' for each in times)})")
    ratio = median(reservation / claims for claims, reservation in zip(*waits.values(), strict=True))
    report.target(f"A reservation of {count} blocks, against as many claims", ratio, "at most", 3, "x")
