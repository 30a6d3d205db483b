"""One real node for each test file, and a user's control node with the collection installed from its tarball."""

import pytest
from integration.conftest import api, lab_folder, pytest_runtest_makereport  # noqa: F401

from lab.ansible import CHECKOUT, Ansible
from lab.control_plane import KUBERNETES_SERVICE_ADDRESS, ControlPlane
from lab.hosts import L40S, bare_host
from lab.release import build_tarball, install_collection
from node import real_node, registry, sandbox
from node.device_plugin import DevicePlugin


def pytest_sessionstart():
    if not sandbox.inside():
        pytest.exit("These tests run only in their sandbox. Run make test-node.", returncode=2)


@pytest.fixture(scope="module")
def control_plane(lab_folder):  # noqa: F811
    with ControlPlane(
        lab_folder,
        scheduler=True,
        controller_manager=True,
        real_nodes=True,
        address=KUBERNETES_SERVICE_ADDRESS,
        port=443,
        # There is no kube-proxy, so webhooks are called at their endpoints.
        apiserver_flags=["--enable-aggregator-routing"],
    ) as plane:
        yield plane


@pytest.fixture(scope="module")
def node(control_plane):
    machine = real_node.RealNode(control_plane)
    try:
        machine.start()
        yield machine
    finally:
        machine.stop()


@pytest.fixture(scope="module")
def image_registry(control_plane):
    with registry.serving(control_plane):
        yield


@pytest.fixture(scope="module")
def host(control_plane):
    """The node's sysfs, with eight L40S cards."""
    server = bare_host(real_node.NAME, control_plane.folder)
    server.add_cards(8, "10de:26b9", driver="vfio-pci")
    yield server
    server.__exit__()


@pytest.fixture(scope="module")
def plugin(node, host):
    offering = DevicePlugin(L40S, host.cards)
    offering.register()
    yield offering
    offering.stop()


@pytest.fixture(scope="module")
def ansible(control_plane, host):
    runner = Ansible(control_plane.folder / "ansible", control_plane.kubeconfig, timeout=900)
    runner.env |= real_node.BUILDAH_ENVIRONMENT
    runner.hosts[host.name] = {}
    runner.variables |= {
        "binder_image": "localhost/gpuhold:1",
        "binder_raw_resource_names": "on-demand",
        "agent_mode": "daemonset",
        "agent_interval": "2s",
        # What only the lab needs.
        "image_base": real_node.BASE_IMAGE,
        "image_wheelhouse": CHECKOUT / "wheelhouse",
        "gpu_sysfs": host.sysfs.sys,
        "gpu_procfs": host.sysfs.proc,
    }
    return runner


@pytest.fixture(scope="module")
def collection(ansible):
    return install_collection(ansible, build_tarball(ansible))
