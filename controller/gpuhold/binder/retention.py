"""Deletes usage records that are older than --usage-retention."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec import DecodeError
from msgspec.json import Decoder

from gpuhold.api import kinds
from gpuhold.api.claims import UsageRecord
from gpuhold.kube.client import Client
from gpuhold.kube.errors import ApiError, KubeError

log = logging.getLogger(__name__)

_records = Decoder(UsageRecord)


async def sweep_records(client: Client, retention: timedelta, clock: Callable[[], datetime]) -> None:
    """Records are listed, not watched: there can be a great many, and nothing else needs them."""
    # Each sweep reads them all, so it runs seldom and never while a new leader is catching up.
    interval = min(max(retention.total_seconds() / 2, 1), 3600)
    await asyncio.sleep(min(interval, 300))
    while True:
        try:
            await _sweep(client, clock() - retention)
        except KubeError as error:
            log.warning("cannot delete old usage records", extra={"error": str(error)})
        await asyncio.sleep(interval)


async def _sweep(client: Client, cutoff: datetime) -> None:
    expired: list[str] = []
    async for page in client.pages(kinds.USAGE_RECORD.path()):
        for raw in page.items:
            with suppress(DecodeError):  # What we cannot read, we keep.
                record = _records.decode(raw)
                if record.spec.until < cutoff and not record.metadata.deletion_timestamp:
                    expired.append(record.metadata.name)
    for name in expired:
        try:
            await client.request("DELETE", kinds.USAGE_RECORD.path(name=name))
        except ApiError as error:
            log.warning("cannot delete an old usage record", extra={"key": name, "error": str(error)})
    if expired:
        log.info("deleted old usage records", extra={"count": len(expired)})
