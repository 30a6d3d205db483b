"""What the hoster publishes: GPUClass, GPUBudget and the settings, and the namespaces they apply to."""

from datetime import datetime, timedelta

from msgspec.json import decode

from gpuhold.api import kinds, names
from gpuhold.api.hardware import Hardware
from gpuhold.api.lifetimes import parse_duration
from gpuhold.api.meta import Condition, Metadata, Object, Wire
from gpuhold.api.scheduling import LabelSelector, Toleration
from gpuhold.api.usage import GPUHours, Meter, Price


class _DevicePlugin(Wire, frozen=True):
    resource_name: str


class _Source(Wire, frozen=True):
    device_plugin: _DevicePlugin


class ClassSpec(Wire, frozen=True):
    source: _Source
    mode: str
    vendor: str = ""
    model: str = ""
    profile: str = ""
    max_count: int | None = None
    on_cordon: str = "Move"
    placement: str = "Pack"
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    runtime_class_name: str = ""
    hardware: Hardware | None = None
    default: bool = False
    price: Price | None = None
    spot: bool = False
    earmark_after: str = ""
    make_room: bool = False


class PlaceInLine(Wire, frozen=True, omit_defaults=True):
    """A waiting order, as every tenant may see it."""

    since: datetime
    units: int
    priority: int = 0
    lost: bool = False
    earmarks: bool = False


class ClassStatus(Wire, frozen=True):
    free: int | None = None
    max_free_per_node: int | None = None
    conditions: tuple[Condition, ...] = ()
    resource_name: str | None = None
    former_resource_names: tuple[str, ...] | None = None
    queue: tuple[PlaceInLine, ...] | None = None


class GPUClass(Object, kw_only=True, frozen=True):
    kind = kinds.CLASS
    spec: ClassSpec
    finalizers: tuple[str, ...] = ()
    status: ClassStatus = ClassStatus()

    @property
    def resource(self) -> str:
        return self.spec.source.device_plugin.resource_name

    @property
    def former_resources(self) -> set[str]:
        """Includes the name from before a change that the binder has not reported yet."""
        seen = (self.status.resource_name, *(self.status.former_resource_names or ()))
        return {name for name in seen if name and name != self.resource}

    @property
    def max_count(self) -> int:
        return self.spec.max_count or (1 if self.spec.mode == "vgpu" else names.MAX_UNITS)

    @property
    def earmark_after(self) -> timedelta | None:
        return parse_duration(self.spec.earmark_after) if self.spec.earmark_after else None

    @property
    def makes_room(self) -> bool:
        return self.spec.make_room and self.spec.on_cordon == "Move"

    @property
    def has_finalizer(self) -> bool:
        return names.CLASS_FINALIZER in self.finalizers


class _Class(Wire, frozen=True):
    metadata: Metadata
    spec: ClassSpec
    status: ClassStatus = ClassStatus()


def decode_class(raw: bytes) -> GPUClass:
    wire = decode(raw, type=_Class)
    return GPUClass(**wire.metadata.identity(), spec=wire.spec, finalizers=wire.metadata.finalizers, status=wire.status)


class BudgetTerms(Wire, frozen=True, kw_only=True):
    """What a budget says beside its limits."""

    scope: str = "Shared"
    gpu_hours: GPUHours | None = None
    max_duration: str = ""
    max_advance: str = ""
    suspended: bool = False
    on_exhausted: str = "Block"
    priority: int | None = None


class Budget(Object, kw_only=True, frozen=True):
    kind = kinds.BUDGET
    selector: LabelSelector
    limits: dict[str, int]
    terms: BudgetTerms = BudgetTerms()
    used: dict[str, int] = {}
    # Only for a Shared budget with hours.
    hours: Meter | None = None
    exhausted: bool = False

    @property
    def is_per_namespace(self) -> bool:
        return self.terms.scope == "PerNamespace"

    @property
    def full(self) -> tuple[str, ...]:
        """The keys of the limits that are reached."""
        return tuple(sorted(key for key, limit in self.limits.items() if self.used.get(key, 0) >= limit))


class _BudgetSpec(BudgetTerms, frozen=True):
    namespace_selector: LabelSelector
    limits: dict[str, int] = {}


class _BudgetStatus(Wire, frozen=True):
    used: dict[str, int] = {}
    hours: Meter | None = None
    exhausted: bool = False


class _Budget(Wire, frozen=True):
    metadata: Metadata
    spec: _BudgetSpec
    status: _BudgetStatus = _BudgetStatus()


def decode_budget(raw: bytes) -> Budget:
    wire = decode(raw, type=_Budget)
    spec, status = wire.spec, wire.status
    return Budget(
        **wire.metadata.identity(),
        selector=spec.namespace_selector,
        limits=spec.limits,
        terms=BudgetTerms(**{name: getattr(spec, name) for name in BudgetTerms.__struct_fields__}),
        used=status.used,
        hours=status.hours,
        exhausted=status.exhausted,
    )


class Namespace(Object, kw_only=True, frozen=True):
    kind = kinds.NAMESPACE
    labels: dict[str, str] = {}


class Settings(Object, kw_only=True, frozen=True):
    kind = kinds.SETTINGS
    values: dict[str, str] = {}

    @property
    def publishes_shares(self) -> bool:
        """A leader that knows nothing of shares writes its term, and leaves the other key as it was."""
        return "term" in self.values and self.values.get("sharesTerm") == self.values["term"]

    @property
    def raw_requests(self) -> str:
        return self.values.get("rawResourceNames", names.ALLOWED)

    @property
    def is_on_demand(self) -> bool:
        return self.publishes_shares and self.raw_requests == names.ON_DEMAND


class SettingsCopy(Settings, kw_only=True, frozen=True):
    kind = kinds.CONFIG_MAP


class _Plain(Wire, frozen=True):
    metadata: Metadata
    data: dict[str, str] = {}


class _Settings(Wire, frozen=True):
    metadata: Metadata
    spec: dict[str, str] = {}


def decode_namespace(raw: bytes) -> Namespace:
    metadata = decode(raw, type=_Plain).metadata
    return Namespace(**metadata.identity(), labels=metadata.labels)


def decode_settings(raw: bytes) -> Settings:
    wire = decode(raw, type=_Settings)
    return Settings(**wire.metadata.identity(), values=wire.spec)


def decode_settings_copy(raw: bytes) -> SettingsCopy:
    wire = decode(raw, type=_Plain)
    return SettingsCopy(**wire.metadata.identity(), values=wire.data)
