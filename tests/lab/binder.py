"""gpu-binder as a local process under its ServiceAccount's token, so that its RBAC is exercised."""

import json
from pathlib import Path
from typing import Self

import urllib3

from lab.ansible import SCRIPTS
from lab.api import Objects
from lab.control_plane import ControlPlane
from lab.ports import free_port
from lab.process import Process

NAMESPACE = "gpuhold-system"
SERVICE_ACCOUNT = "gpu-binder"
USER = f"system:serviceaccount:{NAMESPACE}:{SERVICE_ACCOUNT}"


def external_mode(webhook_port: int) -> dict[str, str]:
    """The playbook variables for a binder that runs beside the cluster."""
    return {"binder_mode": "external", "binder_webhook_url": f"https://127.0.0.1:{webhook_port}"}


class Binder(Process):
    """One replica. As a context manager it is started and ready inside the block, and killed after it."""

    def __init__(
        self, plane: ControlPlane, *flags: str, webhook_port: int | None = None, scripts: Path = SCRIPTS
    ) -> None:
        self.kubeconfig = plane.kubeconfig_with_token(plane.token(NAMESPACE, SERVICE_ACCOUNT))
        self.health_port, self.metrics_port = free_port(), free_port()
        self.webhook_port = webhook_port or free_port()
        command = [
            str(scripts / "gpu-binder"),
            f"--kubeconfig={self.kubeconfig}",
            f"--health-probe-bind-address=127.0.0.1:{self.health_port}",
            f"--metrics-bind-address=127.0.0.1:{self.metrics_port}",
            f"--webhook-bind-address=127.0.0.1:{self.webhook_port}",
            *flags,
        ]
        # The client library unpacks the kubeconfig's CA into a temporary file, which a kill would leave behind.
        super().__init__(command, plane.logs / f"gpu-binder-{self.health_port}.log", {"TMPDIR": str(plane.folder)})

    def __enter__(self) -> Self:
        try:
            self.restart()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def restart(self) -> None:
        """Kill it if it runs, start it, and wait until it is ready."""
        self.start()
        self.wait_ready()

    def wait_ready(self) -> None:
        self.wait_until(lambda: self.probe("/readyz") == 200, "it was ready")

    def probe(self, path: str) -> int | None:
        """The HTTP status of a health endpoint, or None when nothing answers."""
        try:
            return _get(self.health_port, path).status
        except urllib3.exceptions.HTTPError:
            return None

    def metrics(self) -> str:
        return _get(self.metrics_port, "/metrics").data.decode()

    def records(self) -> Objects:
        """The log so far. A line that is not JSON, such as a traceback, raises."""
        return [json.loads(line) for line in self.log.read_bytes().split(b"\n")[:-1]]


def _get(port: int, path: str) -> urllib3.BaseHTTPResponse:
    return urllib3.request("GET", f"http://127.0.0.1:{port}{path}", retries=False, timeout=5)
