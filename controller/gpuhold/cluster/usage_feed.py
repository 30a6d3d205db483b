"""The usage records' way from the API server into the leader's totals."""

import logging
from collections.abc import Callable

from msgspec import DecodeError
from msgspec.json import Decoder

from gpuhold.api.meta import object_key
from gpuhold.api.usage import Usage, UsageRecord
from gpuhold.kube.reflector import Header, header_of
from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.cache.usage_totals import UsageTotals

log = logging.getLogger(__name__)

_records = Decoder(UsageRecord)


class UsageFeed:
    def __init__(self, cache: Cache, notify: Callable[[], None]) -> None:
        self._cache = cache
        self._notify = notify
        self._totals = UsageTotals(())

    def list_started(self) -> None:
        """Until it has finished, accounts and budgets keep their stored hours, and no record is swept."""
        self._cache.replace_usage_totals(None)
        self._totals = UsageTotals(self._cache.view.accounts.values())

    def listed(self, raw: bytes) -> None:
        self._add(raw)

    def list_finished(self) -> None:
        self._cache.replace_usage_totals(self._totals)
        self._notify()

    def list_failed(self, *, served: bool) -> None:
        """The reflector tries again."""

    def changed(self, header: Header, raw: bytes) -> None:
        if header.added and (usage := self._add(raw)):
            self._cache.usage_added(usage)
            self._notify()

    def deleted(self, header: Header) -> None:
        """What was used stays used."""

    def _add(self, raw: bytes) -> Usage | None:
        try:
            record = _records.decode(raw)
            claim = self._cache.view.claims.get(object_key(record.spec.namespace, record.spec.claim))
            self._totals.add(
                record.metadata.name, record.spec, claim_exists=bool(claim and claim.uid == record.spec.claim_uid)
            )
        except (DecodeError, OverflowError) as error:
            log.error("cannot read a usage record", extra={"key": header_of(raw).name, "error": str(error)})
            return None
        return record.spec
