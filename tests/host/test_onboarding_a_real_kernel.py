"""One emulated server, from bare to passthrough-ready and back. The tests are its story, and run in order."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest

from lab import objects
from lab.ansible import CHECKOUT, Ansible
from lab.binder import external_mode
from lab.control_plane import ControlPlane
from lab.guest import CARD, CARD_AUDIO, CROWDED_CARD, NAME, NEIGHBOUR, Guest
from lab.kubelet import Kubelet
from lab.ports import free_port
from lab.waiting import eventually, wait_for

pytestmark = pytest.mark.timeout(1800)

UNIT = "gpu-node-agent"
RESOURCE = "amd.com/gpu"
HOST_DRIVERS = [None, "snd_hda_intel"]
PATIENCE = 300


@pytest.fixture(scope="module")
def folder(request):
    made = Path(tempfile.mkdtemp(prefix="gpuhold-"))
    yield made
    if not request.session.testsfailed:
        shutil.rmtree(made)


@pytest.fixture(scope="module")
def guest(folder):
    with Guest(folder / "guest") as booted:
        # Under emulation, compiling every installed module takes many minutes.
        booted.run("cat > /etc/pip.conf", "[install]\ncompile = false\n")
        yield booted


@pytest.fixture(scope="module")
def plane(folder, guest):
    with ControlPlane(folder) as started:
        started.api.create(objects.node(NAME))
        yield started


@pytest.fixture(scope="module")
def kubelet():
    with Kubelet() as started:
        yield started


@pytest.fixture(scope="module")
def ansible(folder, guest, plane, kubelet):
    guest.join(plane, kubelet.socket)
    runner = Ansible(folder / "ansible", plane.kubeconfig, timeout=1200)
    runner.variables |= external_mode(free_port())
    # Under another name than its Node's, as hosts in an inventory often are.
    runner.hosts["server"] = guest.variables | {
        "agent_mode": "systemd",
        "agent_wheelhouse": CHECKOUT / "wheelhouse",
        "agent_interval": "10s",
        "passthrough_gpus": ["01:00.0"],
        # The guest's own Python has no grpcio.
        "passthrough_ask_kubelet": False,
    }
    runner.playbook("gpuhold.k8s.install")
    return runner


def drivers(guest):
    return [guest.driver(CARD), guest.driver(CARD_AUDIO)]


def reported(plane):
    status = (plane.api.find("GPUNode", NAME) or {}).get("status", {})
    return next((device for device in status.get("devices", []) if device["pciAddress"] == CARD), {})


def refusals(ansible, guest, held_open, **arguments):
    guest.run(f"systemd-run --unit=holder --service-type=exec --property=StandardInput=file:{held_open} sleep 3600")
    try:
        return ansible.module("gpuhold.k8s.gpu_vfio", arguments, "-b", host="server", check=False).result["refusals"]
    finally:
        guest.run("systemctl stop holder")


def test_its_display_devices_are_reported(ansible):
    ansible.playbook("gpuhold.k8s.inventory", variables={"gpu_report_file": "fleet.json"})
    rows = json.loads((ansible.folder / "fleet.json").read_text())
    assert [(row["pci_addresses"], row["model"], row["driver"]) for row in rows] == [
        ([CARD, CROWDED_CARD], "1002-5046", None)
    ]


def test_an_open_card_a_shared_group_and_an_unasked_kubelet_are_refused(ansible, guest):
    unasked, in_use, crowded = refusals(ansible, guest, "/dev/snd/controlC0", gpus=[CARD, CROWDED_CARD])
    assert "python3-grpcio" in unasked
    assert in_use.startswith(f"{CARD_AUDIO} is in use by process")
    assert NEIGHBOUR in crowded
    assert drivers(guest) == HOST_DRIVERS


def test_onboarding_binds_the_card_and_the_agent_reports_it_as_the_node(ansible, guest, plane, kubelet):
    ansible.playbook("gpuhold.k8s.onboard")
    assert drivers(guest) == ["vfio-pci"] * 2

    # Only the running unit can see this change.
    kubelet.offer(RESOURCE, [reported(plane)["iommuGroup"]])
    wait_for(lambda: reported(plane).get("resourceName") == RESOURCE, "the agent's report", PATIENCE)
    assert reported(plane)["driver"] == "vfio-pci"
    writes = [each for each in plane.writes() if each.get("objectRef", {}).get("resource") == "gpunodes"]
    assert {each["user"]["username"] for each in writes} == {f"system:node:{NAME}"}


def test_a_second_run_changes_nothing(ansible, guest):
    process = guest.run(f"systemctl show --value --property=MainPID {UNIT}")
    assert ansible.playbook("gpuhold.k8s.onboard").changed == 0
    assert guest.run(f"systemctl show --value --property=MainPID {UNIT}") == process != "0"


def test_the_binding_and_the_agent_outlast_a_reboot(guest, plane):
    guest.reboot()
    eventually(lambda: drivers(guest) == ["vfio-pci"] * 2, PATIENCE)
    plane.api.delete("GPUNode", NAME)
    wait_for(lambda: reported(plane).get("driver") == "vfio-pci", "the agent to write again", PATIENCE)


def test_a_card_whose_vfio_group_is_open_is_not_given_back(ansible, guest, plane):
    group = f"/dev/vfio/{reported(plane)['iommuGroup']}"
    assert "is in use by process" in refusals(ansible, guest, group, gpus=[CARD], state="absent", ask_kubelet=False)[0]


def test_all_of_it_can_be_undone(ansible, guest, plane):
    ansible.playbook("gpuhold.k8s.onboard", variables={"passthrough_state": "absent"})
    ansible.playbook("gpuhold.k8s.offboard", "--limit", "server")
    assert drivers(guest) == HOST_DRIVERS
    assert guest.run("find /etc/driverctl.d /opt -mindepth 1; find /etc/systemd -name 'gpu*'") == ""
    assert guest.run(f"systemctl is-active {UNIT} || true") == "inactive"
    assert plane.api.find("GPUNode", NAME) is None
