"""What a process has used, from Linux's own accounts."""

import math
import re
import time
from collections.abc import Sequence
from pathlib import Path

from lab.process import Process


def cpu_seconds(process: Process) -> float:
    """Of all its threads, in nanoseconds rather than clock ticks."""
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def peak_mib(process: Process) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1024


def wait_quiet(process: Process) -> None:
    """Until it has used less than 2% of a core for a second."""

    def quiet() -> bool:
        before = cpu_seconds(process)
        time.sleep(1)
        return cpu_seconds(process) - before < 0.02

    process.wait_until(quiet, "it settled", timeout=600)


def percentile(samples: Sequence[float], rank: int) -> float:
    return sorted(samples)[math.ceil(len(samples) * rank / 100) - 1]
