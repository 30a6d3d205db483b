import pytest

from gpuhold_host.inventory import describe
from gpuhold_host.kubelet import KubeletView, PluginDevice, Pod
from lab.sysfs import Sysfs


@pytest.fixture
def sysfs(tmp_path):
    return Sysfs(tmp_path)


@pytest.fixture
def facts_of(sysfs):
    """Facts, given the IDs that kubelet offers by resource name, and likewise those held by each "namespace/pod"."""

    def devices(ids_by_resource):
        return frozenset(PluginDevice(name, str(each)) for name, ids in ids_by_resource.items() for each in ids)

    def facts(offered=None, held=None):
        pods = {Pod(*pod.split("/")): devices(ids) for pod, ids in (held or {}).items()}
        return describe(str(sysfs.sys), str(sysfs.proc), KubeletView(devices(offered or {}), pods)).facts

    return facts


@pytest.fixture
def column(facts_of):
    """One fact of every device, in order of address."""
    return lambda name, offered=None, held=None: [each[name] for each in facts_of(offered, held)["devices"]]
