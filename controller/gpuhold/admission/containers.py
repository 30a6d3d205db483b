"""Which container of a pod gets the GPUs."""

from collections import Counter
from collections.abc import Sequence

from msgspec import convert

from gpuhold.admission.review import DeniedError, Json, section
from gpuhold.api import names
from gpuhold.api.meta import Metadata
from gpuhold.api.pods import PodSpec

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
# Service meshes and their like inject these, some of them ahead of the pod's own containers.
_PROXIES = frozenset(
    [
        *("istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane", "envoy", "envoy-sidecar", "queue-proxy"),
        *("oauth-proxy", "oauth2-proxy", "kube-rbac-proxy", "cloud-sql-proxy", "cloudsql-proxy", "daprd"),
        "vault-agent",
    ]
)


def give_gpus(metadata: Metadata, spec: Json, held: Counter[str], source: str) -> None:
    """Keep GPU limits that the user wrote. The chosen container, if it has none, gets what the others leave."""
    typed = convert(spec, PodSpec)
    asked = [each.requests for each in typed.containers]
    chosen = _choose(metadata, [each.name for each in typed.containers], [bool(each & held) for each in asked], source)
    sidecars = [each.requests for each in typed.init_containers if each.restart_policy == "Always"]
    for resource, units in held.items():
        left = units - sum(each[resource] for each in asked + sidecars)
        if left > 0 and not asked[chosen][resource]:
            for side in ("limits", "requests"):
                section(spec["containers"][chosen], "resources", side)[resource] = str(left)


def _choose(metadata: Metadata, known: Sequence[str], asks_for_gpus: Sequence[bool], source: str) -> int:
    if not known:
        raise DeniedError(f"the pod has no container to give {source} to; add one")
    if annotated := metadata.annotations.get(names.CONTAINER_ANNOTATION, "").strip().lower():
        if annotated not in known:
            raise DeniedError(
                f"annotation {names.CONTAINER_ANNOTATION} gives {source} to container {annotated[:80]!r}, "
                f"which the pod lacks; name one of {', '.join(known)}"
            )
        return known.index(annotated)
    default = metadata.annotations.get(_DEFAULT_CONTAINER, "").strip().lower()

    def rank(index: int) -> tuple[bool, bool, bool]:
        return not asks_for_gpus[index], known[index] != default, known[index] in _PROXIES

    return min(range(len(known)), key=rank)
