"""GPUReservation."""

from datetime import datetime
from enum import Enum

from msgspec.json import Decoder

from gpuhold.api import kinds, names
from gpuhold.api.claims import Claim, Earmark
from gpuhold.api.lifetimes import UNLIMITED, Lifetime, LifetimeSpec, earliest
from gpuhold.api.meta import Condition, Metadata, Object, Wire, find_condition
from gpuhold.api.restores import Restorable, is_being_imported, is_from_elsewhere, restore_name
from gpuhold.api.scheduling import LabelSelector

MAX_REPLICAS = 4096


class ReservationPhase(str, Enum):
    PENDING = "Pending"
    SCHEDULED = "Scheduled"
    ACTIVE = "Active"
    EXPIRED = "Expired"


class BookedNode(Wire, frozen=True):
    node_name: str
    blocks: int


class ReservationStatus(Restorable, frozen=True):
    phase: ReservationPhase | None = None
    replicas: int = 0
    held_units: int = 0
    used_units: int = 0
    # Blocks are ordered in batches. The write that counts this up grants a whole batch at once.
    granted_batches: int = 0
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    # While it is Scheduled.
    booked_nodes: tuple[BookedNode, ...] | None = None
    # Once this is set, its pods and blocks are being removed, and nothing extends it any more.
    ended_at: datetime | None = None
    earmarks: tuple[Earmark, ...] | None = None
    restored_at: datetime | None = None


class Reservation(Object, kw_only=True, frozen=True):
    kind = kinds.RESERVATION
    class_name: str
    count: int = 1
    replicas: int = 1
    node_selector: dict[str, str] = {}
    pod_selector: LabelSelector = LabelSelector()
    lifetime: Lifetime = UNLIMITED
    generation: int = 0
    finalizers: tuple[str, ...] = ()
    # Whether its status came from a backup and has not been adopted yet.
    restored: bool = False
    # Whether a restore has marked it, and whether that is an import which has yet to write its blocks and status.
    from_backup: bool = False
    importing: bool = False
    status: ReservationStatus = ReservationStatus()

    @property
    def next_batch(self) -> str:
        """With the UID, so that blocks taken over from an earlier reservation of this name count as granted."""
        return f"{self.uid}/{self.status.granted_batches + 1}"

    @property
    def closed_at(self) -> datetime | None:
        """When it was deleted or expired."""
        return earliest(self.deleted, self.status.ended_at)

    @property
    def is_for_later(self) -> bool:
        """Whether it has a start of its own, and has not had its blocks yet."""
        return self.lifetime.start_at is not None and self.status.phase is not ReservationPhase.ACTIVE

    @property
    def booked_blocks(self) -> int:
        return sum(each.blocks for each in self.status.booked_nodes or ())

    @property
    def has_finalizer(self) -> bool:
        return names.RESERVATION_FINALIZER in self.finalizers

    @property
    def waiting(self) -> Condition | None:
        return find_condition(self.status.conditions, names.WAITING)

    @property
    def blocks_are_lost(self) -> bool:
        ready = find_condition(self.status.conditions, names.READY)
        return ready is not None and ready.reason == names.BLOCKS_LOST

    def as_order(self, blocks: int = 1) -> Claim:
        """A claim for the units of so many blocks, to put through the checks that claims pass."""
        return Claim(
            key=self.key,
            name=self.name,
            namespace=self.namespace,
            class_name=self.class_name,
            count=blocks * self.count,
            node_selector=self.node_selector,
        )


class _Spec(LifetimeSpec, frozen=True):
    class_name: str
    count: int = 1
    replicas: int = 1
    node_selector: dict[str, str] = {}
    pod_selector: LabelSelector = LabelSelector()


class _Reservation(Wire, frozen=True):
    metadata: Metadata
    spec: _Spec
    status: ReservationStatus = ReservationStatus()


_reservations = Decoder(_Reservation)


def decode_reservation(raw: bytes) -> Reservation:
    wire = _reservations.decode(raw)
    metadata, spec = wire.metadata, wire.spec
    is_restored = is_from_elsewhere(metadata, wire.status, has_phase=wire.status.phase is not None)
    return Reservation(
        **metadata.identity(None if is_restored else wire.status.ordered_at),
        class_name=spec.class_name,
        count=spec.count,
        replicas=spec.replicas,
        node_selector=spec.node_selector,
        pod_selector=spec.pod_selector,
        lifetime=spec.lifetime(),
        generation=metadata.generation,
        finalizers=metadata.finalizers,
        restored=is_restored,
        from_backup=bool(restore_name(metadata)),
        importing=is_being_imported(metadata) and not wire.status.phase,
        status=wire.status,
    )
