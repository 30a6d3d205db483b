"""Peak memory of `kubectl gpu usage` over 100,000 records. Run: PYTHONPATH=tests python tests/bench/usage_paging.py"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import yaml

from lab import etcd
from lab.ansible import CHECKOUT, SCRIPTS
from lab.control_plane import ControlPlane
from lab.objects import API_VERSION
from lab.process import isolated_environment

RECORDS, NAMESPACES, MOST_MIB = 100_000, 200, 200
# Few at a time, because a child process starts with the peak memory of this one.
BATCH = 100
# Each record has 2 units for the last 90 minutes of January.
HOURS = RECORDS * 3
RUNS = {"-o json": NAMESPACES, "--by claim,class -o json": RECORDS}


def entry(number):
    uid = f"{number:08x}-0000-4000-8000-000000000000"
    spec = {"namespace": f"tenant-{number % NAMESPACES}", "claim": f"job-{number}-gpu-0-0123456789", "claimUID": uid}
    spec |= {"className": "l40s", "count": 2, "from": "2020-01-31T22:30:00Z", "until": "2020-02-01T04:00:00Z"}
    metadata = {"name": f"{uid}-1", "uid": uid, "creationTimestamp": spec["until"], "generation": 1}
    record = {"apiVersion": API_VERSION, "kind": "GPUUsageRecord", "metadata": metadata, "spec": spec}
    return f"/registry/gpu.cozystack.io/gpuusagerecords/{metadata['name']}", record


def fill(plane):
    """Straight into etcd, which takes seconds where the API server takes minutes."""
    for start in range(0, RECORDS, BATCH):
        etcd.put(plane, dict(map(entry, range(start, start + BATCH))))
    for kind, file in (("GPUClaim", "gpuclaims.yaml"), ("GPUUsageRecord", "gpuusagerecords.yaml")):
        plane.api.create(yaml.safe_load((CHECKOUT / "roles/binder/files/crds" / file).read_text()))
        plane.api.path(kind)


def measure(plane, flags, output):
    command = [SCRIPTS / "kubectl-gpu", "usage", "--month=2020-01", f"--kubeconfig={plane.kubeconfig}", *flags.split()]
    started = time.monotonic()
    with output.open("w") as file:
        child = subprocess.Popen(command, stdout=file, env=isolated_environment(plane.folder))
        _, status, resources = os.wait4(child.pid, 0)
    assert status == 0
    mib, cpu = resources.ru_maxrss / 1024, resources.ru_utime + resources.ru_stime
    print(f"{flags:<26} peak {mib:.0f} MiB, {cpu:.1f} s of CPU, {time.monotonic() - started:.1f} s in all", flush=True)
    return mib


def main():
    with tempfile.TemporaryDirectory(prefix="gpuhold-") as folder, ControlPlane(Path(folder), audit=False) as plane:
        fill(plane)
        outputs = {flags: plane.folder / f"output-{number}" for number, flags in enumerate(RUNS)}
        # Outputs are read only afterwards: a child's peak starts from the size of its parent.
        peak = max(measure(plane, flags, output) for flags, output in outputs.items())
        for flags, output in outputs.items():
            assert output.read_text().count("l40s") == RUNS[flags]
        assert json.loads(outputs["-o json"].read_text())["gpuHours"] == HOURS
        assert peak < MOST_MIB


if __name__ == "__main__":
    main()
