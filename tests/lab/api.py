"""A small synchronous client that takes kinds by name and deals in plain dicts.

It shares no code with the product, so a test's view of the cluster is independent of what it tests.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import urllib3

from lab.errors import LabError
from lab.waiting import TIMEOUT, wait_for

Object = dict[str, Any]
Objects = list[Object]

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
# Discovery lags a new CRD by a moment.
DISCOVERY_TIMEOUT = 15


class ApiError(LabError):
    def __init__(self, request: str, status: int, body: str) -> None:
        details = json.loads(body) if body.startswith("{") else {}
        self.status = status
        self.reason: str = details.get("reason", "")
        self.message: str = details.get("message", body)
        super().__init__(f"{request}: {status} {self.message}")


def refusal(action: Callable[..., object], *arguments: object, **options: object) -> str:
    """The API server's message, or an empty string if it allows the action."""
    try:
        action(*arguments, **options)
    except ApiError as error:
        return error.message
    return ""


class Resource(NamedTuple):
    prefix: str
    plural: str
    namespaced: bool


class Api:
    """One identity's connection. Safe to share between threads. A namespace left out is `default`."""

    def __init__(self, url: str, ca: Path, *, certificate: Path | None = None, token: str | None = None) -> None:
        self._url = url
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._pool = urllib3.PoolManager(
            maxsize=32, ca_certs=str(ca), cert_file=certificate and str(certificate), timeout=TIMEOUT, retries=False
        )
        self._resources: dict[str, Resource] = {}

    def request(
        self, method: str, path: str, body: object = None, content_type: str = JSON, accept: str = JSON, **query: str
    ) -> Any:
        """Call any path. A JSON reply is decoded; any other is returned as text."""
        reply = self._pool.request(
            method,
            f"{self._url}{path}?{urlencode({name: value for name, value in query.items() if value})}",
            body=None if body is None else json.dumps(body),
            headers=self._headers | {"Content-Type": content_type, "Accept": accept},
        )
        if reply.status >= 400:
            raise ApiError(f"{method} {path}", reply.status, reply.data.decode())
        return reply.json() if reply.headers.get("Content-Type", "").startswith(JSON) else reply.data.decode()

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object:
        return self._call("GET", self.path(kind, name, namespace))

    def find(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        """Like `get`, but None when the object does not exist."""
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def list(self, kind: str, namespace: str | None = None, *, labels: str = "", fields: str = "") -> Objects:
        """List one namespace, or all of them."""
        path = self.path(kind, namespace=namespace or "")
        items: Objects = self._call("GET", path, labelSelector=labels, fieldSelector=fields)["items"]
        return items

    def create(self, body: Object) -> Object:
        return self._call("POST", self.path(body["kind"], namespace=body["metadata"].get("namespace")), body)

    def dry_run(self, body: Object) -> Object:
        """What `create` would store."""
        path = self.path(body["kind"], namespace=body["metadata"].get("namespace"))
        return self._call("POST", path, body, dryRun="All")

    def replace(self, body: Object) -> Object:
        return self._call("PUT", self._path_of(body), body)

    def apply(self, body: Object, manager: str = "lab") -> Object:
        path = self._path_of(body)
        return self._call("PATCH", path, body, APPLY_PATCH, fieldManager=manager, force="true")

    def patch(self, kind: str, name: str, patch: Object, namespace: str | None = None) -> Object:
        """Send a merge patch: None removes a field, and a list replaces the old one."""
        return self._call("PATCH", self.path(kind, name, namespace), patch, MERGE_PATCH)

    def patch_status(self, kind: str, name: str, status: Object, namespace: str | None = None) -> Object:
        """Merge these fields into `status`."""
        return self._call("PATCH", f"{self.path(kind, name, namespace)}/status", {"status": status}, MERGE_PATCH)

    def delete(self, kind: str, name: str, namespace: str | None = None, **options: object) -> Object:
        """Options are DeleteOptions fields, such as `gracePeriodSeconds=0`."""
        return self._call("DELETE", self.path(kind, name, namespace), options or None)

    def delete_all(self, kind: str, namespace: str | None = None) -> None:
        self._call("DELETE", self.path(kind, namespace=namespace))

    def wait_for(
        self,
        kind: str,
        name: str,
        until: Callable[[Object], object],
        namespace: str | None = None,
        timeout: float = TIMEOUT,
    ) -> Object:
        """Return the object once it exists and passes. A field that is still missing means "not yet"."""
        seen = None

        def passed() -> Object | None:
            nonlocal seen
            seen = self.find(kind, name, namespace)
            try:
                return seen if seen and until(seen) else None
            except LookupError:
                return None

        try:
            return wait_for(passed, f"{kind} {name}", timeout)
        except LabError as error:
            state = f"Its status: {json.dumps(seen.get('status'))}" if seen else "It was not found."
            raise LabError(f"{error} {state}") from None

    def wait_for_phase(self, kind: str, name: str, phase: str, namespace: str | None = None) -> Object:
        return self.wait_for(kind, name, lambda found: found["status"]["phase"] == phase, namespace)

    def wait_gone(self, kind: str, name: str, namespace: str | None = None, timeout: float = TIMEOUT) -> None:
        wait_for(lambda: self.find(kind, name, namespace) is None, f"the deletion of {kind} {name}", timeout)

    def kinds(self) -> set[str]:
        """All that the API server serves."""
        return set(self._discover())

    def path(self, kind: str, name: str = "", namespace: str | None = None) -> str:
        resource = self._resources.get(kind) or wait_for(
            lambda: self._discover().get(kind), f"the API server to serve the kind {kind}", DISCOVERY_TIMEOUT
        )
        namespace = "default" if namespace is None else namespace
        scope = f"namespaces/{namespace}" if resource.namespaced and namespace else ""
        return "/".join(filter(None, [resource.prefix, scope, resource.plural, quote(name)]))

    def _path_of(self, body: Object) -> str:
        return self.path(body["kind"], body["metadata"]["name"], body["metadata"].get("namespace"))

    def _call(self, method: str, path: str, body: object = None, content_type: str = JSON, **query: str) -> Object:
        reply: Object = self.request(method, path, body, content_type, JSON, **query)
        return reply

    def _discover(self) -> dict[str, Resource]:
        # The first entry wins: the core group's Event, and each group's preferred version.
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, accept=DISCOVERY)["items"]:
                for version in group["versions"]:
                    prefix = "/".join(filter(None, [root, group["metadata"].get("name"), version["version"]]))
                    for entry in version.get("resources", []):
                        resource = Resource(prefix, entry["resource"], entry["scope"] == "Namespaced")
                        self._resources.setdefault(entry["responseKind"]["kind"], resource)
        return self._resources
