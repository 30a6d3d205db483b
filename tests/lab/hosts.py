"""Simulated GPU hosts: each is a sysfs tree, a stand-in kubelet, a Node and its Ansible variables.

with l40s_host("gpu-1", folder, api) as host:
    ansible.hosts[host.name] = host.variables
"""

import sys
import tarfile
import uuid
from pathlib import Path

from lab.kubelet import Kubelet
from lab.objects import node
from lab.sysfs import ACCELERATOR, BRIDGE, ETHERNET, NVSWITCH, VGA, Sysfs

L40S = "nvidia.com/AD102GL_L40S"
NVIDIA_GPU = "nvidia.com/gpu"
A10_VGPU = "nvidia.com/NVIDIA_A10-6Q"
AMD_GPU = "amd.com/gpu"


class Host:
    """A context manager. Its files are under `folder`/`name`, where a `sys` folder may already be.

    Without `api` it has no Node and runs no pods. The Node outlives the host, as a real one does.
    Further keywords, such as `labels`, `address` and `taints`, are those of `objects.node`.
    """

    def __init__(self, name, folder, api=None, **node_options):
        self.name = name
        self.sysfs = Sysfs(Path(folder) / name)
        self.kubelet = Kubelet(api, name)
        self.cards = []  # PCI addresses
        self._api, self._node_options = api, node_options

    def __enter__(self):
        if self._api:
            self._api.create(node(self.name, **self._node_options))
        self.kubelet.start()
        return self

    def __exit__(self, *error):
        self.kubelet.__exit__(*error)

    @property
    def variables(self):
        return {
            "ansible_connection": "local",
            "ansible_python_interpreter": sys.executable,
            "gpu_sysfs": str(self.sysfs.sys),
            "gpu_procfs": str(self.sysfs.proc),
            "gpu_pod_resources_socket": str(self.kubelet.socket),
        }

    def restart_kubelet(self, *, plugins_register=True):
        self.kubelet.restart(plugins_register=plugins_register)

    def remove_card(self, index=-1):
        """A card vanishes from sysfs, and its plugin goes on offering it. Returns its address."""
        address = self.cards.pop(index)
        self.sysfs.remove(address)
        return address

    def mark_unhealthy(self, device_id):
        """`kubelet.offered(resource_name)` gives the IDs."""
        self.kubelet.set_health(device_id, False)

    def add_cards(self, count, ids, *arguments, driver):
        """Fit cards, each in an IOMMU group of its own, and return their group numbers."""
        slots = range(len(self.cards), len(self.cards) + count)
        for slot in slots:
            address = f"0000:{0x41 + slot:02x}:00.0"
            self.cards.append(self.sysfs.add(address, ids, *arguments, driver=driver, group=40 + slot, numa=slot % 2))
        return [40 + slot for slot in slots]


def bare_host(name, folder, api=None, **options):
    """A server without GPUs: a bridge, its BMC's display adapter and a network card."""
    host = Host(name, folder, api, **options)
    host.sysfs.add("0000:00:01.0", "8086:347a", BRIDGE, driver="pcieport", group=0)
    host.sysfs.add("0000:02:00.0", "1a03:2000", VGA, driver="ast", group=1)
    host.sysfs.add("0000:03:00.0", "15b3:101d", ETHERNET, driver="mlx5_core", group=2)
    return host


def l40s_host(name, folder, api=None, *, cards=4, **options):
    """L40S cards on vfio-pci, offered by IOMMU group as KubeVirt does."""
    host = bare_host(name, folder, api, **options)
    host.kubelet.offer(L40S, host.add_cards(cards, "10de:26b9", driver="vfio-pci"))
    return host


def h100_host(name, folder, api=None, *, cards=8, replicas=1, **options):
    """H100 cards on the nvidia driver, offered as nvidia.com/gpu; time-sliced when `replicas` is above 1."""
    host = bare_host(name, folder, api, **options)
    host.sysfs.add("0000:07:00.0", "10de:22a3", NVSWITCH, driver="nvidia-nvswitch", group=7)
    return _offer_for_containers(host, cards, "10de:2330", "NVIDIA H100 80GB HBM3", replicas)


def t4_host(name, folder, api=None, *, cards=2, replicas=1, **options):
    """Another model under the same resource name as `h100_host`."""
    return _offer_for_containers(bare_host(name, folder, api, **options), cards, "10de:1eb8", "Tesla T4", replicas)


def mig_ids(count):
    """IDs for MIG instances, as in `host.kubelet.offer(NVIDIA_GPU, mig_ids(56))`. They name no card."""
    return [f"MIG-{uuid.UUID(int=number)}" for number in range(count)]


def _offer_for_containers(host, cards, ids, product, replicas):
    host.add_cards(cards, ids, driver="nvidia")
    uuids = [host.sysfs.load_nvidia_driver(card, product) for card in host.cards]
    shares = [f"{uuid}::{replica}" for uuid in uuids for replica in range(replicas)]
    host.kubelet.offer(NVIDIA_GPU, shares if replicas > 1 else uuids)
    return host


def a10_vgpu_host(name, folder, api=None, *, vgpus=4, **options):
    """One A10 with an mdev on each of its VFs, offered by UUID as NVIDIA's plugin does."""
    host = bare_host(name, folder, api, **options)
    host.add_cards(1, "10de:2236", driver="nvidia")
    host.sysfs.load_nvidia_driver(host.cards[0], "NVIDIA A10")
    vfs = host.sysfs.add_vfs(host.cards[0], vgpus, first_group=100)
    mdevs = [host.sysfs.add_mdev(vf, "NVIDIA A10-6Q", group=200 + index) for index, vf in enumerate(vfs)]
    host.kubelet.offer(A10_VGPU, mdevs)
    return host


def mi300x_host(name, folder, api=None, *, cards=8, **options):
    """AMD accelerators on amdgpu, offered by PCI address."""
    host = bare_host(name, folder, api, **options)
    host.add_cards(cards, "1002:74a1", ACCELERATOR, driver="amdgpu")
    host.kubelet.offer(AMD_GPU, host.cards)
    return host


def captured_host(name, folder, api=None, *, archive, **options):
    """A real server, from a tar archive of its `sys` folder. Its mdevs are offered by type name and IOMMU group."""
    with tarfile.open(archive) as capture:
        # Trusted test data; Python has extraction filters only from 3.11.4 on.
        capture.extraction_filter = getattr(tarfile, "tar_filter", None)
        capture.extractall(Path(folder) / name)
    host = Host(name, folder, api, **options)
    for mdev in sorted(host.sysfs.sys.glob("bus/mdev/devices/*")):
        resource_name = "nvidia.com/" + (mdev / "mdev_type/name").read_text().strip().replace(" ", "_")
        host.kubelet.offer(resource_name, [*host.kubelet.offered(resource_name), (mdev / "iommu_group").resolve().name])
    return host
