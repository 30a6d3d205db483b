"""What the API server has counted of its own work, which needs neither an audit log nor the binder's word."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.parser import text_string_to_metric_families

from lab.control_plane import ControlPlane

_WRITE_VERBS = ("POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION")


def writes(plane: ControlPlane) -> Counter[str]:
    """By resource, refused ones too. Dry runs and questions about rights store nothing, and Leases are left out."""
    counts: Counter[str] = Counter()
    for labels, count in _samples(plane, "apiserver_request_total"):
        is_stored = not labels["dry_run"] and labels["group"] != "authorization.k8s.io"
        if labels["verb"] in _WRITE_VERBS and is_stored and labels["resource"] != "leases":
            counts[labels["resource"]] += count
    return counts


def webhook_calls(plane: ControlPlane) -> int:
    return sum(count for _, count in _samples(plane, "apiserver_admission_webhook_request_total"))


def _samples(plane: ControlPlane, metric: str) -> Iterator[tuple[dict[str, str], int]]:
    lines = (line for line in plane.api.request("GET", "/metrics").splitlines() if line.startswith(f"{metric}{{"))
    for family in text_string_to_metric_families("\n".join(lines)):
        yield from ((each.labels, int(each.value)) for each in family.samples)
