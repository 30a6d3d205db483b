"""When a claim or a reservation starts and ends. No I/O."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from .gpuhold_host.api_client import ClusterError, Json
from .typed_fields import Readers, read_fields
from .typed_times import duration, moment, seconds_of, time_text

# The binder counts a longer duration as this.
_CENTURY_SECONDS = 36500 * 86400


def _time(given: Any) -> str:
    return time_text(moment(given))


_FIELDS: Readers = {
    "start_at": ("startAt", _time),
    "end_at": ("endAt", _time),
    "duration": ("duration", duration),
    "idle_timeout": ("idleTimeout", duration),
}


def time_spec(params: Json) -> Json:
    try:
        spec = read_fields(params, _FIELDS)
    except ValueError as error:
        raise ClusterError(f"{error}. Nothing was ordered.") from None
    if "startAt" in spec and not spec.keys() & {"endAt", "duration"}:
        raise ClusterError("start_at needs an end. Give end_at or duration. Nothing was ordered.")
    if "startAt" in spec and "endAt" in spec and spec["endAt"] <= spec["startAt"]:
        raise ClusterError(f"end_at {spec['endAt']} is not after start_at {spec['startAt']}. Nothing was ordered.")
    return spec


def asks_for_other_times(wanted: Json, stored: Json) -> bool:
    """Both are specs. The same time may be spelled in another way."""
    times = (field for field, _ in _FIELDS.values() if field in wanted)
    return any(field not in stored or _value(field, stored) != _value(field, wanted) for field in times)


def awaits_its_end(claim: Json) -> bool:
    """Whether a held claim asks for another end than the binder has granted so far."""
    spec, status = claim["spec"], claim["status"]
    ends = [moment(spec["endAt"])] if "endAt" in spec else []
    if "duration" in spec:
        start = moment(status.get("startedAt") or status["heldSince"])
        ends.append(start + timedelta(seconds=min(seconds_of(spec["duration"]), _CENTURY_SECONDS)))
    return bool(ends) and status.get("grantedUntil") != time_text(min(ends))


def _value(field: str, spec: Json) -> object:
    return moment(spec[field]) if field.endswith("At") else seconds_of(spec[field])
