"""Decide which functions move to or from vfio-pci, and every reason not to. Nothing here writes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .pci import Bus, Function, Gpu
from .sysfs import link_name, read_table, read_text
from .vfio_selection import Selection, select, summary
from .vfio_users import Users
from .vfio_variants import VFIO_PCI, Variants

OVERRIDES = "/etc/driverctl.d"


@dataclass(frozen=True)
class Binding:
    """A function's driver, the override that the kernel has for it, and the one that driverctl applies at boot."""

    driver: str | None
    override: str | None
    saved: str | None


@dataclass(frozen=True)
class Step:
    """Make `saved` the function's driver from the next boot on and, with `rebind`, now. None is the host's choice."""

    address: str
    before: Binding
    saved: str | None
    rebind: bool

    @property
    def changes(self) -> bool:
        return self.rebind or self.saved != self.before.saved


@dataclass
class Plan:
    steps: dict[str, Step] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def changes(self) -> list[Step]:
        return [step for step in self.steps.values() if step.changes]


def read_binding(bus: Bus, address: str, overrides: str) -> Binding:
    override = read_text(f"{bus.path(address)}/driver_override")
    return Binding(
        link_name(f"{bus.path(address)}/driver"),
        None if override in ("", "(null)") else override,
        read_text(f"{overrides}/pci-{address}") or None,
    )


class Planner:
    def __init__(self, bus: Bus, procfs: str, users: Users, overrides: str = OVERRIDES) -> None:
        self._bus, self._procfs, self._users, self._overrides = bus, procfs, users, overrides
        self._variants = Variants(bus, procfs)

    def bind(self, entries: Iterable[str]) -> Plan:
        selection, plan = self._begin(entries)
        for address in selection.other_addresses:
            plan.refusals.append(f"There is no GPU at {address}. {summary(self._bus)}")
        for gpu in selection.gpus.values():
            functions = self._own_functions(gpu)
            for each in functions:
                best = self._variants.driver_for(each)
                # One that is on a vfio driver keeps it, since a VM may be running.
                driver = each.driver if each.on_vfio else best
                if driver == VFIO_PCI != best:
                    plan.warnings.append(
                        f"{each.address} stays on {VFIO_PCI}, although the kernel has {best} for it. "
                        "To switch, run this with the state absent, then present."
                    )
                plan.steps[each.address] = Step(each.address, self._binding(each.address), driver, not each.on_vfio)
            if moving := [each for each in functions if not each.on_vfio]:
                plan.refusals += self._obstacles(gpu, functions)
                self._mind_users(plan, gpu, moving)
        return _without_repeats(plan)

    def release(self, entries: Iterable[str]) -> Plan:
        selection, plan = self._begin(entries)
        for address in selection.other_addresses:
            if address in self._bus.addresses:
                plan.refusals.append(f"There is no GPU at {address}. {summary(self._bus)}")
                continue
            # The card was pulled out, and its overrides would take whatever is fitted there next.
            for gone in (f"{address[:-1]}{number}" for number in range(8)):
                if gone not in self._bus.addresses and _is_vfio(self._binding(gone).saved):
                    plan.steps[gone] = Step(gone, self._binding(gone), None, False)
        for gpu in selection.gpus.values():
            moving = []
            for each in self._own_functions(gpu):
                before = self._binding(each.address)
                saved = None if _is_vfio(before.saved) else before.saved
                plan.steps[each.address] = Step(each.address, before, saved, _is_vfio(before.override))
                if _is_vfio(before.override):
                    moving.append(each)
                elif each.on_vfio:
                    plan.warnings.append(
                        f"{each.address} stays on {each.driver}, which took it without an override. "
                        "Remove its IDs from /etc/modprobe.d and the kernel's command line, then reboot."
                    )
            if moving:
                self._mind_users(plan, gpu, moving)
        return _without_repeats(plan)

    def _begin(self, entries: Iterable[str]) -> tuple[Selection, Plan]:
        selection = select(self._bus, entries)
        return selection, Plan(refusals=selection.errors, warnings=selection.warnings)

    def _binding(self, address: str) -> Binding:
        return read_binding(self._bus, address, self._overrides)

    def _group(self, gpu: Gpu) -> list[str]:
        return [] if gpu.iommu_group is None else self._bus.group_members(gpu.iommu_group)

    def _own_functions(self, gpu: Gpu) -> list[Function]:
        """The GPU and its audio, USB and serial functions in the same group. VFs share a slot, but are strangers."""
        others = (self._bus.function(each) for each in self._group(gpu) if each != gpu.address and not gpu.parent)
        return [
            gpu,
            *(
                each
                for each in others
                if each and each.slot == gpu.slot and not each.is_bridge and not (isinstance(each, Gpu) and each.parent)
            ),
        ]

    def _obstacles(self, gpu: Gpu, own: list[Function]) -> Iterator[str]:
        bus = self._bus
        if gpu.iommu_group is None:
            yield f"The IOMMU is off. {self._iommu_fix()} Then reboot, and run this again."
        if not gpu.responding:
            yield f"{gpu.address} has fallen off the bus, or does not answer. Power-cycle the host first."
        if gpu.vfs:
            yield f"{gpu.address} has {gpu.vfs} VFs enabled. Disable them first, with sriov_numvfs or sriov-manage."
        if gpu.address in bus.mdev_parents.values() or gpu.vgpu_type:
            yield f"{gpu.address} carries vGPUs. Remove them first."
        if not gpu.on_vfio and read_text(f"{bus.path(gpu.address)}/boot_vga") == "1":
            yield f"{gpu.address} is the boot display. Make another adapter the primary one in the firmware first."
        strangers = []
        for address in sorted(set(self._group(gpu)) - {each.address for each in own}):
            other = bus.function(address)
            if other is None or not other.is_bridge:
                strangers.append(f"{address} ({other.driver or 'no driver' if other else 'unreadable'})")
        if strangers:
            yield (
                f"{gpu.address} shares IOMMU group {gpu.iommu_group} with {', '.join(strangers)}. "
                "Enable ACS in the firmware, or move the card to an isolated slot."
            )

    def _iommu_fix(self) -> str:
        arguments = read_text(f"{self._procfs}/cmdline").split()
        if off := [each for each in arguments if each in ("iommu=off", "intel_iommu=off", "amd_iommu=off")]:
            return f"Remove the kernel argument {' and '.join(off)}; an Intel CPU also needs intel_iommu=on."
        vendor = read_table(f"{self._procfs}/cpuinfo").get("vendor_id")
        if vendor == "AuthenticAMD":
            return "Enable AMD-Vi (IOMMU) in the firmware; the kernel then uses it without an argument."
        if "intel_iommu=on" in arguments:
            return "The kernel argument intel_iommu=on is set, so enable VT-d in the firmware."
        if vendor == "GenuineIntel":
            return "Enable VT-d in the firmware, and add the kernel argument intel_iommu=on."
        return "Enable it in the firmware and, on an Intel CPU, add the kernel argument intel_iommu=on."

    def _mind_users(self, plan: Plan, gpu: Gpu, moving: list[Function]) -> None:
        plan.refusals += self._users.objections(gpu, moving)
        if resource_name := self._users.offered_as(gpu):
            plan.warnings.append(
                f"{gpu.address} is offered as {resource_name}. Without it, claims on this node may move or be lost."
            )


def _is_vfio(driver: str | None) -> bool:
    return "vfio" in (driver or "")


def _without_repeats(plan: Plan) -> Plan:
    return Plan(plan.steps, list(dict.fromkeys(plan.refusals)), list(dict.fromkeys(plan.warnings)))
