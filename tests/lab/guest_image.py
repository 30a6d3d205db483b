"""A Debian server's disk, kernel and initramfs for qemu: built once, then cached."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lab.binaries import cache_home
from lab.errors import LabError

SUITE = "bookworm"
# Neither driverctl's nor the agent's needs are met by accident: this is a plain server with sshd and sudo.
PACKAGES = "systemd-sysv,dbus,udev,kmod,linux-image-amd64,openssh-server,sudo,python3,python3-venv,driverctl"
USER = "operator1"
# The kernel's own settings are read from qemu, so that no key is ever kept in the cached disk.
KEY_ITEM = "opt/gpuhold/authorized_keys"
SETUP = f"""
useradd --create-home --shell /bin/bash --password '*' {USER}
echo '{USER} ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/{USER}
echo guest-1 > /etc/hostname
echo '127.0.0.1 localhost guest-1' > /etc/hosts
echo '/dev/vda / ext4 defaults 0 0' > /etc/fstab
printf '[Match]\\nName=en*\\n[Network]\\nAddress=10.0.2.15/24\\n' > /etc/systemd/network/lab.network
echo 'ExecStartPre=/usr/bin/install -m 644 /sys/firmware/qemu_fw_cfg/by_name/{KEY_ITEM}/raw /run/lab_keys' > /tmp/line
mkdir /etc/systemd/system/ssh.service.d
{{ echo '[Service]'; cat /tmp/line; }} > /etc/systemd/system/ssh.service.d/lab.conf
echo qemu_fw_cfg > /etc/modules-load.d/lab.conf
echo 'AuthorizedKeysFile /run/lab_keys' > /etc/ssh/sshd_config.d/lab.conf
systemctl enable systemd-networkd
systemctl mask systemd-networkd-wait-online.service apt-daily.timer apt-daily-upgrade.timer
"""
# The full initramfs takes long to pack, and longer to unpack under emulation.
SMALL_INITRAMFS = """
mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"
echo MODULES=list > "$1/etc/initramfs-tools/conf.d/lab"
printf 'virtio_pci\\nvirtio_blk\\next4\\n' > "$1/usr/share/initramfs-tools/modules.d/lab"
"""
TOOLS = {
    "qemu-system-x86_64": "qemu-system-x86",
    "mmdebstrap": "mmdebstrap",
    "mke2fs": "e2fsprogs",
    "ssh": "openssh-client",
}


def require(*tools: str) -> None:
    if missing := [TOOLS[tool] for tool in tools if not shutil.which(tool)]:
        raise LabError(f"The guest needs more programs. Run: apt-get install {' '.join(missing)}")


def guest_image() -> Path:
    """A folder with `disk`, `vmlinuz` and `initrd.img`."""
    recipe = hashlib.sha256(f"{SUITE}{PACKAGES}{SETUP}{SMALL_INITRAMFS}".encode()).hexdigest()[:12]
    image = cache_home() / "gpuhold" / f"guest-{SUITE}-{recipe}"
    image.parent.mkdir(parents=True, exist_ok=True)
    with (image.parent / "guest-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            _build(image)
    return image


def _build(image: Path) -> None:
    require(*TOOLS)
    if os.geteuid():
        raise LabError("Building the guest's disk needs root. Run `make test-host` as root.")
    print(f"Building a Debian guest (once) into {image}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=image.parent) as scratch:
        root, result = Path(scratch, "root"), Path(scratch, "image")
        result.mkdir()
        _run(
            # In a mount namespace of its own, so that an interrupted build leaves nothing mounted.
            *("unshare", "--mount", "mmdebstrap", "--variant=apt", f"--include={PACKAGES}"),
            f"--setup-hook={SMALL_INITRAMFS}",
            '--customize-hook=chroot "$1" sh -ec "$SETUP"',
            *(SUITE, root),
        )
        for name in ("vmlinuz", "initrd.img"):
            shutil.copy(root / name, result / name)
        _run("mke2fs", "-q", "-t", "ext4", "-d", root, result / "disk", "3G")
        result.rename(image)


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, env=os.environ | {"SETUP": SETUP}, capture_output=True, text=True, check=False)
    if done.returncode:
        raise LabError(f"The guest could not be built:\n{done.stderr[-3000:]}")
