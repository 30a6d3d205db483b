"""Measures the binder on a real API server. Exits with 1 if a target is missed."""

import os
import sys
import tempfile
import time
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.installation import Installation
from bench.models import GPUS_PER_NODE
from bench.report import Report
from bench.rows import GROUPS, ROWS
from lab.control_plane import ControlPlane
from lab.errors import LabError


def parse_options() -> Namespace:
    parser = ArgumentParser(prog="bench", description=__doc__, formatter_class=ArgumentDefaultsHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="the work to measure")
    numbers = {
        "--nodes": (500, f"nodes of {GPUS_PER_NODE} GPUs"),
        "--claims": (2000, "claims held, and claims or pods in a burst"),
        "--growth": (10, "how many times larger the large cluster is"),
        "--pods": (20_000, "pods without GPUs that the binder's memory is measured beside"),
        "--samples": (500, "orders that are timed one by one; of pods, half as many"),
        "--rounds": (5, "how often each rate is measured"),
        "--idle-seconds": (30, "how long a settled cluster is watched"),
    }
    for flag, (default, text) in numbers.items():
        parser.add_argument(flag, type=int, default=default, metavar="N", help=text)
    options = parser.parse_args()
    if min(value for value in vars(options).values() if isinstance(value, int)) < 1 or options.claims < 2:
        parser.error("every number must be at least 1, and --claims at least 2")
    needed = options.claims + max(options.claims, options.samples + options.claims // 10)
    if needed > options.nodes * GPUS_PER_NODE or options.claims < options.nodes:
        parser.error(f"each node must hold a claim, and the nodes together need {needed} GPUs; change --nodes")
    return options


@contextmanager
def _new_installation() -> Iterator[Installation]:
    with tempfile.TemporaryDirectory(prefix="gpuhold-") as folder, ControlPlane(Path(folder), audit=False) as plane:
        yield Installation(plane)


def main() -> int:
    options, report, started = parse_options(), Report(), time.monotonic()
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}. Other work on this machine spoils the figures.")
    try:
        for group in GROUPS:
            if rows := [row for name, row in group.items() if name in options.rows]:
                with _new_installation() as lab:
                    for row in rows:
                        row(lab, options, report)
    except LabError as error:
        sys.exit(str(error))
    report.conclude()
    print(f"\nTook {time.monotonic() - started:.0f} s.")
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(main())
