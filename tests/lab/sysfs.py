"""Build the parts of /sys and /proc that describe a server's PCI devices, laid out as Linux does."""

import os
import shutil
import uuid
from pathlib import Path

GPU_3D, VGA, DISPLAY, ACCELERATOR = "030200", "030000", "038000", "120000"
AUDIO, USB, SERIAL, BRIDGE, NVSWITCH, ETHERNET = "040300", "0c0330", "0c8000", "060400", "068000", "020000"


def _link(link, target):
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    # The kernel's links end in their target's name, even when it is an ancestor.
    link.symlink_to(Path(os.path.relpath(target.parent, link.parent), target.name))


def _write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{value}\n")


class Sysfs:
    """`root`/sys and `root`/proc. A tree that is already there is kept, and can be changed."""

    def __init__(self, root):
        self.sys = Path(root).resolve() / "sys"
        self.proc = self.sys.with_name("proc")
        (self.sys / "bus/pci/devices").mkdir(parents=True, exist_ok=True)
        self.proc.mkdir(exist_ok=True)
        # Or the list of the machine that runs the tests would name the cards.
        self.pci_ids = self.sys.with_name("usr") / "share/misc/pci.ids"
        self.pci_ids.parent.mkdir(parents=True, exist_ok=True)
        self.pci_ids.touch()

    def path(self, address):
        return (self.sys / "bus/pci/devices" / address).resolve()

    def write(self, address, name, value):
        _write(self.path(address) / name, value)

    def add(self, address, ids, pci_class=GPU_3D, *, driver=None, group=None, numa=0):
        """Add a PCI function; `ids` is vendor:device, as in 10de:26b9."""
        vendor, device = ids.split(":")
        folder = self.sys / "devices" / f"pci{address.split(':')[0]}:00" / address
        values = {"vendor": f"0x{vendor}", "device": f"0x{device}", "class": f"0x{pci_class}", "numa_node": numa}
        for name, value in {**values, "power/runtime_status": "active"}.items():
            _write(folder / name, value)
        (folder / "config").write_bytes(bytes.fromhex(device + vendor)[::-1].ljust(64, b"\0"))
        _link(self.sys / "bus/pci/devices" / address, folder)
        self.bind(address, driver)
        self._join_group(folder, group)
        return address

    def bind(self, address, driver):
        link = self.path(address) / "driver"
        link.unlink(missing_ok=True)
        if driver:
            (self.sys / "bus/pci/drivers" / driver).mkdir(parents=True, exist_ok=True)
            _link(link, self.sys / "bus/pci/drivers" / driver)

    def add_vfs(self, pf, count, *, driver="nvidia", first_group=None):
        """Enable VFs from function 4 on. As on NVIDIA cards, they carry the card's own IDs and class."""
        card = self.path(pf)
        vendor, device, pci_class = ((card / name).read_text().strip()[2:] for name in ("vendor", "device", "class"))
        numa = (card / "numa_node").read_text().strip()
        addresses = []
        for index in range(count):
            slot, function = divmod(index + 4, 8)
            address = f"{pf.rsplit(':', 1)[0]}:{slot:02x}.{function}"
            group = None if first_group is None else first_group + index
            self.add(address, f"{vendor}:{device}", pci_class, driver=driver, group=group, numa=numa)
            (self.path(address) / "config").write_bytes(b"\xff" * 4 + bytes(60))
            _link(self.path(address) / "physfn", card)
            _link(card / f"virtfn{index}", self.path(address))
            addresses.append(address)
        self.write(pf, "sriov_totalvfs", count)
        self.write(pf, "sriov_numvfs", count)
        return addresses

    def set_vgpu_type(self, vf, type_id, name=None):
        """Give a VF a vGPU without an mdev, as on Ada and newer cards."""
        self.write(vf, "nvidia/current_vgpu_type", type_id)
        self.write(vf, "nvidia/creatable_vgpu_types", "ID    : vGPU Name" + (f"\n{type_id}  : {name}" if name else ""))

    def add_mdev(self, parent, name, *, group=None, type_id="nvidia-742"):
        """Create a mediated device and return its UUID."""
        mdev = self._uuid(f"{parent}/{len(list(self.path(parent).glob('*/mdev_type')))}")
        kind = self.path(parent) / "mdev_supported_types" / type_id
        _write(kind / "device_api", "vfio-pci")
        if name:
            _write(kind / "name", name)
        folder = self.path(parent) / mdev
        _link(folder / "mdev_type", kind)
        _link(self.sys / "bus/mdev/devices" / mdev, folder)
        self._join_group(folder, group)
        return mdev

    def load_nvidia_driver(self, address, product, version="570.86.15", minor=None):
        """Put a card on the nvidia driver and return its GPU-... UUID."""
        gpu = f"GPU-{self._uuid(address)}"
        self.bind(address, "nvidia")
        _write(self.sys / "module/nvidia/version", version)
        _write(
            self.proc / "driver/nvidia/gpus" / address / "information",
            f"Model: \t\t {product}\nGPU UUID: \t {gpu}\nVideo BIOS: \t 96.00.74.00.01\n"
            f"Bus Location: \t {address}" + ("" if minor is None else f"\nDevice Minor: \t {minor}"),
        )
        return gpu

    def unload_nvidia_driver(self):
        for folder in self.proc.glob("driver/nvidia/gpus/*"):
            self.bind(folder.name, None)
        shutil.rmtree(self.proc / "driver/nvidia")

    def add_drm_card(self, address, number):
        folder = self.path(address) / "drm" / f"card{number}"
        _link(folder / "device", self.path(address))
        _link(self.sys / "class/drm" / folder.name, folder)

    def divide_amd_card(self, address, index, mode="CPX", parts=8):
        """Partition the host's `index`th card, and return the IDs that AMD's plugin gives the partitions."""
        self.write(address, "current_compute_partition", mode)
        self.write(address, "current_memory_partition", "NPS1")
        domain, bus, _ = address.split(":")
        # The driver makes seven platform devices for each card, whatever its mode.
        names = [address, *(f"amdgpu_xcp_{7 * index + number}" for number in range(7))]
        for part, name in enumerate(names):
            minor = 128 + 8 * index + part
            folder = self.sys / "devices/platform" / name if part else self.path(address)
            (folder / f"drm/renderD{minor}").mkdir(parents=True, exist_ok=True)
            node = self.sys / f"class/kfd/kfd/topology/nodes/{2 + 8 * index + part}/properties"
            node.unlink(missing_ok=True)
            if part < parts:
                location = (int(bus, 16) << 8) + part
                _write(node, f"location_id {location}\ndomain {int(domain, 16)}\ndrm_render_minor {minor}")
        return names[:parts]

    def install_kernel(self, *aliases, release="6.14.0-lab"):
        """Give the running kernel these lines of modules.alias, beside that of vfio-pci."""
        _write(self.proc / "sys/kernel/osrelease", release)
        lines = ["alias vfio_pci:v*d*sv*sd*bc*sc*i* vfio_pci", *aliases]
        _write(self.sys.with_name("lib") / "modules" / release / "modules.alias", "\n".join(lines))

    def stop_answering(self, address):
        """The card falls off the bus, and the kernel still lists it."""
        (self.path(address) / "config").write_bytes(b"\xff" * 64)

    def remove(self, address):
        """The kernel forgets a function, with its VFs and mdevs."""
        folder = self.path(address)
        for vf in list(folder.glob("virtfn*")):
            self.remove(vf.resolve().name)
        for member in [*(kind.parent for kind in folder.glob("*/mdev_type")), folder]:
            self._leave_group(member)
            (self.sys / "bus/mdev/devices" / member.name).unlink(missing_ok=True)
        for card in folder.glob("drm/card*"):
            (self.sys / "class/drm" / card.name).unlink()
        (self.sys / "bus/pci/devices" / address).unlink()
        shutil.rmtree(folder)
        shutil.rmtree(self.proc / "driver/nvidia/gpus" / address, ignore_errors=True)

    def _uuid(self, name):
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{self.sys}/{name}"))

    def _join_group(self, folder, group):
        if group is not None:
            _link(self.sys / f"kernel/iommu_groups/{group}/devices" / folder.name, folder)
            _link(folder / "iommu_group", self.sys / f"kernel/iommu_groups/{group}")

    def _leave_group(self, folder):
        group = (folder / "iommu_group").resolve()
        if group.exists():
            (group / "devices" / folder.name).unlink()
            if not any((group / "devices").iterdir()):
                shutil.rmtree(group)
