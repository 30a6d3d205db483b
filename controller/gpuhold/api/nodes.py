"""Node and GPUNode."""

from datetime import datetime

from msgspec.json import Decoder

from gpuhold.api import kinds
from gpuhold.api.meta import EPOCH, Condition, Metadata, Object, Wire, find_condition
from gpuhold.api.resources import Quantities, extended_units
from gpuhold.api.scheduling import Taint

# These only repeat `unschedulable` and the Ready condition, which have rules of their own.
_IGNORED_TAINTS = frozenset(f"node.kubernetes.io/{name}" for name in ("unschedulable", "not-ready", "unreachable"))


class Node(Object, kw_only=True, frozen=True):
    """Has no heartbeat times, so a heartbeat is not a change."""

    kind = kinds.NODE
    labels: dict[str, str] = {}
    unready_since: datetime | None = None
    cordoned: bool = False
    taints: tuple[Taint, ...] = ()
    allocatable: dict[str, int] = {}
    capacity: dict[str, int] = {}

    @property
    def ready(self) -> bool:
        return self.unready_since is None

    @property
    def schedulable(self) -> bool:
        return self.ready and not self.cordoned


class _NodeSpec(Wire, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class _NodeStatus(Wire, frozen=True):
    allocatable: Quantities = {}
    capacity: Quantities = {}
    conditions: tuple[Condition, ...] = ()


class _Node(Wire, frozen=True):
    metadata: Metadata
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = _NodeStatus()


_nodes = Decoder(_Node)


def decode_node(raw: bytes) -> Node:
    wire = _nodes.decode(raw)
    ready = find_condition(wire.status.conditions, "Ready") or Condition("Ready", "Unknown")
    since = ready.last_transition_time or wire.metadata.creation_timestamp or EPOCH
    return Node(
        **wire.metadata.identity(),
        labels=wire.metadata.labels,
        unready_since=None if ready.status == "True" else since,
        cordoned=wire.spec.unschedulable,
        taints=tuple(
            taint
            for taint in wire.spec.taints
            if taint.effect != "PreferNoSchedule" and taint.key not in _IGNORED_TAINTS
        ),
        allocatable=extended_units(wire.status.allocatable),
        capacity=extended_units(wire.status.capacity),
    )


class GPUNode(Object, kw_only=True, frozen=True):
    kind = kinds.GPU_NODE
    resource_names: tuple[str, ...] = ()
    usable: dict[str, int] = {}
    expected: dict[str, int] = {}
    conditions: tuple[Condition, ...] = ()


class _Degraded(Wire, frozen=True):
    resource_name: str
    usable: int


class _GPUNodeStatus(Wire, frozen=True):
    resource_names: tuple[str, ...] = ()
    degraded: tuple[_Degraded, ...] = ()
    expected: dict[str, int] = {}
    conditions: tuple[Condition, ...] = ()


class _GPUNode(Wire, frozen=True):
    metadata: Metadata
    status: _GPUNodeStatus = _GPUNodeStatus()


_gpu_nodes = Decoder(_GPUNode)


def decode_gpu_node(raw: bytes) -> GPUNode:
    wire = _gpu_nodes.decode(raw)
    return GPUNode(
        **wire.metadata.identity(),
        resource_names=wire.status.resource_names,
        usable={entry.resource_name: entry.usable for entry in wire.status.degraded},
        expected=wire.status.expected,
        conditions=wire.status.conditions,
    )
