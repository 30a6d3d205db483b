"""Volumes, which can tie a pod to some nodes."""

from msgspec.json import decode

from gpuhold.api import kinds
from gpuhold.api.meta import Metadata, Object, Wire
from gpuhold.api.scheduling import NodeTerm, NodeTerms

_SELECTED_NODE = "volume.kubernetes.io/selected-node"


class VolumeClaim(Object, kw_only=True, frozen=True):
    kind = kinds.VOLUME_CLAIM
    volume: str = ""
    # Until it is bound: the node that its volume is being made for. The scheduler allows its pods no other.
    selected_node: str = ""


class Volume(Object, kw_only=True, frozen=True):
    kind = kinds.VOLUME
    terms: tuple[NodeTerm, ...] = ()


class _Affinity(Wire, frozen=True):
    required: NodeTerms = NodeTerms()


class _Spec(Wire, frozen=True):
    volume_name: str = ""
    node_affinity: _Affinity = _Affinity()


class _Either(Wire, frozen=True):
    metadata: Metadata
    spec: _Spec


def decode_volume_claim(raw: bytes) -> VolumeClaim:
    wire = decode(raw, type=_Either)
    selected_node = "" if wire.spec.volume_name else wire.metadata.annotations.get(_SELECTED_NODE, "")
    return VolumeClaim(**wire.metadata.identity(), volume=wire.spec.volume_name, selected_node=selected_node)


def decode_volume(raw: bytes) -> Volume:
    wire = decode(raw, type=_Either)
    return Volume(**wire.metadata.identity(), terms=wire.spec.node_affinity.required.node_selector_terms)
