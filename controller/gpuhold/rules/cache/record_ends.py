"""Until when each claim's name has been billed. A restored claim has a new UID, so only its name finds its records."""

from array import array
from datetime import datetime, timedelta
from typing import NamedTuple

from gpuhold.api.meta import EPOCH, object_key
from gpuhold.api.usage import Usage

_BUCKETS = 4096


class RecordEnd(NamedTuple):
    until: datetime = EPOCH
    # Whether the hold ended then, and not only one of its periods.
    is_last: bool = False


class RecordEnds:
    """Takes 16 bytes for a record, where a dict would take over a hundred."""

    def __init__(self) -> None:
        # In turns: the hash of a claim's key, and twice the end in seconds, plus one for a hold's last record.
        self._buckets: dict[int, array[int]] = {}

    def add(self, name: str, usage: Usage) -> None:
        key = hash(object_key(usage.namespace, usage.claim))
        # As in `usage_record_name`: a period's record has a date after the hold's number.
        is_last = name.removeprefix(usage.claim_uid).count("-") < 2
        self._buckets.setdefault(key % _BUCKETS, array("q")).extend((key, 2 * int(usage.until.timestamp()) + is_last))

    def latest(self, claim_key: str) -> RecordEnd:
        key = hash(claim_key)
        bucket = self._buckets.get(key % _BUCKETS) or array("q")
        ends = (end for found, end in zip(bucket[::2], bucket[1::2], strict=True) if found == key)
        seconds, is_last = divmod(max(ends, default=0), 2)
        return RecordEnd(EPOCH + timedelta(seconds=seconds), bool(is_last))
