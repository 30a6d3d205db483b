"""Real etcd and kube-apiserver, and on request kube-scheduler and kube-controller-manager."""

import json
import subprocess
import tempfile
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import urllib3
import yaml

from lab.api import Api, ApiError, Object, Objects
from lab.binaries import binary
from lab.pki import Authority
from lab.ports import free_port
from lab.process import Process, isolated_environment

SERVICE_RANGE, KUBERNETES_SERVICE_ADDRESS = "10.96.0.0/16", "10.96.0.1"
TOKEN_LIFETIME = 30 * 24 * 3600
WRITE_VERBS = ["create", "update", "patch", "delete", "deletecollection"]
# The audit log keeps the bodies of this user's writes too.
RECORDED_USER = "installer"
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["system:apiserver"]},
        {"level": "Request", "verbs": WRITE_VERBS, "users": [RECORDED_USER]},
        {"level": "Metadata", "verbs": WRITE_VERBS},
    ],
}


class ControlPlane:
    """A context manager. `api` and `kubeconfig` are the administrator's; everything is kept under `folder`."""

    def __init__(
        self,
        folder: Path,
        *,
        scheduler: bool = False,
        controller_manager: bool = False,
        address: str = "127.0.0.1",
        port: int | None = None,
        real_nodes: bool = False,
        audit: bool = True,
        apiserver_flags: Sequence[str] = (),
    ) -> None:
        self.folder = folder
        self.logs = folder / "logs"
        self.address = address
        self.port = port or free_port(address)
        self.url = f"https://{address}:{self.port}"
        self.etcd_url = f"http://127.0.0.1:{free_port()}"
        self.authority = Authority(folder / "pki")
        self.audited = audit
        self._audit_log = folder / "audit.jsonl"
        self.api = self.api_as("admin", ["system:masters"])
        self.kubeconfig = self.kubeconfig_for("admin", ["system:masters"]).rename(folder / "admin.kubeconfig")

        self.etcd = self._etcd()
        self.apiserver = self._apiserver(real_nodes, [*(self._audit_flags() if audit else []), *apiserver_flags])
        self.scheduler = self._client_process("kube-scheduler", self.kubeconfig_for("system:kube-scheduler"))
        self.controller_manager = self._client_process(
            "kube-controller-manager",
            self.kubeconfig_for("system:kube-controller-manager", ["system:masters"]),
            f"--root-ca-file={self.authority.certificate}",
            # Simulated nodes send no heartbeats, so this controller would mark them unreachable.
            "--controllers=*" if real_nodes else "--controllers=*,-node-lifecycle-controller",
        )
        self._wanted = [self.scheduler] * scheduler + [self.controller_manager] * controller_manager

    def __enter__(self) -> Self:
        try:
            self.etcd.start()
            self.apiserver.start()
            self.wait_ready()
            for process in self._wanted:
                process.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        for process in (self.controller_manager, self.scheduler, self.apiserver, self.etcd):
            process.kill()

    def wait_ready(self) -> None:
        self.etcd.wait_until(lambda: not self.apiserver.running or self._ready(), "the API server was ready", 120)
        self.apiserver.wait_until(self._ready, "it was ready")

    def restart(self, process: Process) -> None:
        """Kill `etcd` or `apiserver` and bring it back with the same port and data."""
        process.start()
        self.wait_ready()

    def api_as(self, user: str, groups: Sequence[str] = ()) -> Api:
        return Api(self.url, self.authority.certificate, certificate=self.authority.issue(user, groups))

    def api_with_token(self, token: str) -> Api:
        return Api(self.url, self.authority.certificate, token=token)

    def token(self, namespace: str, service_account: str) -> str:
        path = f"{self.api.path('ServiceAccount', service_account, namespace)}/token"
        return str(self.api.request("POST", path, {"spec": {"expirationSeconds": TOKEN_LIFETIME}})["status"]["token"])

    def kubeconfig_for(self, user: str, groups: Sequence[str] = ()) -> Path:
        """A kubeconfig with a client certificate. A node is `("system:node:NAME", ["system:nodes"])`."""
        pem = _base64(self.authority.issue(user, groups))
        return self._write_kubeconfig({"client-certificate-data": pem, "client-key-data": pem})

    def kubeconfig_with_token(self, token: str) -> Path:
        return self._write_kubeconfig({"token": token})

    def kubectl(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        environment = isolated_environment(self.folder) | {"KUBECONFIG": str(self.kubeconfig)}
        command = [str(binary("kubectl")), *arguments]
        return subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, check=False)

    def writes(self, user: str | None = None) -> Objects:
        """The audit event of every write so far, by one user or all. Refused and no-op writes count too."""
        complete_lines = self._audit_log.read_bytes().split(b"\n")[:-1]
        return [event for event in map(json.loads, complete_lines) if user in (None, event["user"].get("username"))]

    def _ready(self) -> bool:
        try:
            self.api.request("GET", "/readyz")
            self.api.request("GET", "/api/v1/namespaces/default")
        except (ApiError, urllib3.exceptions.HTTPError):
            return False
        return True

    def _write_kubeconfig(self, user: Object) -> Path:
        cluster = {"server": self.url, "certificate-authority-data": _base64(self.authority.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": user}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        with tempfile.NamedTemporaryFile("w", dir=self.folder / "pki", suffix=".kubeconfig", delete=False) as file:
            yaml.safe_dump(config, file)
        return Path(file.name)

    def _etcd(self) -> Process:
        peer_url = f"http://127.0.0.1:{free_port()}"
        return self._process(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
            # Or the API server's cache of a quiet kind falls behind, and watches without a resourceVersion time out.
            "--experimental-watch-progress-notify-interval=1s",
            # A lone member still waits out an election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=100",
        )

    def _apiserver(self, real_nodes: bool, flags: Sequence[str]) -> Process:
        serving = self.authority.issue("kube-apiserver", addresses=[self.address, KUBERNETES_SERVICE_ADDRESS])
        signing_key = self.authority.signing_key()
        simulated = [
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ]
        return self._process(
            "kube-apiserver",
            f"--etcd-servers={self.etcd_url}",
            f"--bind-address={self.address}",
            f"--advertise-address={self.address}",
            f"--secure-port={self.port}",
            f"--tls-cert-file={serving}",
            f"--tls-private-key-file={serving}",
            f"--client-ca-file={self.authority.certificate}",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            "--authorization-mode=Node,RBAC",
            # As strict as the strictest distributions.
            "--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",
            "--allow-privileged",
            *([] if real_nodes else simulated),
            *flags,
        )

    def _audit_flags(self) -> list[str]:
        policy = self.folder / "audit-policy.json"
        policy.write_text(json.dumps(AUDIT_POLICY))
        return [f"--audit-policy-file={policy}", f"--audit-log-path={self._audit_log}", "--audit-log-maxsize=10000"]

    def _client_process(self, name: str, kubeconfig: Path, *flags: str) -> Process:
        return self._process(name, f"--kubeconfig={kubeconfig}", "--secure-port=0", "--leader-elect=false", *flags)

    def _process(self, name: str, *flags: str) -> Process:
        return Process([binary(name), *flags], self.logs / f"{name}.log")


def _base64(path: Path) -> str:
    return b64encode(path.read_bytes()).decode()
