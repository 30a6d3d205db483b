"""Server-side apply, delete and wait, for objects of any kind."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass

from .gpuhold_host.api_client import ApiClient, ApiError, ClusterError, Json, KindNotServedError, segment
from .gpuhold_host.api_errors import may_pass
from .manifests import content, title, unready
from .pod_troubles import troubles

POLL_INTERVAL = 0.2
OUTAGE_INTERVAL = 1.0
# How long the kind of a CRD that was just applied may take to be served.
NEW_KIND_TIMEOUT = 30.0
GUARDED_ATTEMPTS = 3


class TimedOutError(ClusterError):
    pass


def poll(client: ApiClient, path: str, deadline: float) -> Json | None:
    """One look during a wait, which an outage of the API server does not end before its time."""
    while True:
        try:
            return client.get(path)
        except ClusterError as error:
            if not may_pass(error) or time.monotonic() >= deadline:
                raise
        time.sleep(OUTAGE_INTERVAL)


@dataclass
class Outcome:
    path: str | None
    before: Json | None
    after: Json | None

    @property
    def changed(self) -> bool:
        return content(self.before) != content(self.after)


class Applier:
    def __init__(
        self, client: ApiClient, *, namespace: str | None, field_manager: str, force: bool, dry_run: bool
    ) -> None:
        self._client = client
        self._namespace = namespace
        self._dry_run = dry_run
        self._write_query = {"dryRun": "All"} if dry_run else {}
        self._apply_query = {
            **self._write_query,
            "fieldManager": field_manager,
            "force": str(force).lower(),
            "fieldValidation": "Strict",
        }
        self._resources: dict[tuple[str, str], Json] = {}
        self._new_kinds: set[tuple[str, str]] = set()

    def apply(self, item: Json) -> Outcome:
        try:
            path = self._path(item)
            outcome = self._apply_at(path, item)
        except ApiError as error:
            # An earlier step of the same dry run would have made the kind or the namespace.
            if self._dry_run and error.status == 404:
                return Outcome(None, None, item)
            raise
        if item["kind"] == "CustomResourceDefinition" and not self._dry_run:
            self._new_kinds.add((item["spec"]["group"], item["spec"]["names"]["kind"]))
        return outcome

    def delete(self, item: Json) -> Outcome:
        try:
            path = self._path(item)
        except KindNotServedError:
            return Outcome(None, None, None)
        before = self._client.get(path)
        if before is None or before["metadata"].get("deletionTimestamp"):
            return Outcome(path, before, before)
        deleted = self._client.delete(path, {**self._write_query, "propagationPolicy": "Background"})
        return Outcome(path, before if deleted else None, None)

    def wait_until_ready(self, outcome: Outcome, condition: str | None, deadline: float) -> None:
        while outcome.path and outcome.after and (lack := unready(outcome.after, condition)):
            name = title(outcome.after)
            if time.monotonic() >= deadline:
                raise TimedOutError(f"Timed out waiting for {name}: {lack}. {self._cause(outcome.after)}")
            time.sleep(POLL_INTERVAL)
            outcome.after = poll(self._client, outcome.path, deadline)
            if outcome.after is None:
                raise ClusterError(f"{name} was deleted before it became ready.")

    def wait_until_gone(self, outcome: Outcome, deadline: float) -> None:
        while outcome.path and outcome.before:
            try:
                current = poll(self._client, outcome.path, deadline)
            except KindNotServedError:
                return
            if current is None or current["metadata"]["uid"] != outcome.before["metadata"]["uid"]:
                return
            finalizers = ", ".join(current["metadata"].get("finalizers", [])) or "none"
            if time.monotonic() >= deadline:
                raise TimedOutError(f"Timed out waiting for {title(current)} to go. Its finalizers: {finalizers}.")
            time.sleep(POLL_INTERVAL)

    def _cause(self, item: Json) -> str:
        pods = [item] if item["kind"] == "Pod" else []
        if item["apiVersion"] == "apps/v1" and (labels := item["spec"]["selector"].get("matchLabels")):
            query = {"labelSelector": ",".join(f"{key}={value}" for key, value in labels.items())}
            with suppress(ApiError):  # The timeout matters more than a refused look at the pods.
                pods = list(self._client.items(f"/api/v1/namespaces/{item['metadata']['namespace']}/pods", query))
        return troubles(item, pods) or "See kubectl describe for the cause."

    def _apply_at(self, path: str, item: Json) -> Outcome:
        # The resourceVersion keeps another writer's change from being reported as ours. A busy object is
        # applied without it in the end.
        for _ in range(GUARDED_ATTEMPTS):
            before = self._client.get(path)
            guard = {"resourceVersion": before["metadata"]["resourceVersion"]} if before else {}
            try:
                return Outcome(path, before, self._send(path, {**item, "metadata": {**guard, **item["metadata"]}}))
            except ApiError as error:
                if error.status != 409:
                    raise
        return Outcome(path, self._client.get(path), self._send(path, item))

    def _send(self, path: str, item: Json) -> Json:
        return self._client.request("PATCH", path, item, self._apply_query, "application/apply-patch+yaml")

    def _path(self, item: Json) -> str:
        version = item["apiVersion"]
        base = ("/apis/" if "/" in version else "/api/") + "/".join(map(segment, version.split("/", 1)))
        resource = self._resource(base, version.partition("/")[0], item["kind"])
        if resource["namespaced"]:
            namespace = item["metadata"].get("namespace") or self._namespace
            if not namespace:
                raise ApiError(400, "It needs a namespace. Set metadata.namespace or the namespace option.")
            base += f"/namespaces/{segment(str(namespace))}"
        return f"{base}/{resource['name']}/{segment(item['metadata']['name'])}"

    def _resource(self, base: str, group: str, kind: str) -> Json:
        deadline = time.monotonic() + (NEW_KIND_TIMEOUT if (group, kind) in self._new_kinds else 0)
        while (base, kind) not in self._resources:
            try:
                self._discover(base, kind)
            except KindNotServedError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(POLL_INTERVAL)
        return self._resources[base, kind]

    def _discover(self, base: str, kind: str) -> None:
        for resource in self._client.request("GET", base).get("resources") or []:
            if "/" not in resource["name"]:
                self._resources[base, resource["kind"]] = resource
        if (base, kind) not in self._resources:
            raise KindNotServedError(404, f"The cluster has no kind {kind} in {base}. Check its spelling and its CRD.")
