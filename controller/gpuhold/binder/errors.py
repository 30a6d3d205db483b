"""What the binder does with an error that one object has caused: log it, count it, and go on."""

import logging

from prometheus_client import Counter

from gpuhold.rules.cache.errors import Activity

log = logging.getLogger(__name__)

_ERRORS = Counter("gpuhold_internal_errors", "Errors in the binder's own code, by what it was doing.", ["activity"])
# A series that begins at 1 shows no increase.
for _activity in Activity:
    _ERRORS.labels(_activity.value)


def log_and_count(activity: Activity, key: str, error: Exception) -> None:
    _ERRORS.labels(activity.value).inc()
    log.error("internal error; the other objects go on", extra={"activity": activity.value, "key": key}, exc_info=error)
