"""Namespaces in which kubelet can change nothing on the machine, and with which all that was started ends."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from lab.control_plane import KUBERNETES_SERVICE_ADDRESS

MARK = "GPUHOLD_NODE_SANDBOX"
BRIDGE, NODE_ADDRESS, NETWORK = "pods", "192.0.2.10", "192.0.2.0/24"
PRIVATE_FOLDERS = ("/run", "/var/lib", "/var/log", "/var/tmp")
# kubelet writes these unless it finds them so.
KERNEL_SETTINGS = {"kernel/panic": "10", "kernel/panic_on_oops": "1", "vm/overcommit_memory": "1"}


def execute(command: Sequence[str]) -> NoReturn:
    namespaces = ["--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--mount-proc", "--kill-child"]
    os.execvp("unshare", ["unshare", *namespaces, sys.executable, "-m", __name__, *command])


def inside() -> bool:
    return MARK in os.environ and all(os.statvfs(path).f_flag & os.ST_RDONLY for path in ("/proc/sys", "/sys"))


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def _shield_the_machine() -> None:
    _run("mount", "--bind", "/proc/sys", "/proc/sys")
    mounts = [line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines()]
    for path in ["/proc/sys", *(path for path in mounts if Path(path).is_relative_to("/sys"))]:
        _run("mount", "-o", "remount,bind,ro", path)
    # crun refuses a machine that has both versions of cgroups.
    if "/sys/fs/cgroup/unified" in mounts:
        _run("umount", "/sys/fs/cgroup/unified")
    for folder in PRIVATE_FOLDERS:
        _run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder)
    for name, value in KERNEL_SETTINGS.items():
        stand_in = Path("/run", name.replace("/", "."))
        stand_in.write_text(f"{value}\n")
        _run("mount", "--bind", stand_in, f"/proc/sys/{name}")
    # unshare has made every mount private, so this shares them with the containers only.
    _run("mount", "--make-rshared", "/")


def _lay_the_network() -> None:
    _run("ip", "link", "set", "lo", "up")
    # A bridge without an address of its own takes one from its ports, and changes it as pods come and go.
    _run("ip", "link", "add", BRIDGE, "address", "02:00:00:00:00:01", "type", "bridge")
    _run("ip", "address", "add", f"{NODE_ADDRESS}/24", "dev", BRIDGE)
    # There is no kube-proxy, so the API server listens on its Service's address.
    _run("ip", "address", "add", f"{KUBERNETES_SERVICE_ADDRESS}/32", "dev", BRIDGE)
    _run("ip", "link", "set", BRIDGE, "up")


def _supervise(command: Sequence[str]) -> int:
    """As process 1, reap the orphans that containerd's shims become."""
    child = os.posix_spawnp(command[0], command, os.environ | {MARK: "1"})
    while (ended := os.wait())[0] != child:
        pass
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    if os.getpid() != 1:
        sys.exit("This is the sandbox's first process. Run make test-node.")
    _shield_the_machine()
    _lay_the_network()
    sys.exit(_supervise(sys.argv[1:]))
