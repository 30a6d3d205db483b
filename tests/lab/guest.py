"""An emulated server with a real kernel, IOMMU, systemd and sshd. It has no route beyond this machine."""

import subprocess
from pathlib import Path
from typing import Self

import yaml

from lab.control_plane import ControlPlane
from lab.errors import LabError
from lab.guest_image import KEY_ITEM, USER, guest_image, require
from lab.ports import free_port
from lab.process import Process

NAME = "guest-1"
CARD, CARD_AUDIO = "0000:01:00.0", "0000:01:00.1"
CROWDED_CARD, NEIGHBOUR = "0000:03:01.0", "0000:03:02.0"
DEVICES = (
    "intel-iommu,intremap=on",
    "VGA,addr=1",  # The boot display, as a server's BMC is.
    "pcie-root-port,id=slot1,chassis=1,addr=2",
    # No driver takes this model. The other one, rv100, crashes the radeon driver.
    "ati-vga,bus=slot1,addr=0.0,multifunction=on,romfile=",
    "ich9-intel-hda,bus=slot1,addr=0.1",
    # Everything behind a conventional PCI bridge is in one IOMMU group.
    "pcie-root-port,id=slot2,chassis=2,addr=3",
    "pcie-pci-bridge,id=shared,bus=slot2",
    "ati-vga,bus=shared,addr=1,romfile=",
    "pci-testdev,bus=shared,addr=2",
    "virtio-blk-pci,drive=disk",
    "virtio-net-pci,netdev=net,romfile=",
    "virtio-rng-pci",
)
HOST_LOOPBACK = "10.0.2.2"
KUBELET_SOCKET = "/var/lib/kubelet/pod-resources/kubelet.sock"
TIMEOUT = 600


class Guest:
    """A context manager. What is written to its disk lasts through reboots, and ends with it."""

    def __init__(self, folder: Path) -> None:
        require("qemu-system-x86_64", "ssh")
        image = guest_image()
        self._folder, self._port, self._key = folder, free_port(), folder / "id"
        folder.mkdir(parents=True)
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self._key], check=True)
        self._ssh_options = [
            *("-F", "/dev/null", "-oIdentitiesOnly=yes", "-oIdentityAgent=none", "-oBatchMode=yes", "-oLogLevel=ERROR"),
            *("-oStrictHostKeyChecking=accept-new", f"-oUserKnownHostsFile={folder / 'known_hosts'}"),
        ]
        self._tunnel: Process | None = None
        self._qemu = Process(
            [
                *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-serial", "stdio"),
                *("-machine", "q35,accel=tcg", "-smp", "1", "-m", "1536"),
                *("-drive", f"if=none,id=disk,format=raw,snapshot=on,file={image / 'disk'}"),
                *("-netdev", f"user,id=net,ipv6=off,hostfwd=tcp:127.0.0.1:{self._port}-:22"),
                *("-fw_cfg", f"name={KEY_ITEM},file={self._key}.pub"),
                *(word for device in DEVICES for word in ("-device", device)),
                *("-kernel", image / "vmlinuz", "-initrd", image / "initrd.img"),
                *("-append", "root=/dev/vda rw console=ttyS0 quiet intel_iommu=on mitigations=off"),
            ],
            folder / "console.log",
        )

    def __enter__(self) -> Self:
        self._qemu.start()
        self._wait_for_boot()
        return self

    def __exit__(self, *_: object) -> None:
        if self._tunnel:
            self._tunnel.kill()
        self._qemu.kill()

    @property
    def variables(self) -> dict[str, object]:
        """For Ansible, which logs in as an ordinary user with sudo."""
        return {
            "ansible_connection": "ssh",
            "ansible_host": "127.0.0.1",
            "ansible_port": self._port,
            "ansible_user": USER,
            "ansible_private_key_file": self._key,
            "ansible_ssh_common_args": " ".join(self._ssh_options),
            # Short, so that no connection outlives the test.
            "ansible_ssh_args": "-oControlMaster=auto -oControlPersist=10s",
            "ansible_remote_tmp": "~/.ansible/tmp",
            "ansible_python_interpreter": "auto_silent",
            "ansible_timeout": 120,
        }

    def run(self, script: str, stdin: str = "") -> str:
        """Run a shell script as root and return its output."""
        done = self._try(script, stdin)
        if done.returncode:
            raise LabError(f"`{script}` exited with status {done.returncode} in the guest:\n{done.stdout}{done.stderr}")
        return done.stdout.strip()

    def driver(self, address: str) -> str | None:
        return self.run(f"readlink /sys/bus/pci/devices/{address}/driver || true").rpartition("/")[2] or None

    def reboot(self) -> None:
        boot = self.run("cat /proc/sys/kernel/random/boot_id")
        self._try("systemctl reboot")
        self._wait_for_boot(after=boot)

    def join(self, plane: ControlPlane, kubelet_socket: Path) -> None:
        """Give the guest what kubeadm would: a node's credentials, and kubelet's socket, which leads to a stand-in."""
        pem = "/var/lib/kubelet/pki/kubelet-client-current.pem"
        config = yaml.safe_load(plane.kubeconfig.read_text())
        config["clusters"][0]["cluster"] |= {
            "server": f"https://{HOST_LOOPBACK}:{plane.port}",
            "tls-server-name": "localhost",
        }
        config["users"][0]["user"] = {"client-certificate": pem, "client-key": pem}
        certificate = plane.authority.issue(f"system:node:{NAME}", ["system:nodes"])
        self.run("umask 077; mkdir -p /etc/kubernetes /var/lib/kubelet/pki /var/lib/kubelet/pod-resources")
        self.run("umask 077; cat > /etc/kubernetes/kubelet.conf", yaml.safe_dump(config))
        self.run(f"umask 077; cat > {pem}", certificate.read_text())
        self._tunnel = Process(self._ssh("-N", "-R", f"{KUBELET_SOCKET}:{kubelet_socket}"), self._folder / "tunnel.log")
        self._open_tunnel()

    def _open_tunnel(self) -> None:
        if self._tunnel:
            self.run(f"rm -f {KUBELET_SOCKET}")
            self._tunnel.start()
            self._tunnel.wait_until(lambda: not self._try(f"test -S {KUBELET_SOCKET}").returncode, "it listened")

    def _wait_for_boot(self, after: str = "") -> None:
        def booted() -> bool:
            done = self._try("systemctl is-system-running --wait >/dev/null; cat /proc/sys/kernel/random/boot_id")
            return not done.returncode and done.stdout.strip() != after

        self._qemu.wait_until(booted, "the guest had booted", TIMEOUT)
        self._open_tunnel()

    def _ssh(self, *flags: str) -> list[str]:
        login = ["-i", str(self._key), "-p", str(self._port), "-oConnectTimeout=20", "-oServerAliveInterval=10"]
        return ["ssh", *self._ssh_options, *login, *flags, "root@127.0.0.1"]

    def _try(self, script: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = [*self._ssh(), script]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=TIMEOUT, check=False)
