"""The real agent's CPU time and memory on a large host. Run: PYTHONPATH=tests python tests/bench/host_sync.py"""

import statistics
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import psutil
import yaml

from lab import objects
from lab.agent import Agent
from lab.ansible import CHECKOUT
from lab.control_plane import ControlPlane
from lab.hosts import A10_VGPU, Host
from lab.sysfs import ETHERNET

CARDS, VFS, FUNCTIONS, PODS = 8, 32, 1000, 250
SYNCS, STRETCHES = 1000, 10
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


def sample(agent, host, sync):
    """Syncs begun, CPU seconds and resident MiB, once that sync has begun."""
    agent.wait_until(lambda: host.kubelet.calls["List"] >= sync, f"sync {sync}", timeout=3600)
    process = psutil.Process(agent.pid)
    taken = host.kubelet.calls["List"], sum(process.cpu_times()[:2]), process.memory_info().rss / 2**20
    print("sync {}: {:.1f} s of CPU so far, {:.1f} MiB resident".format(*taken), flush=True)
    return taken


def main(syncs):
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as plane, Host("large", folder) as host:
        plane.api.create(yaml.safe_load((CHECKOUT / "roles/binder/files/crds/gpunodes.yaml").read_text()))
        fit(host, plane.api)
        agent = Agent(plane, host, "--interval=30s", kubeconfig=plane.kubeconfig)
        agent.command[:1] = [sys.executable, "-c", HURRIED]
        with agent:
            agent.wait_ready()
            devices = plane.api.get("GPUNode", host.name)["status"]["devices"]
            assert sum("usedBy" in each for each in devices) == PODS
            first = host.kubelet.calls["List"] + 1
            samples = [sample(agent, host, first + syncs * each // STRETCHES) for each in range(STRETCHES + 1)]
            costs = [1000 * (end[1] - start[1]) / (end[0] - start[0]) for start, end in pairwise(samples)]
            print(f"{syncs} syncs in {STRETCHES} stretches, of which {len(agent.errors())} failed")
            print(f"CPU per sync in ms: median stretch {statistics.median(costs):.0f}, worst {max(costs):.0f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else SYNCS)
