"""The CPU time of the playbooks at scale. Run: PYTHONPATH=tests python -m bench.playbooks"""

import os
import resource
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

from bench.installation import Installation, Size
from bench.meters import cpu_seconds
from bench.models import node_name
from bench.report import Report
from lab.ansible import Ansible
from lab.control_plane import ControlPlane
from lab.hosts import l40s_host

FEW_HOSTS, MANY_HOSTS, MOST_GROWTH = 30, 300, 12
NODES, CLAIMS = 2500, 20_000
PART_OF = "app.kubernetes.io/part-of"
# The purge is last, since it leaves nothing to measure.
ROWS = ("daemonset", "none", "purge")


def cpu_of(ansible: Ansible, playbook: str, **variables: object) -> float:
    """Of ansible-playbook with its workers and modules."""

    def used() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return children.ru_utime + children.ru_stime

    before = used()
    ansible.playbook(f"gpuhold.k8s.{playbook}", variables=variables)
    return used() - before


def onboard(lab: Installation, ansible: Ansible, report: Report, mode: str) -> None:
    """Every host reads the same simulated sysfs and kubelet, and has a Node of its own."""
    report.heading(f"onboard, with agent_mode: {mode}")
    seconds = {}
    with l40s_host(mode, lab.plane.folder) as host:
        # The first run only fills the caches of bytecode, which would flatter the growth.
        for count in 1, FEW_HOSTS, MANY_HOSTS:
            lab.fill(Size(count))
            ansible.hosts = {node_name(number): host.variables for number in range(count)}
            seconds[count] = cpu_of(ansible, "onboard", agent_mode=mode, agent_image="agent", agent_wait=False)
            report.figure(f"hosts: {count}", f"{seconds[count]:.1f} s of CPU")
    growth = seconds[MANY_HOSTS] / seconds[FEW_HOSTS]
    report.target(f"onboard of {MANY_HOSTS} hosts against {FEW_HOSTS}, {mode}", growth, "at most", MOST_GROWTH, "x")


def purge(lab: Installation, ansible: Ansible, report: Report) -> None:
    report.heading(f"One purge of {CLAIMS:,} bound claims on {NODES:,} nodes")
    lab.fill(Size(NODES, CLAIMS))
    # No controller here would empty the namespaces.
    for namespace in lab.api.list("Namespace"):
        lab.api.patch("Namespace", namespace["metadata"]["name"], {"metadata": {"labels": {PART_OF: None}}})
    ansible.hosts = {}
    before = cpu_seconds(lab.plane.apiserver)
    own = cpu_of(ansible, "uninstall", gpu_purge=True)
    report.figure("CPU", f"Ansible {own:.0f} s, API server {cpu_seconds(lab.plane.apiserver) - before:.0f} s")
    report.target("CRDs left by one purge", len(lab.api.list("CustomResourceDefinition")), "at most", 0, "")


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="an agent_mode to onboard, or purge")
    rows, report = parser.parse_args().rows, Report()
    with tempfile.TemporaryDirectory(prefix="gpuhold-") as folder, ControlPlane(Path(folder), audit=False) as plane:
        lab, ansible = Installation(plane), Ansible(plane.folder / "measured", plane.kubeconfig, timeout=3600)
        for row in filter(rows.__contains__, ROWS):
            if row == "purge":
                purge(lab, ansible, report)
            else:
                onboard(lab, ansible, report, row)
    report.conclude()
    print(f"\n{os.cpu_count()} cores, load {os.getloadavg()[2]:.1f}.")
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(main())
