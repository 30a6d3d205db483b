"""A small synchronous Kubernetes client that speaks plain JSON."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from threading import RLock
from typing import Any
from urllib.parse import quote, urlencode

from .api_errors import GPU_API, ApiError, ClusterError, CredentialsError, KindNotServedError, no_answer, refusal
from .api_retries import retry_policy
from .kubeconfig import Kubeconfig, load_configuration

__all__ = ["GPU_API", "ApiClient", "ApiError", "ClusterError", "Json", "KindNotServedError", "segment"]

Json = dict[str, Any]

PAGE_SIZE = 500
LIST_ATTEMPTS = 4
CONNECT_TIMEOUT = 10.0
# Well inside the life of a projected token or a rotated kubelet certificate.
CREDENTIALS_MAX_AGE = 300.0

_JSON = "application/json"
_METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


def segment(name: str) -> str:
    """Make a name safe as one part of a path."""
    return quote(name, safe="")


class ApiClient:
    """Every method raises ClusterError, or its subclass ApiError when the server refused.

    Credentials are loaded at the first request, and again when they are old or a request failed because of
    them or the connection, so a long-lived client follows their rotation. A request that finds the server busy is
    sent again. Threads may share a client.

    The library copies a kubeconfig's inline keys to temporary files, and removes them in an exit handler. A forked
    process runs no such handler, so it names a `key_folder` that it removes itself.
    """

    def __init__(
        self,
        kubeconfig: Kubeconfig = None,
        context: str | None = None,
        timeout: float = 30.0,
        key_folder: str | None = None,
    ) -> None:
        self.timeout = timeout
        # By the monotonic clock. No request starts after it, or waits beyond it.
        self.deadline = math.inf
        # Off for a caller that tries again by itself.
        self.repeats_requests = True
        self._kubeconfig = kubeconfig
        self._context = context
        self._key_folder = key_folder
        self._client: Any = None
        self._loaded_at = 0.0
        self._lock = RLock()
        self._last_date = ""

    def last_reply_time(self) -> datetime:
        """By the API server's clock, which stored times follow. By this host's, if a proxy drops the Date header."""
        return parsedate_to_datetime(self._last_date) if self._last_date else datetime.now(timezone.utc)

    def close(self) -> None:
        """Drop the connections and the credentials. The next request loads them afresh."""
        with self._lock:
            if self._client is not None:
                self._client.rest_client.close()
                self._client = None

    def get(self, path: str) -> Json | None:
        """Return the object, or None if it does not exist. A kind that is not served is an error."""
        try:
            return self.request("GET", path)
        except ApiError as error:
            if error.status == 404 and not isinstance(error, KindNotServedError):
                return None
            raise

    def items(self, path: str, query: Mapping[str, str] | None = None, metadata_only: bool = False) -> Iterator[Json]:
        """List a collection as it was at one moment. Nothing is asked until the first item is."""
        for attempts_left in reversed(range(LIST_ATTEMPTS)):
            try:
                found = list(self._paged(path, query or {}, _METADATA_LIST if metadata_only else _JSON))
            except ApiError as error:
                # 410: the server has forgotten the moment that the earlier pages showed.
                if error.status != 410 or not attempts_left:
                    raise
            else:
                yield from found
                return

    def create(self, path: str, body: Json) -> Json:
        return self.request("POST", path, body)

    def merge_patch(self, path: str, body: Json) -> Json:
        return self.request("PATCH", path, body, content_type="application/merge-patch+json")

    def json_patch(self, path: str, operations: list[Json]) -> Json:
        return self.request("PATCH", path, operations, content_type="application/json-patch+json")

    def delete(self, path: str, query: Mapping[str, str] | None = None) -> bool:
        """Return whether there was something to delete."""
        try:
            self.request("DELETE", path, query=query)
        except ApiError as error:
            if error.status == 404 and not isinstance(error, KindNotServedError):
                return False
            raise
        return True

    def request(
        self,
        method: str,
        path: str,
        body: Json | list[Json] | None = None,
        query: Mapping[str, str] | None = None,
        content_type: str = _JSON,
        accept: str = _JSON,
    ) -> Json:
        with self._lock:
            client = self._connected()
        server = client.configuration.host
        timeout = min(self.timeout, self._time_left())
        if timeout <= 0:
            raise ClusterError(f"Time ran out before the API server at {server} could be asked.")
        try:
            _, url, headers, _, _ = client.param_serialize(
                method,
                f"{path}?{urlencode(query)}" if query else path,
                header_params={"Accept": accept, "Content-Type": content_type},
                auth_settings=["BearerToken"],
            )
            # A token file usually ends in a newline, which the library keeps and HTTP forbids.
            headers = {name: value.strip() for name, value in headers.items()}
            timeouts = (min(CONNECT_TIMEOUT, timeout), timeout)
            response = client.call_api(method, url, headers, body, _request_timeout=timeouts)
            data = response.read()
        except Exception as error:
            self.close()
            raise no_answer(server, error) from None
        self._last_date = response.response.headers.get("Date", "")
        if response.status >= 300:
            refused = refusal(server, path, response.status, data)
            if isinstance(refused, CredentialsError):
                self.close()
            raise refused
        try:
            reply: Json = json.loads(data)
        except ValueError:
            raise ClusterError(f"{server} is not a Kubernetes API server. Check the kubeconfig's address.") from None
        return reply

    def _paged(self, path: str, query: Mapping[str, str], accept: str) -> Iterator[Json]:
        page_query = {**query, "limit": str(PAGE_SIZE)}
        while True:
            page = self.request("GET", path, query=page_query, accept=accept)
            yield from page.get("items") or []
            page_query["continue"] = page.get("metadata", {}).get("continue", "")
            if not page_query["continue"]:
                return

    def _time_left(self) -> float:
        return self.deadline - time.monotonic()

    def _connected(self) -> Any:
        if time.monotonic() - self._loaded_at > CREDENTIALS_MAX_AGE:
            self.close()
        if self._client is None:
            configuration = load_configuration(self._kubeconfig, self._context, self._key_folder)
            from kubernetes import client

            configuration.retries = retry_policy(lambda: self._time_left() if self.repeats_requests else 0)
            configuration.host = configuration.host.rstrip("/")
            self._client = client.ApiClient(configuration)
            self._client.user_agent = "gpuhold"
            self._loaded_at = time.monotonic()
        return self._client
