"""The memory that `kubectl gpu export` and `import` take for the large cluster."""

import json
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from uuid import uuid4

from bench import scenery
from bench.installation import Installation, Size
from bench.meters import peak_mib, wait_quiet
from bench.models import CLASS, tenant
from bench.report import Report
from lab import objects
from lab.ansible import SCRIPTS
from lab.api import Object
from lab.control_plane import ControlPlane
from lab.errors import LabError
from lab.process import isolated_environment

RECORDS_PER_CLAIM = 5
MOST_MIB = 200
_KINDS = ("GPUClaim", "GPUUsageRecord")
# A child's peak starts from the size of its parent, so a small one stands in between.
_METER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_maxrss / 1024, used.ru_utime + used.ru_stime, file=sys.stderr)
sys.exit(status)
"""


def backup(lab: Installation, options: Namespace, report: Report) -> None:
    nodes, claims = options.nodes * options.growth, options.claims * options.growth
    records, file = claims * RECORDS_PER_CLAIM, lab.plane.folder / "export.jsonl"
    report.heading(f"Export and import of {claims:,} claims on {nodes:,} nodes, and {records:,} usage records")
    lab.fill(Size(nodes, claims))
    scenery.wipe(lab.plane, "GPUUsageRecord")
    scenery.store(lab.plane, "GPUUsageRecord", _records(records))

    counts = _measure(lab, report, "export", "export", str(file))
    _expect("exported", [counts[kind] for kind in _KINDS], [claims, records])
    report.figure("the file", f"{file.stat().st_size / 2**20:.0f} MiB")
    counts = _measure(lab, report, "import, where all exists", "import", str(file))
    _expect("skipped", [counts[kind]["skipped"] for kind in _KINDS], [claims, records])

    before = _holds(lab)
    # Wiping this many objects would keep the API server from answering for minutes.
    with ControlPlane(lab.plane.folder / "restored", audit=False) as plane:
        new = Installation(plane)
        new.fill(Size(nodes))
        with new.running() as binder:
            counts = _measure(new, report, "import", "import", str(file))
            _expect("kept", [counts[kind]["kept"] for kind in _KINDS], [claims, records])
            wait_quiet(binder)
            report.figure("gpu-binder meanwhile", f"peak {peak_mib(binder):.0f} MiB")
        _expect("holds that are as before", len(before & _holds(new)), claims)


def _records(count: int) -> Iterator[Object]:
    ended = objects.ready_condition()["lastTransitionTime"]
    for number in range(count):
        uid = str(uuid4())
        spec = {"namespace": tenant(number), "claim": f"job-{number}-gpu-0-0123456789", "claimUID": uid}
        spec |= {"className": CLASS, "count": 1, "from": ended, "until": ended, "type": "OnDemand"}
        spec |= {"price": "1.25", "currency": "EUR", "budgets": ["open"]}
        metadata = {"name": f"{uid}-1", "uid": uid, "creationTimestamp": ended, "generation": 1}
        yield {"apiVersion": objects.API_VERSION, "kind": "GPUUsageRecord", "metadata": metadata, "spec": spec}


def _measure(lab: Installation, report: Report, name: str, *arguments: str) -> Object:
    """Returns the command's counts by kind."""
    command = [SCRIPTS / "kubectl-gpu", *arguments, "-o", "json", f"--kubeconfig={lab.plane.kubeconfig}"]
    environment, started = isolated_environment(lab.plane.folder), time.monotonic()
    done = subprocess.run([sys.executable, "-c", _METER, *command], env=environment, capture_output=True, check=False)
    if done.returncode:
        raise LabError(f"kubectl gpu {arguments[0]} failed: {(done.stderr + done.stdout[:2000]).decode()}")
    mib, cpu = map(float, done.stderr.split()[-2:])
    report.figure(name, f"peak {mib:.0f} MiB, {cpu:.0f} s of CPU, {time.monotonic() - started:.0f} s in all")
    report.target(f"Peak memory of {name}", mib, "below", MOST_MIB, " MiB")
    return json.loads(done.stdout)["objects"]


def _holds(lab: Installation) -> set[tuple[str, str, str]]:
    """Those that the binder counts as their claims' own."""
    holds, token, path = set(), "", lab.api.path("GPUClaim", namespace="")
    while True:
        page = lab.api.request("GET", path, **{"limit": "1000", "continue": token})
        for claim in page["items"]:
            metadata, status = claim["metadata"], claim["status"]
            if status["phase"] == "Bound" and status["writtenFor"].endswith(metadata["uid"]):
                holds.add((metadata["name"], status["nodeName"], status["heldSince"]))
        if not (token := page["metadata"].get("continue")):
            return holds


def _expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise LabError(f"Counted {found} {what}, not {wanted}.")
