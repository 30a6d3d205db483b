"""The real agent's CPU time and memory on a large host, beside the first release's.

Run: PYTHONPATH=tests python tests/bench/host_sync.py [SYNCS]
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

import psutil
import yaml

from lab import objects
from lab.agent import Agent
from lab.ansible import CHECKOUT
from lab.control_plane import ControlPlane
from lab.hosts import A10_VGPU, Host
from lab.sysfs import ETHERNET
from lab.versions import CURRENT, RELEASES, install_release

CARDS, VFS, FUNCTIONS, PODS = 8, 32, 1000, 250
SYNCS, ROUNDS, MOST = 25, 5, 1.5
# The agent as it is, but for its pause between syncs.
HURRIED = "import time; time.sleep = lambda _: None; from gpuhold.agent.main import main; main()"


def fit(host, api):
    sysfs = host.sysfs
    host.add_cards(CARDS, "10de:2236", driver="nvidia")
    vfs = [vf for n, card in enumerate(host.cards) for vf in sysfs.add_vfs(card, VFS, first_group=100 + n * VFS)]
    groups = range(2000, 2000 + len(vfs))
    for vf, group in zip(vfs, groups, strict=True):
        sysfs.add_mdev(vf, "NVIDIA A10-1Q", group=group)
    for n in range(FUNCTIONS - CARDS - len(vfs)):
        sysfs.add(f"0001:{n // 8:02x}:00.{n % 8}", "15b3:101d", ETHERNET, driver="mlx5_core", group=1000 + n)
    host.kubelet.offer(A10_VGPU, groups)
    api.create(objects.node(host.name))
    for group in groups[:PODS]:
        api.create(objects.pod(f"vm-{group}", {A10_VGPU: 1}, nodeName=host.name))
        host.kubelet.assign("default", f"vm-{group}", A10_VGPU, [group])


def measure(plane, host, version, syncs):
    """The milliseconds of CPU for each sync after the first, and the resident MiB at the end."""
    agent = Agent(plane, host, "--interval=30s", kubeconfig=plane.kubeconfig)
    agent.command[:1] = [str(version.scripts / "python"), "-c", HURRIED]

    def progress(more):
        wanted = host.kubelet.calls["List"] + more
        agent.wait_until(lambda: host.kubelet.calls["List"] >= wanted, f"{more} more syncs", timeout=3600)
        return host.kubelet.calls["List"], sum(psutil.Process(agent.pid).cpu_times()[:2])

    with agent:
        agent.wait_ready()
        devices = plane.api.get("GPUNode", host.name)["status"]["devices"]
        assert sum("usedBy" in each for each in devices) == PODS
        start, end = progress(1), progress(syncs)
        assert not agent.errors()
        return 1000 * (end[1] - start[1]) / (end[0] - start[0]), psutil.Process(agent.pid).memory_info().rss / 2**20


def main(syncs):
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as plane, Host("large", folder) as host:
        plane.api.create(yaml.safe_load((CHECKOUT / "roles/binder/files/crds/gpunodes.yaml").read_text()))
        fit(host, plane.api)
        versions = {"release 0.1.0": install_release(RELEASES[0], Path(folder, "release")), "this checkout": CURRENT}
        # In turns, because a machine's speed drifts.
        rounds = [[measure(plane, host, each, syncs) for each in versions.values()] for _ in range(ROUNDS)]
    for name, results in zip(versions, zip(*rounds, strict=True), strict=True):
        costs, sizes = zip(*results, strict=True)
        print(f"{name}: {median(costs):.0f} ms of CPU a sync ({min(costs):.0f}-{max(costs):.0f}), {max(sizes):.0f} MiB")
    ratio = median(current[0] / released[0] for released, current in rounds)
    print(f"{ratio:.2f} times the release's CPU, round by round; the target is at most {MOST}")
    return ratio > MOST


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else SYNCS))
