"""Node and GPUNode."""

from datetime import datetime, timedelta

from msgspec.json import Decoder

from gpuhold.api import kinds, names
from gpuhold.api.hardware import Offer
from gpuhold.api.maintenance import Maintenance, read_maintenance
from gpuhold.api.meta import EPOCH, Condition, Metadata, Object, Wire, find_condition, object_key
from gpuhold.api.resources import Quantities, extended_units
from gpuhold.api.scheduling import Taint
from gpuhold.api.shares import split_shares

# These only repeat `unschedulable` and the Ready condition, which have rules of their own.
_IGNORED_TAINTS = frozenset(f"node.kubernetes.io/{name}" for name in ("unschedulable", "not-ready", "unreachable"))
_ANNOTATIONS = (names.OWN_ANNOTATIONS, *names.KEEP_NODE_ANNOTATIONS)


class Node(Object, kw_only=True, frozen=True):
    """Has no heartbeat times, so a heartbeat is not a change."""

    kind = kinds.NODE
    labels: dict[str, str] = {}
    unready_since: datetime | None = None
    cordoned: bool = False
    # As annotated, though its time may have passed. Ask the View whether the node is under maintenance.
    maintenance: Maintenance | None = None
    taints: tuple[Taint, ...] = ()
    allocatable: dict[str, int] = {}
    capacity: dict[str, int] = {}
    # The scheduler reads the first. kubelet copies the second over it.
    shares: dict[str, int] = {}
    shares_in_capacity: dict[str, int] = {}
    # Only those that the binder may set.
    annotations: dict[str, str] = {}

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
    allocatable, shares = split_shares(extended_units(wire.status.allocatable))
    capacity, shares_in_capacity = split_shares(extended_units(wire.status.capacity))
    annotations = wire.metadata.annotations
    return Node(
        **wire.metadata.identity(),
        labels=wire.metadata.labels,
        unready_since=None if ready.status == "True" else since,
        cordoned=wire.spec.unschedulable,
        maintenance=read_maintenance(annotations.get(names.MAINTENANCE_ANNOTATION, "")),
        taints=tuple(
            taint
            for taint in wire.spec.taints
            if taint.effect != "PreferNoSchedule" and taint.key not in _IGNORED_TAINTS
        ),
        allocatable=allocatable,
        capacity=capacity,
        shares=shares,
        shares_in_capacity=shares if shares == shares_in_capacity else shares_in_capacity,
        annotations={key: annotations[key] for key in _ANNOTATIONS if key in annotations},
    )


class Cards(Wire, frozen=True):
    """The GPU functions behind one resource name."""

    resource_name: str
    pci_addresses: tuple[str, ...]
    per_card: int = 1


class GPUNode(Object, kw_only=True, frozen=True):
    kind = kinds.GPU_NODE
    # From the host. The dicts are by resource name, and the pods are keys.
    resource_names: tuple[str, ...] = ()
    usable: dict[str, int] = {}
    offers: tuple[Offer, ...] = ()
    cards: dict[str, Cards] = {}
    pods_on_missing: frozenset[str] = frozenset()
    pods_on_unhealthy: frozenset[str] = frozenset()
    # When its agent is silent, unless it renews its heartbeat first.
    heartbeat_due: datetime | None = None
    # From the binder.
    expected: dict[str, int] = {}
    stored_cards: dict[str, Cards] = {}
    conditions: tuple[Condition, ...] = ()


class _User(Wire, frozen=True):
    namespace: str = ""
    pod: str = ""

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.pod)


class _Device(Wire, frozen=True):
    pci_address: str
    resource_name: str = ""
    allocatable: int = 1
    healthy: bool = True
    used_by: _User | None = None


class _Degraded(Wire, frozen=True):
    resource_name: str
    usable: int
    used_by: tuple[_User, ...] = ()


class _Heartbeat(Wire, frozen=True):
    renew_time: datetime
    duration_seconds: int

    @property
    def due(self) -> datetime:
        return self.renew_time + timedelta(seconds=self.duration_seconds)


class _GPUNodeStatus(Wire, frozen=True):
    heartbeat: _Heartbeat | None = None
    devices: tuple[_Device, ...] = ()
    resource_names: tuple[str, ...] = ()
    offers: tuple[Offer, ...] = ()
    degraded: tuple[_Degraded, ...] = ()
    expected: dict[str, int] = {}
    cards_by_resource: tuple[Cards, ...] = ()
    conditions: tuple[Condition, ...] = ()


class _GPUNode(Wire, frozen=True):
    metadata: Metadata
    status: _GPUNodeStatus = _GPUNodeStatus()


_gpu_nodes = Decoder(_GPUNode)


def decode_gpu_node(raw: bytes) -> GPUNode:
    wire = _gpu_nodes.decode(raw)
    status = wire.status
    stored = {each.resource_name: each for each in status.cards_by_resource}
    cards = _cards(status.devices)
    return GPUNode(
        **wire.metadata.identity(),
        resource_names=status.resource_names,
        usable={entry.resource_name: entry.usable for entry in status.degraded},
        offers=status.offers,
        cards=cards,
        pods_on_missing=frozenset(user.key for entry in status.degraded for user in entry.used_by),
        pods_on_unhealthy=frozenset(each.used_by.key for each in status.devices if each.used_by and not each.healthy),
        heartbeat_due=status.heartbeat.due if status.heartbeat else None,
        expected=status.expected,
        # Nearly always the same, and then kept in memory once.
        stored_cards=cards if stored == cards else stored,
        conditions=status.conditions,
    )


def _cards(devices: tuple[_Device, ...]) -> dict[str, Cards]:
    """A name whose devices are all unhealthy has no cards: kubelet may only remember it from a plugin that is gone."""
    by_name: dict[str, list[_Device]] = {}
    for device in devices:
        if device.resource_name:
            by_name.setdefault(device.resource_name, []).append(device)
    return {
        name: Cards(name, tuple(sorted(each.pci_address for each in found)), per_card)
        for name, found in by_name.items()
        if (per_card := max(each.allocatable for each in found))
    }
