"""KubeVirt's kinds."""

from typing import Any

from msgspec.json import decode

from gpuhold.api import kinds, names
from gpuhold.api.meta import Condition, Metadata, Object, Wire, find_condition, object_key
from gpuhold.api.pods import Consumer
from gpuhold.api.references import Reference, references_of


class _DataVolume(Wire, frozen=True):
    # Its volume claim has the same name.
    name: str = ""


class _ClaimName(Wire, frozen=True):
    claim_name: str = ""


class _Ephemeral(Wire, frozen=True):
    persistent_volume_claim: _ClaimName = _ClaimName()


class _Volume(Wire, frozen=True):
    data_volume: _DataVolume = _DataVolume()
    persistent_volume_claim: _ClaimName = _ClaimName()
    ephemeral: _Ephemeral = _Ephemeral()


class _VMISpec(Wire, frozen=True):
    volumes: tuple[_Volume, ...] = ()
    node_selector: dict[str, Any] | None = None
    affinity: dict[str, Any] | None = None

    @property
    def selects_nodes(self) -> bool:
        return bool(self.node_selector or self.affinity)

    def volume_claims(self, namespace: str) -> tuple[str, ...]:
        found = (
            each.data_volume.name
            or each.persistent_volume_claim.claim_name
            or each.ephemeral.persistent_volume_claim.claim_name
            for each in self.volumes
        )
        return tuple(object_key(namespace, name) for name in found if name)


class VMI(Consumer, kw_only=True, frozen=True):
    kind = kinds.VMI
    has_started: bool = False
    volume_claims: tuple[str, ...] = ()
    selects_nodes: bool = False


class _Status(Wire, frozen=True):
    phase: str = ""
    node_name: str = ""


class _VMI(Wire, frozen=True):
    metadata: Metadata
    spec: _VMISpec = _VMISpec()
    status: _Status = _Status()


def decode_vmi(raw: bytes) -> VMI:
    wire = decode(raw, type=_VMI)
    return VMI(
        **wire.metadata.identity(),
        references=references_of(wire.metadata),
        controller=wire.metadata.controller,
        finished=wire.status.phase in ("Succeeded", "Failed"),
        has_started=bool(wire.status.node_name),
        volume_claims=wire.spec.volume_claims(wire.metadata.namespace),
        selects_nodes=wire.spec.selects_nodes,
    )


class VM(Object, kw_only=True, frozen=True):
    kind = kinds.VM
    references: tuple[Reference, ...] = ()
    claim_keys: tuple[str, ...] = ()
    run_strategy: str = ""
    volume_claims: tuple[str, ...] = ()
    selects_nodes: bool = False
    # While KubeVirt fails to create its VMI. The time and the message stay those of the first failure in a row.
    refusal: Condition | None = None
    # The value of the annotation with which the binder last woke it.
    woken: str = ""


class _TemplateMetadata(Wire, frozen=True):
    """The API server stores this as it was typed, nulls included."""

    labels: dict[str, str | None] | None = None
    annotations: dict[str, str | None] | None = None

    def references(self) -> tuple[Reference, ...]:
        labels = {key: value or "" for key, value in (self.labels or {}).items()}
        annotations = {key: value or "" for key, value in (self.annotations or {}).items()}
        return references_of(Metadata(labels=labels, annotations=annotations))


class _Template(Wire, frozen=True):
    metadata: _TemplateMetadata | None = None
    spec: _VMISpec = _VMISpec()


class _VMSpec(Wire, frozen=True):
    template: _Template = _Template()
    run_strategy: str = ""
    running: bool = False


class _VMStatus(Wire, frozen=True):
    # Whether it has a VMI.
    created: bool = False
    conditions: tuple[Condition, ...] = ()


class _VM(Wire, frozen=True):
    metadata: Metadata
    spec: _VMSpec = _VMSpec()
    status: _VMStatus = _VMStatus()


def decode_vm(raw: bytes) -> VM | None:
    wire = decode(raw, type=_VM)
    template, namespace = wire.spec.template, wire.metadata.namespace
    references = template.metadata.references() if template.metadata else ()
    if not references:
        return None
    failure = find_condition(wire.status.conditions, "Failure")
    is_refused = failure and (failure.status, failure.reason) == ("True", "FailedCreate") and not wire.status.created
    return VM(
        **wire.metadata.identity(),
        references=references,
        claim_keys=tuple(object_key(namespace, each.claim) for each in references if each.claim),
        run_strategy=wire.spec.run_strategy or ("Always" if wire.spec.running else "Halted"),
        volume_claims=template.spec.volume_claims(namespace),
        selects_nodes=template.spec.selects_nodes,
        refusal=failure if is_refused else None,
        woken=wire.metadata.annotations.get(names.WOKEN_ANNOTATION, ""),
    )


class KubeVirt(Object, kw_only=True, frozen=True):
    kind = kinds.KUBEVIRT
    # None without a permittedHostDevices table, when KubeVirt checks nothing.
    permitted: frozenset[str] | None = None
    gpu_names: frozenset[str] = frozenset()


class _Device(Wire, frozen=True):
    resource_name: str = ""
    pci_vendor_selector: str = ""


class _Table(Wire, frozen=True):
    pci_host_devices: tuple[_Device, ...] = ()
    mediated_devices: tuple[_Device, ...] = ()
    usb: tuple[_Device, ...] = ()


class _Configuration(Wire, frozen=True):
    permitted_host_devices: _Table | None = None


class _KubeVirtSpec(Wire, frozen=True):
    configuration: _Configuration = _Configuration()


class _KubeVirt(Wire, frozen=True):
    metadata: Metadata
    spec: _KubeVirtSpec = _KubeVirtSpec()


def decode_kubevirt(raw: bytes) -> KubeVirt:
    wire = decode(raw, type=_KubeVirt)
    table = wire.spec.configuration.permitted_host_devices
    if table is None:
        return KubeVirt(**wire.metadata.identity())
    nvidia = [each for each in table.pci_host_devices if each.pci_vendor_selector.strip().lower().startswith("10de:")]
    return KubeVirt(
        **wire.metadata.identity(),
        permitted=frozenset(each.resource_name for each in table.pci_host_devices + table.mediated_devices + table.usb),
        gpu_names=frozenset(each.resource_name for each in (*nvidia, *table.mediated_devices) if each.resource_name),
    )
