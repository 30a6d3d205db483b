"""gpu-node-agent as a local process on a simulated host, by default with that host's kubelet identity."""

import json
from pathlib import Path
from typing import Self

import urllib3

from lab.ansible import SCRIPTS
from lab.api import Objects
from lab.control_plane import ControlPlane
from lab.hosts import Host
from lab.ports import free_port
from lab.process import Process


def node_identity(name: str) -> tuple[str, list[str]]:
    """The arguments of `api_as` and `kubeconfig_for` for a Node's kubelet."""
    return f"system:node:{name}", ["system:nodes"]


class Agent(Process):
    """As a context manager it is started inside the block, and killed after it. Later flags override earlier ones."""

    def __init__(self, plane: ControlPlane, host: Host, *flags: str, kubeconfig: Path | None = None) -> None:
        self.kubeconfig = kubeconfig or plane.kubeconfig_for(*node_identity(host.name))
        self.health_port = free_port()
        command = [
            str(SCRIPTS / "gpu-node-agent"),
            f"--kubeconfig={self.kubeconfig}",
            f"--node-name={host.name}",
            f"--sysfs={host.sysfs.sys}",
            f"--procfs={host.sysfs.proc}",
            f"--pod-resources-socket={host.kubelet.socket}",
            f"--health-probe-bind-address=127.0.0.1:{self.health_port}",
            "--interval=1s",
            *flags,
        ]
        super().__init__(command, plane.logs / f"gpu-node-agent-{self.health_port}.log", {"TMPDIR": str(plane.folder)})

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def wait_ready(self) -> None:
        self.wait_until(lambda: self.probe("/readyz") == 200, "its first good sync")

    def probe(self, path: str) -> int | None:
        """The HTTP status of a health endpoint, or None when nothing answers."""
        try:
            return urllib3.request("GET", f"http://127.0.0.1:{self.health_port}{path}", retries=False, timeout=5).status
        except urllib3.exceptions.HTTPError:
            return None

    def errors(self) -> list[str]:
        """Why each failed sync so far failed. A line that is not JSON, such as a traceback, raises."""
        records: Objects = [json.loads(line) for line in self.log.read_bytes().split(b"\n")[:-1]]
        return [record["error"] for record in records if "error" in record]

    def wait_for_error(self, text: str) -> None:
        """Wait for a further sync to fail in these words."""
        seen = len(self.errors())
        self.wait_until(lambda: any(text in error for error in self.errors()[seen:]), f"it logged {text!r}")
