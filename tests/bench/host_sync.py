"""CPU time to read a large host and work out its status. Run: PYTHONPATH=tests python tests/bench/host_sync.py"""

import statistics
import tempfile
import time

from gpuhold_host.inventory import gather
from gpuhold_host.kubelet import Pod
from gpuhold_host.status import host_status
from lab.hosts import A10_VGPU, Host
from lab.sysfs import ETHERNET

CARDS, VFS, FUNCTIONS, PODS, ROUNDS = 8, 32, 1000, 250, 30


def main():
    with tempfile.TemporaryDirectory() as folder, Host("large", folder) as host:
        sysfs = host.sysfs
        host.add_cards(CARDS, "10de:2236", driver="nvidia")
        vfs = [vf for n, card in enumerate(host.cards) for vf in sysfs.add_vfs(card, VFS, first_group=100 + n * VFS)]
        groups = range(2000, 2000 + len(vfs))
        for vf, group in zip(vfs, groups, strict=True):
            sysfs.add_mdev(vf, "NVIDIA A10-1Q", group=group)
        for n in range(FUNCTIONS - CARDS - len(vfs)):
            sysfs.add(f"0001:{n // 8:02x}:00.{n % 8}", "15b3:101d", ETHERNET, driver="mlx5_core", group=1000 + n)
        host.kubelet.offer(A10_VGPU, groups)
        live = {Pod("tenant", f"vm-{n}") for n in range(PODS)}
        for pod, group in zip(live, groups, strict=False):
            host.kubelet.assign(*pod, A10_VGPU, [group])

        costs = []
        for _ in range(ROUNDS):
            start = time.process_time()
            status = host_status(gather(str(sysfs.sys), str(sysfs.proc), str(host.kubelet.socket)).facts, live, None)
            costs.append((time.process_time() - start) * 1000)
        assert sum("usedBy" in each for each in status["devices"]) == PODS
        first, *later = costs
        print(f"CPU in ms: first {first:.0f}, then median {statistics.median(later):.0f}, most {max(later):.0f}")


if __name__ == "__main__":
    main()
