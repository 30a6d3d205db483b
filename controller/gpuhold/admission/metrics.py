"""Prometheus metrics of the webhooks."""

from prometheus_client import Counter

from gpuhold.api.names import Reason

# For a refusal that has none of the reasons that an order can wait for.
_INVALID = "Invalid"

_REFUSALS = Counter("gpuhold_refusals", "Requests that the webhooks refused, dry runs aside.", ["reason"])
# A series that begins at 1 shows no increase.
for _label in (_INVALID, *(each.value for each in Reason)):
    _REFUSALS.labels(_label)


def count_refusal(reason: Reason | None) -> None:
    _REFUSALS.labels(reason.value if reason else _INVALID).inc()
