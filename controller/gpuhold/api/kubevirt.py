"""KubeVirt's kinds."""

from msgspec.json import decode

from gpuhold.api import kinds
from gpuhold.api.meta import Metadata, Object, Wire, object_key
from gpuhold.api.pods import Consumer
from gpuhold.api.references import references_of


class VMI(Consumer, kw_only=True, frozen=True):
    kind = kinds.VMI
    has_started: bool = False


class _Status(Wire, frozen=True):
    phase: str = ""
    node_name: str = ""


class _VMI(Wire, frozen=True):
    metadata: Metadata
    status: _Status = _Status()


def decode_vmi(raw: bytes) -> VMI:
    wire = decode(raw, type=_VMI)
    return VMI(
        **wire.metadata.identity(),
        references=references_of(wire.metadata),
        controller=wire.metadata.controller,
        finished=wire.status.phase in ("Succeeded", "Failed"),
        has_started=bool(wire.status.node_name),
    )


class VM(Object, kw_only=True, frozen=True):
    kind = kinds.VM
    claim_keys: tuple[str, ...] = ()
    run_strategy: str = ""


class _Template(Wire, frozen=True):
    metadata: Metadata = Metadata()


class _VMSpec(Wire, frozen=True):
    template: _Template = _Template()
    run_strategy: str = ""
    running: bool = False


class _VM(Wire, frozen=True):
    metadata: Metadata
    spec: _VMSpec = _VMSpec()


def decode_vm(raw: bytes) -> VM | None:
    wire = decode(raw, type=_VM)
    references = references_of(wire.spec.template.metadata)
    if not references:
        return None
    return VM(
        **wire.metadata.identity(),
        claim_keys=tuple(object_key(wire.metadata.namespace, each.claim) for each in references if each.claim),
        run_strategy=wire.spec.run_strategy or ("Always" if wire.spec.running else "Halted"),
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
