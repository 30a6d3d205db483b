"""Deletes usage records that are older than --usage-retention. What they said stays in their namespace's account."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec import DecodeError
from msgspec.json import Decoder

from gpuhold.api import kinds, names
from gpuhold.api.usage import Account, Swept, UsageRecord, decode_account
from gpuhold.kube.client import Client
from gpuhold.kube.errors import ApiError, KubeError
from gpuhold.rules.cache.usage_totals import with_swept
from gpuhold.rules.cache.view import View

log = logging.getLogger(__name__)

_records = Decoder(UsageRecord)
# An account lists this many names at most.
_BATCH = 500


class Sweeper:
    def __init__(self, client: Client, view: View, term: str, clock: Callable[[], datetime]) -> None:
        self._client = client
        self._view = view
        self._term = term
        self._clock = clock

    async def run(self, retention: timedelta) -> None:
        # Each sweep reads all records, so it runs seldom and never while a new leader is catching up.
        interval = min(max(retention.total_seconds() / 2, 1), 3600)
        await asyncio.sleep(min(interval, 300))
        while True:
            try:
                await self.sweep(self._clock() - retention)
            except KubeError as error:
                log.warning("cannot delete old usage records", extra={"error": str(error)})
            await asyncio.sleep(interval)

    async def sweep(self, cutoff: datetime) -> None:
        expired: dict[str, list[UsageRecord]] = defaultdict(list)
        async for page in self._client.pages(kinds.USAGE_RECORD.path()):
            for raw in page.items:
                with suppress(DecodeError):  # What we cannot read, we keep.
                    record = _records.decode(raw)
                    if record.spec.until < cutoff and not record.metadata.deletion_timestamp:
                        expired[record.spec.namespace].append(record)
        for namespace, records in expired.items():
            try:
                for first in range(0, len(records), _BATCH):
                    if self._view.usage_totals:  # A list under way would miss them both in the account and as records.
                        await self._sweep_batch(namespace, records[first : first + _BATCH])
            except ApiError as error:
                log.warning("cannot delete old usage records", extra={"namespace": namespace, "error": str(error)})

    async def _sweep_batch(self, namespace: str, records: Sequence[UsageRecord]) -> None:
        """The account takes their sum and their names in one write, so a crash counts none twice and loses none."""
        found = self._view.namespaces.get(namespace)
        if not found or found.deleted or all(each.spec.since == each.spec.until for each in records):
            await self._delete([each.metadata.name for each in records])
            return
        account = decode_account(await self._client.request("GET", kinds.ACCOUNT.path(namespace, names.ACCOUNT_NAME)))
        swept = with_swept(account.swept, records, self._clock())
        await self._store(account, swept, guarded=True)
        await self._delete(swept.records)
        await self._store(account, Swept(swept.usage, until=swept.until), guarded=False)

    async def _store(self, account: Account, swept: Swept, *, guarded: bool) -> None:
        metadata = {"resourceVersion": str(account.version)} if guarded else {"uid": account.uid}
        path = kinds.ACCOUNT.path(account.namespace, account.name)
        await self._client.request("PATCH", path, {"metadata": metadata, "swept": swept}, {"fieldManager": self._term})

    async def _delete(self, record_names: Sequence[str]) -> None:
        for name in record_names:
            try:
                await self._client.request("DELETE", kinds.USAGE_RECORD.path(name=name))
            except ApiError as error:
                if error.status != 404:
                    raise
        log.info("deleted old usage records", extra={"count": len(record_names)})
