"""Many measurements, put into one line of the report."""

from collections.abc import Sequence
from statistics import median

from bench.meters import percentile
from bench.report import Report
from bench.throughput import Round


def typical_round(report: Report, name: str, rounds: Sequence[Round]) -> Round:
    typical = Round(*map(median, zip(*rounds, strict=True)))
    rates = ", ".join(f"{each.per_second:.0f}" for each in rounds)
    own = f", itself {typical.own_ms:.2f} ms; peak {typical.peak_mib:.0f} MiB" if typical.peak_mib else ""
    costs = f"API server {typical.apiserver_ms:.2f} ms, etcd {typical.etcd_ms:.2f} ms"
    report.figure(name, f"{typical.per_second:.0f} a second ({rates}); CPU for each: {costs}{own}")
    return typical


def rate_against(report: Report, name: str, ours: Sequence[Round], theirs: Sequence[Round]) -> float:
    """The median ratio. It is taken round by round, because a machine's speed drifts."""
    ratios = [one.per_second / other.per_second for one, other in zip(ours, theirs, strict=True)]
    report.figure(f"against {name}", f"{median(ratios):.2f}x ({', '.join(f'{each:.2f}' for each in ratios)})")
    return median(ratios)


def spread(waits: Sequence[float]) -> str:
    return (
        f"median {median(waits):.1f} ms, p99 {percentile(waits, 99):.0f} ms, worst {max(waits):.0f} ms of {len(waits)}"
    )
