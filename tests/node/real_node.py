"""A real containerd and kubelet, joined to the lab's control plane."""

import json
import shutil
import subprocess
from pathlib import Path

from lab.binaries import binary
from lab.control_plane import ControlPlane
from lab.errors import LabError
from lab.objects import condition
from lab.process import Process
from node import sandbox, supplies

NAME = "gpu-1"
BASE_IMAGE, BUSYBOX_IMAGE = "localhost/python:lab", "localhost/busybox:lab"
SOCKET = Path("/run/containerd/containerd.sock")
# RUN steps must not need cgroups.
BUILDAH_ENVIRONMENT = {"BUILDAH_ISOLATION": "chroot", "STORAGE_DRIVER": "overlay"}

CONTAINERD_CONFIG = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
  sandbox_image = "{sandbox_image}"
  cni = {{bin_dir = "{cni_plugins}", conf_dir = "{folder}/cni"}}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options = {{BinaryName = "{folder}/crun"}}
"""
POD_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "bridge": sandbox.BRIDGE,
            "ipam": {
                "type": "host-local",
                "ranges": [[{"subnet": sandbox.NETWORK, "rangeStart": "192.0.2.100", "gateway": sandbox.NODE_ADDRESS}]],
                "routes": [{"dst": "0.0.0.0/0"}],
            },
        }
    ],
}
KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "resolvConf": "",
    "nodeStatusUpdateFrequency": "2s",
    # The cgroups, the firewall and the disks are the machine's.
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "evictionHard": {},
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "featureGates": {"KubeletInUserNamespace": True},
}


def run(*command: str | Path) -> str:
    environment = ["env", *(f"{name}={value}" for name, value in BUILDAH_ENVIRONMENT.items())]
    done = subprocess.run([*environment, *command], capture_output=True, text=True, check=False)
    if done.returncode:
        raise LabError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout.strip()


class RealNode:
    """Its containers end with the sandbox."""

    def __init__(self, plane: ControlPlane) -> None:
        if not sandbox.inside():
            raise LabError("A real kubelet must not run outside the sandbox. Run make test-node.")
        self._api = plane.api
        self._folder = folder = plane.folder / "node"
        (folder / "cni").mkdir(parents=True)
        (folder / "cni/pods.conflist").write_text(json.dumps(POD_NETWORK))
        (folder / "crun").write_text(f'#!/bin/sh\nexec "{supplies.crun()}" --cgroup-manager=disabled "$@"\n')
        (folder / "crun").chmod(0o755)
        (folder / "containerd.toml").write_text(
            CONTAINERD_CONFIG.format(folder=folder, sandbox_image=BUSYBOX_IMAGE, cni_plugins=supplies.CNI_PLUGINS)
        )
        (folder / "kubelet.json").write_text(json.dumps(KUBELET_CONFIG))
        self.containerd = Process(["containerd", f"--config={folder}/containerd.toml"], plane.logs / "containerd.log")
        kubelet_flags = [
            f"--config={folder}/kubelet.json",
            f"--kubeconfig={plane.kubeconfig_for(f'system:node:{NAME}', ['system:nodes'])}",
            f"--hostname-override={NAME}",
            f"--node-ip={sandbox.NODE_ADDRESS}",
        ]
        self.kubelet = Process([binary("kubelet"), *kubelet_flags], plane.logs / "kubelet.log")

    def start(self) -> None:
        self.containerd.start()
        self.containerd.wait_until(SOCKET.exists, "it was listening")
        self._make_images()
        self.kubelet.start()
        self.kubelet.wait_until(self._ready, "the Node was ready", 120)

    def stop(self) -> None:
        self.kubelet.kill()
        self.containerd.kill()

    def output(self, namespace: str, pod: str) -> str:
        """What a pod's containers have printed."""
        logs = sorted(Path("/var/log/pods").glob(f"{namespace}_{pod}_*/*/*.log"))
        return "".join(line.split(" ", 3)[3] for log in logs for line in log.read_text().splitlines(keepends=True))

    def _ready(self) -> bool:
        return condition(self._api.find("Node", NAME) or {}, "Ready").get("status") == "True"

    def _make_images(self) -> None:
        base = run("buildah", "from", "scratch")
        run("buildah", "add", base, supplies.base_filesystem(), "/")
        run("buildah", "config", "--env=PATH=/usr/bin:/bin", base)
        run("buildah", "commit", "--rm", base, BASE_IMAGE)

        busybox, archive = run("buildah", "from", "scratch"), self._folder / "busybox.tar"
        run("buildah", "copy", busybox, str(shutil.which("busybox")), "/busybox")
        run("buildah", "config", '--entrypoint=["/busybox", "sleep", "86400"]', busybox)
        run("buildah", "commit", "--rm", busybox, f"docker-archive:{archive}:{BUSYBOX_IMAGE}")
        run("ctr", "--namespace=k8s.io", "images", "import", archive)
