"""What is watched, and how it is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gpuhold.api import catalog, claims, kinds, nodes, pods
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import Object


@dataclass(frozen=True)
class Source:
    kind: Kind
    # Returns None for an object that does not matter.
    decode: Callable[[bytes], Object | None]
    query: Mapping[str, str] = field(default_factory=dict)
    namespace: str = ""
    # Whether a cluster may lack the kind.
    optional: bool = False

    @property
    def path(self) -> str:
        return self.kind.path(self.namespace)


def sources(binder_namespace: str) -> list[Source]:
    return [
        Source(kinds.CLASS, catalog.decode_class),
        Source(kinds.BUDGET, catalog.decode_budget),
        Source(kinds.NAMESPACE, catalog.decode_namespace),
        Source(kinds.NODE, nodes.decode_node),
        Source(kinds.GPU_NODE, nodes.decode_gpu_node),
        Source(kinds.CLAIM, claims.decode_claim),
        Source(kinds.POD, pods.decode_pod),
    ]
