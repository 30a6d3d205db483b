import pytest

from lab.sysfs import AUDIO, BRIDGE, ETHERNET, NVSWITCH

CARD = "0000:41:00.0"


@pytest.mark.parametrize("driver", ["vfio-pci", "nvgrace_gpu_vfio_pci"])
@pytest.mark.parametrize("audio_driver", ["vfio-pci", "pci-stub", None])
def test_a_card_on_vfio_with_harmless_neighbours_is_ready(sysfs, column, driver, audio_driver):
    sysfs.add("0000:40:01.0", "8086:347a", BRIDGE, driver="pcieport", group=7)
    sysfs.add(CARD, "10de:1e30", driver=driver, group=7)
    sysfs.add("0000:41:00.1", "10de:10f7", AUDIO, driver=audio_driver, group=7)
    assert column("passthrough") == [{"ready": True, "blockers": []}]


@pytest.mark.parametrize(
    ("address", "pci_class", "driver"),
    [
        ("0000:41:00.1", AUDIO, "snd_hda_intel"),
        ("0000:42:00.0", ETHERNET, "ixgbe"),
        ("0000:42:00.0", NVSWITCH, "nvidia-nvswitch"),
    ],
)
def test_a_group_member_on_a_host_driver_is_named(sysfs, column, address, pci_class, driver):
    sysfs.add(CARD, "10de:1e30", driver="vfio-pci", group=7)
    sysfs.add(address, "10de:10f7", pci_class, driver=driver, group=7)
    (passthrough,) = column("passthrough")
    (blocker,) = passthrough["blockers"]
    assert not passthrough["ready"]
    assert blocker.startswith(f"{address} shares IOMMU group 7 and is on driver {driver}: bind it to vfio-pci")


def test_every_blocker_is_named_with_its_fix(sysfs, column):
    sysfs.add(CARD, "10de:26b9", driver="nouveau")
    iommu, driver = column("passthrough")[0]["blockers"]
    assert "intel_iommu=on" in iommu
    assert driver == f"{CARD} is on driver nouveau: bind it to vfio-pci"
