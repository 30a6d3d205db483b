"""Kills the binder after each of its writes to some resources, before it can hear the answer.

It is a validating webhook on the real API server. It freezes the binder and lets one write through; once that is
stored, the binder is killed and started again.
"""

import json
import math
import ssl
import threading
from base64 import b64encode
from collections import Counter
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from lab.api import ApiError, Object
from lab.binder import USER, Binder
from lab.control_plane import ControlPlane
from lab.objects import gpu_claim
from lab.waiting import wait_for

NAME = "crash-gate.lab.example.com"
KIND = "ValidatingWebhookConfiguration"
CLAIMS = ("gpuclaims", "gpuusagerecords")
CLAIMS_AND_SHARES = (*CLAIMS, "gpureservations", "nodes", "pods")
REFUSED = 418
PROBE = "crash-gate-probe"


class CrashGate:
    """A context manager. Inside it, the binder gets on only while `run_until` is called."""

    def __init__(self, plane: ControlPlane, binder: Binder, resources: tuple[str, ...] = CLAIMS) -> None:
        self.killed_after: list[str] = []  # such as "create gpuusagerecords"
        self._plane, self._binder, self._resources = plane, binder, resources
        self._answered_before: int | None = None  # set while the binder is frozen
        self._lock = threading.Lock()
        self._server = _serve(plane, self._admit)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self._plane.api.create(self._configuration())
        wait_for(self._in_force, "the API server to call the gate")
        return self

    def __exit__(self, *_: object) -> None:
        self._plane.api.delete(KIND, NAME)
        self._server.shutdown()
        self._server.server_close()
        self._binder.thaw()

    def run_until(self, probe: Callable[[], object], what: str, kills_per_path: float = math.inf) -> None:
        """A limit on the kills after writes to one path lets work end that each new leader begins again."""
        kills: Counter[str] = Counter()

        def is_fatal(write: Object) -> bool:
            path = write["requestURI"].partition("?")[0]
            kills[path] += 1
            return kills[path] <= kills_per_path

        def passed() -> object:
            result = probe()
            if self._answered_before is None:
                return result
            self._crash(self._answered_before, is_fatal)
            return False

        wait_for(passed, what, 300)

    def _crash(self, answered_before: int, is_fatal: Callable[[Object], bool]) -> None:
        write = wait_for(lambda: self._answered()[answered_before:], "the admitted write to end")[0]
        stored = write["responseStatus"]["code"] < 300
        if stored and is_fatal(write):
            self.killed_after.append(f"{write['verb']} {write['objectRef']['resource']}")
            self._binder.start()
            # Other writes of the killed binder may still reach the gate. It stays shut for them, because the API
            # server has given them up and would never report their end.
            self._binder.wait_until(lambda: self._binder.probe("/healthz"), "it answered")
        with self._lock:
            self._answered_before = None
            self._binder.thaw()

    def _admit(self, request: Object) -> bool:
        with self._lock:
            if request["name"] == PROBE or self._answered_before is not None:
                return False
            self._binder.freeze()
            self._answered_before = len(self._answered())
            return True

    def _answered(self) -> list[Object]:
        return [
            write
            for write in self._plane.writes(USER)
            if write["objectRef"]["resource"] in self._resources
            and write["responseStatus"]["code"] != REFUSED
            and "dryRun" not in write["requestURI"]
        ]

    def _in_force(self) -> bool:
        api = self._plane.api
        try:
            api.request("POST", api.path("GPUClaim"), gpu_claim(PROBE, "none", wait=True), dryRun="All")
        except ApiError as error:
            return error.status == REFUSED
        return False

    def _configuration(self) -> Object:
        resources = [*self._resources, *(f"{each}/status" for each in self._resources)]
        watched = f"request.userInfo.username == '{USER}' && !request.dryRun"
        webhook = {
            "name": NAME,
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._server.server_port}/",
                "caBundle": b64encode(self._plane.authority.certificate.read_bytes()).decode(),
            },
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": resources}],
            "matchConditions": [{"name": "binder", "expression": f"{watched} || request.name == '{PROBE}'"}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        version = "admissionregistration.k8s.io/v1"
        return {"apiVersion": version, "kind": KIND, "metadata": {"name": NAME}, "webhooks": [webhook]}


def _serve(plane: ControlPlane, admit: Callable[[Object], bool]) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            verdict = {"allowed": True} if admit(request) else {"allowed": False, "status": {"code": REFUSED}}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review | {"response": {"uid": request["uid"], **verdict}}).encode())

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(plane.authority.issue("crash-gate", addresses=["127.0.0.1"]))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    return server
