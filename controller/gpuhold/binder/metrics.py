"""Prometheus metrics."""

from prometheus_client import Counter, Histogram

from gpuhold.kube.errors import ApiError

BIND_SECONDS = Histogram(
    "gpuhold_bind_duration_seconds",
    "Time from a claim's creation to its first hold. Creation times have whole seconds.",
    buckets=(1, 2, 5, 15, 60, 300, 1800, 3600 * 6),
)
_API_ERRORS = Counter("gpuhold_api_errors", "Writes that failed, by HTTP status or as 'none' for no answer.", ["code"])


def count_api_error(error: Exception) -> None:
    _API_ERRORS.labels(str(error.status) if isinstance(error, ApiError) else "none").inc()
