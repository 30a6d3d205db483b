"""Leader election. The library's own does not notice a lost connection."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.json import decode

from gpuhold.api.kinds import LEASE
from gpuhold.kube.client import Client
from gpuhold.kube.errors import ApiError, KubeError

log = logging.getLogger(__name__)

# Others take over when they have seen no renewal for this long.
DURATION = 15
# We stop this long after the last renewal that we sent. The difference allows for clocks that run at different rates.
RENEW_DEADLINE = 10.0
_RENEW_INTERVAL = 2.0
_POLL_INTERVAL = 1.0
_REQUEST_SECONDS = 4.0


class _Spec(Struct, rename="camel"):
    holder_identity: str | None = None
    lease_duration_seconds: int = DURATION
    lease_transitions: int = 0


class _Metadata(Struct, rename="camel"):
    resource_version: str


class _Lease(Struct):
    metadata: _Metadata
    spec: _Spec


class Lease:
    """Only monotonic clocks are compared, and each with itself."""

    def __init__(self, client: Client, namespace: str, name: str, identity: str) -> None:
        self._client = client
        self._namespace = namespace
        self._name = name
        self._identity = identity
        self._seen: _Lease | None = None
        self._seen_at = 0.0
        self._held_until = 0.0
        self._complaint = ""

    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    async def acquire(self) -> None:
        while not await self._try(read_first=True):  # noqa: ASYNC110 (the news is on the server)
            await asyncio.sleep(_POLL_INTERVAL)

    async def keep(self) -> None:
        """Returns when the lease may have passed to another."""
        renewed = True
        while self.is_held():
            pause = _RENEW_INTERVAL if renewed else _POLL_INTERVAL
            await asyncio.sleep(min(pause, self._held_until - time.monotonic()))
            if self.is_held():
                renewed = await self._try(read_first=not renewed)

    async def release(self) -> None:
        """Lets the next replica start at once. If this fails, it waits for the lease to run out."""
        self._held_until = 0.0
        if self._seen and self._seen.spec.holder_identity == self._identity:
            with suppress(KubeError):
                await self._call("GET", seconds=1)
                if self._seen.spec.holder_identity == self._identity:
                    await self._patch({"holderIdentity": None}, seconds=1)

    async def _try(self, *, read_first: bool) -> bool:
        started = time.monotonic()
        try:
            won = await self._claim(read_first)
        except KubeError as error:
            if not (isinstance(error, ApiError) and error.status == 409) and str(error) != self._complaint:
                self._complaint = str(error)
                log.warning("cannot take or renew the Lease", extra={"error": self._complaint})
            return False
        self._complaint = ""
        self._held_until = started + RENEW_DEADLINE if won else 0.0
        return self.is_held()

    async def _claim(self, read_first: bool) -> bool:
        now = self._client.clock.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec: dict[str, Any] = {"holderIdentity": self._identity, "leaseDurationSeconds": DURATION, "renewTime": now}
        if read_first:
            try:
                await self._call("GET")
            except ApiError as error:
                if error.status != 404:
                    raise
                await self._call("POST", {"metadata": {"name": self._name}, "spec": spec | {"acquireTime": now}})
                return True
        assert self._seen
        current = self._seen.spec
        if current.holder_identity != self._identity:
            if current.holder_identity and time.monotonic() < self._seen_at + current.lease_duration_seconds:
                return False
            spec |= {"acquireTime": now, "leaseTransitions": current.lease_transitions + 1}
        await self._patch(spec)
        return True

    async def _patch(self, spec: dict[str, Any], seconds: float = _REQUEST_SECONDS) -> None:
        assert self._seen
        guard = {"resourceVersion": self._seen.metadata.resource_version}
        await self._call("PATCH", {"metadata": guard, "spec": spec}, seconds)

    async def _call(self, method: str, body: object = None, seconds: float = _REQUEST_SECONDS) -> None:
        path = LEASE.path(self._namespace, "" if method == "POST" else self._name)
        lease = decode(await self._client.request(method, path, body, seconds=seconds), type=_Lease)
        if lease != self._seen:
            self._seen, self._seen_at = lease, time.monotonic()
