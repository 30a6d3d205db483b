"""GPUClaim."""

from datetime import datetime

from msgspec.json import Decoder

from gpuhold.api import kinds, names, usage
from gpuhold.api.lifetimes import UNLIMITED, Lifetime, LifetimeSpec
from gpuhold.api.meta import Condition, Metadata, Object, Wire, find_condition, object_key
from gpuhold.api.names import Phase, Reason
from gpuhold.api.restores import Restorable, is_being_imported, is_from_elsewhere, restore_name
from gpuhold.api.usage import Rate


class Attachment(Wire, frozen=True, rename={"replaced_pod_uid": "replacedPodUID"}):
    uid: str = ""
    vmi: str | None = None
    pod: str | None = None
    # The launcher that the binder is deleting, after which it also deletes the VMI.
    replaced_pod_uid: str | None = None


class Rejection(Wire, frozen=True):
    node_name: str
    until: datetime
    reason: str = ""


class Earmark(Wire, frozen=True, omit_defaults=True):
    node_name: str
    units: int
    making_room: bool = False


class Period(Wire, frozen=True, rename={"since": "from"}):
    since: datetime
    until: datetime
    price: Rate | None = None


class ClaimStatus(Restorable, frozen=True):
    """None is sent as null, which is how a merge patch removes a field."""

    phase: Phase | None = None
    node_name: str | None = None
    resource_name: str | None = None
    attached_to: Attachment | None = None
    bound_at: datetime | None = None
    held_since: datetime | None = None
    held_until: datetime | None = None
    hold_number: int | None = None
    recorded_hold: int | None = None
    rejected_nodes: tuple[Rejection, ...] | None = None
    conditions: tuple[Condition, ...] = ()
    deleted_in_use: bool | None = None
    price: Rate | None = None
    # Where the hold's present period began, if that is not its first; and the one before, until that has its record.
    billed_from: datetime | None = None
    closed_period: Period | None = None
    earmarks: tuple[Earmark, ...] | None = None
    runs_anywhere: bool | None = None
    # Set by an import, until the binder has adopted the status: the last time at which it was known to be true.
    exported_at: datetime | None = None

    @property
    def holds(self) -> bool:
        return self.phase is Phase.BOUND or self.phase is Phase.ATTACHED

    @property
    def in_budgets(self) -> bool:
        """Budgets count a claim from its first hold, also while it is Lost."""
        return self.holds or self.phase is Phase.LOST


class Origin(Wire, frozen=True):
    """The consumer that a template claim was made for."""

    uid: str
    is_vmi: bool
    controller_uid: str


class Claim(Object, kw_only=True, frozen=True):
    kind = kinds.CLAIM
    class_name: str
    count: int = 1
    node_selector: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    origin: Origin | None = None
    # A template claim whose node the scheduler chooses.
    on_demand: bool = False
    # An on-demand claim that only bills its pod. Whatever its status says, it keeps no units from anyone.
    spot: bool = False
    # For a block: its reservation's key, and the batch in which it was ordered.
    reservation: str = ""
    batch: str = ""
    lifetime: Lifetime = UNLIMITED
    # A status that came from a backup and has not been adopted yet. Meanwhile `status` is empty.
    restored: ClaimStatus | None = None
    # Whether a restore has marked it, and whether that is an import which has yet to write its status.
    from_backup: bool = False
    importing: bool = False
    status: ClaimStatus = ClaimStatus()

    @property
    def holds(self) -> bool:
        return self.status.holds

    @property
    def is_order(self) -> bool:
        """Whether it has yet to pass the order checks and get its first node."""
        return self.status.phase is None or self.status.phase is Phase.PENDING

    @property
    def expired(self) -> bool:
        return self.status.phase is Phase.EXPIRED

    @property
    def usage_type(self) -> str:
        return usage.SPOT if self.spot else usage.ON_DEMAND if self.origin else usage.HELD

    @property
    def lost(self) -> bool:
        return self.status.phase is Phase.LOST

    @property
    def node(self) -> str:
        return self.status.node_name or ""

    @property
    def resource(self) -> str:
        return self.status.resource_name or ""

    @property
    def consumer_uid(self) -> str:
        return self.status.attached_to.uid if self.status.attached_to else ""

    @property
    def has_finalizer(self) -> bool:
        return names.CLAIM_FINALIZER in self.finalizers

    @property
    def waiting(self) -> Condition | None:
        return find_condition(self.status.conditions, names.WAITING)

    @property
    def says_card_failed(self) -> bool:
        ready = find_condition(self.status.conditions, names.READY)
        return ready is not None and ready.reason == names.CARD_FAILED

    def waits_for(self, reason: Reason) -> bool:
        return (waiting := self.waiting) is not None and waiting.reason == reason


class _Spec(LifetimeSpec, frozen=True):
    class_name: str
    count: int = 1
    node_selector: dict[str, str] = {}
    spot: bool = False


class _Claim(Wire, frozen=True):
    metadata: Metadata
    spec: _Spec
    status: ClaimStatus = ClaimStatus()


_claims = Decoder(_Claim)


def decode_claim(raw: bytes) -> Claim:
    wire = _claims.decode(raw)
    labels, origin = wire.metadata.labels, _origin(wire.metadata)
    reservation = labels.get(names.RESERVATION_LABEL, "")
    on_demand = origin is not None and labels.get(names.ON_DEMAND_LABEL) == "true"
    is_restored = is_from_elsewhere(wire.metadata, wire.status, has_phase=wire.status.phase is not None)
    return Claim(
        **wire.metadata.identity(None if is_restored else wire.status.ordered_at),
        class_name=wire.spec.class_name,
        count=wire.spec.count,
        node_selector=wire.spec.node_selector,
        finalizers=wire.metadata.finalizers,
        origin=origin,
        on_demand=on_demand,
        spot=on_demand and wire.spec.spot,
        reservation=reservation and object_key(wire.metadata.namespace, reservation),
        batch=wire.metadata.annotations.get(names.BATCH_ANNOTATION, ""),
        lifetime=wire.spec.lifetime(),
        restored=wire.status if is_restored else None,
        from_backup=bool(restore_name(wire.metadata)),
        importing=is_being_imported(wire.metadata) and not wire.status.phase,
        status=ClaimStatus() if is_restored else wire.status,
    )


def _origin(metadata: Metadata) -> Origin | None:
    if metadata.labels.get(names.TEMPLATE_LABEL) != "true":
        return None
    annotations = metadata.annotations
    return Origin(
        uid=annotations.get(names.CONSUMER_UID_ANNOTATION, ""),
        is_vmi=annotations.get(names.CONSUMER_KIND_ANNOTATION) == kinds.VMI.name,
        controller_uid=annotations.get(names.CONTROLLER_UID_ANNOTATION, ""),
    )


def usage_record_name(claim: Claim, period: Period | None = None) -> str:
    """That of the hold's last record, or of the one for a period that has ended before the hold."""
    return f"{claim.uid}-{claim.status.hold_number}" + (f"-{period.until:%Y%m%d}" if period else "")
