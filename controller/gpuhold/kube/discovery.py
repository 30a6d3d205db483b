"""Waits for API groups that the cluster does not have, with one request for them all."""

import asyncio
import time

from msgspec import DecodeError, Struct
from msgspec.json import decode

from gpuhold.kube.client import Client
from gpuhold.kube.errors import KubeError

_INTERVAL = 5.0
# Those who ask within this time get the same answer, and from then on they ask together.
_SHARED_SECONDS = 1.0


class _Group(Struct):
    name: str


class _GroupList(Struct):
    groups: list[_Group]


class Discovery:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._one_at_a_time = asyncio.Lock()
        # None if the server did not say.
        self._groups: set[str] | None = None
        self._good_until = 0.0

    async def wait_for(self, path: str) -> None:
        """For one interval, and then for as long as the server says that it lacks the path's group."""
        _, root, group, *_ = path.split("/")
        while True:
            await asyncio.sleep(_INTERVAL)
            groups = await self._served_groups()
            if root != "apis" or groups is None or group in groups:
                return

    async def _served_groups(self) -> set[str] | None:
        async with self._one_at_a_time:
            if time.monotonic() >= self._good_until:
                try:
                    answer = await self._client.request("GET", "/apis", seconds=_INTERVAL)
                    self._groups = {each.name for each in decode(answer, type=_GroupList).groups}
                except (KubeError, DecodeError):
                    self._groups = None
                self._good_until = time.monotonic() + _SHARED_SECONDS
            return self._groups
