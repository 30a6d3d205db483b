"""The playbook on three hosts that each go down for longer than the grace period. Each run builds on the one before."""

import threading
import time
from contextlib import ExitStack

import pytest
import yaml

from lab import objects
from lab.ansible import Ansible
from lab.hosts import L40S, l40s_host
from lab.prometheus import Prometheus
from lab.waiting import eventually, wait_for
from lab.workloads import deployment

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("needs_prometheus")]

PLAYBOOK = "gpuhold.k8s.maintenance"
UNTIL = "gpu.cozystack.io/maintenance-until"
GRACE_SECONDS = 2


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True, "controller_manager": True}


@pytest.fixture(scope="module")
def binder_flags():
    return [f"--lost-capacity-grace={GRACE_SECONDS}s"]


class Power(threading.Thread):
    """Reboots a host when the user's tasks ask for it through a file."""

    def __init__(self, api, hosts, folder):
        super().__init__(daemon=True)
        self.api, self.hosts, self.folder = api, hosts, folder
        self.losing_a_card = set()
        # For each reboot: the host, the Nodes that were cordoned then, and the pods that it still had.
        self.reboots = []
        self.stopping = threading.Event()

    def run(self):
        while not self.stopping.wait(0.1):
            for name, host in self.hosts.items():
                if (request := self.folder / name).exists():
                    pods = self.api.list("Pod", fields=f"spec.nodeName={name},status.phase=Running")
                    self.reboots.append((name, cordoned(self.api), len(pods)))
                    self._reboot(host)
                    request.unlink()
                    # As on a real host, the device plugin comes a little after the login.
                    time.sleep(GRACE_SECONDS)
                    host.kubelet.register_plugins()

    def _reboot(self, host):
        host.kubelet.stop()
        down = {"conditions": [objects.ready_condition(False)], "allocatable": {L40S: "0"}}
        self.api.patch_status("Node", host.name, down)
        time.sleep(2 * GRACE_SECONDS)
        if host.name in self.losing_a_card:
            host.remove_card()
        host.restart_kubelet(plugins_register=False)
        self.api.patch_status("Node", host.name, {"conditions": [objects.ready_condition()]})


@pytest.fixture(scope="module")
def hosts(lab_folder, api, binder, ansible):
    """Each is full with one Stay claim of its own name, and a Deployment runs on that of a."""
    with ExitStack() as stack:
        hosts = {name: stack.enter_context(l40s_host(name, lab_folder, api)) for name in "abc"}
        ansible.hosts = {name: host.variables for name, host in hosts.items()}
        ansible.playbook("gpuhold.k8s.onboard")
        api.create(objects.gpu_class("l40s", onCordon="Stay"))
        api.wait_for("GPUClass", "l40s", lambda found: found["status"]["free"] == 12)
        for name in hosts:
            api.create(objects.gpu_claim(name, "l40s", 4, wait=True, nodeSelector={"kubernetes.io/hostname": name}))
            api.wait_for_phase("GPUClaim", name, "Bound", "default")
        api.create(deployment("train", ["a"], "default"))
        wait_for(lambda: running(api))
        yield hosts


@pytest.fixture(scope="module")
def power(hosts, api, ansible, lab_folder):
    folder = lab_folder / "power"
    folder.mkdir()
    request = f"{folder}/{{{{ inventory_hostname }}}}"
    tasks = [
        {"ansible.builtin.copy": {"content": "", "dest": request}},
        {"ansible.builtin.wait_for": {"path": request, "state": "absent"}},
    ]
    (ansible.folder / "reboot.yml").write_text(yaml.safe_dump(tasks))
    ansible.variables |= {"maintenance_tasks": "reboot.yml", "maintenance_return_timeout": 10}
    thread = Power(api, hosts, folder)
    thread.start()
    yield thread
    thread.stopping.set()
    thread.join()


@pytest.fixture(scope="module")
def alerts(hosts, binder, lab_folder):
    """Gives the installation's alerts that have been pending or firing since the hosts were set up."""
    offline = Ansible(lab_folder / "offline")
    variables = {"binder_image": "example.com/gpuhold:1", "binder_monitoring": "always", "binder_long_wait_seconds": 5}
    offline.playbook("gpuhold.k8s.render", variables=variables)
    manifests = yaml.safe_load_all((offline.folder / "gpuhold-manifests/2-binder.yaml").read_text())
    rules = lab_folder / "rules.yml"
    rules.write_text(yaml.safe_dump(next(each["spec"] for each in manifests if each["kind"] == "PrometheusRule")))
    with Prometheus(lab_folder, binder.metrics_port, rules) as server:
        server.wait_for_scrape()
        wait_for(lambda: not server.query("ALERTS"))
        # On a busy machine a scrape can time out, and that looks like a missing leader.
        yield lambda: {
            labels["alertname"]
            for labels, _ in server.query('count_over_time(ALERTS{alertname!="GPUHoldNoLeader"}[1h])')
        }


@pytest.fixture(scope="module")
def first_holds(hosts, api):
    return holds(api)


def holds(api):
    fields = ("nodeName", "heldSince", "holdNumber")
    return {each["metadata"]["name"]: [each["status"][key] for key in fields] for each in api.list("GPUClaim")}


def cordoned(api):
    return [each["metadata"]["name"] for each in api.list("Node") if each["spec"].get("unschedulable")]


def maintained(api):
    return [each["metadata"]["name"] for each in api.list("Node") if UNTIL in each["metadata"].get("annotations", {})]


def running(api):
    return [each["metadata"]["name"] for each in api.list("Pod", "default", fields="status.phase=Running")]


def test_a_check_shows_what_is_affected_and_changes_nothing(power, ansible, api, control_plane):
    start = len(control_plane.writes("admin"))
    run = ansible.playbook(PLAYBOOK, "--check")
    for expected in '"default/a": "stays"', f"default/{running(api)[0]}", f'"{L40S}": 4', "Only checked the cluster":
        assert expected in run.output
    assert (control_plane.writes("admin")[start:], power.reboots) == ([], [])


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"maintenance_tasks": "rebot.yml"}, "There is no file"),
        ({"maintenance_duration": "2"}, "has no unit"),
        ({"gpu_node_name": "gone"}, "there is no such Node"),
    ],
)
def test_a_mistake_is_refused_before_any_host_is_taken_out(power, ansible, api, variables, message):
    run = ansible.playbook(PLAYBOOK, variables=variables, check=False)
    assert (run.returncode, message in run.output, cordoned(api)) == (2, True, [])


def test_it_stops_at_the_host_that_loses_a_card_and_no_hold_is_lost(power, first_holds, alerts, ansible, api):
    power.losing_a_card = {"b"}
    (before,) = running(api)
    run = ansible.playbook(PLAYBOOK, variables={"maintenance_id": "driver"}, check=False)
    assert run.returncode == 2
    assert f"Node b has come back short: it has 3 of 4 cards, and kubelet offers 3 of 4 {L40S}." in run.output
    assert power.reboots == [("a", ["a"], 0), ("b", ["b"], 0)]
    assert cordoned(api) == maintained(api) == ["b"]
    assert wait_for(lambda: running(api)) != [before]
    assert (holds(api), api.list("GPUUsageRecord"), alerts()) == (first_holds, [], set())


def test_a_second_run_does_not_take_the_loss_for_normal(power, ansible, api):
    power.losing_a_card, power.reboots = set(), []
    run = ansible.playbook(PLAYBOOK, "--limit", "b,c", check=False)
    assert "it has 3 of 4 cards" in run.output
    assert "run this again with --limit b,c." in run.output
    assert (power.reboots, maintained(api)) == ([("b", ["b"], 0)], ["b"])


def test_after_the_repair_it_carries_on_and_keeps_an_earlier_cordon(hosts, power, first_holds, alerts, ansible, api):
    power.reboots = []
    hosts["b"].sysfs.add("0000:44:00.0", "10de:26b9", driver="vfio-pci", group=43)
    api.patch("Node", "c", {"spec": {"unschedulable": True}})
    run = ansible.playbook(PLAYBOOK, variables={"maintenance_id": "driver"})
    assert "a has finished driver already" in run.output
    assert [name for name, _, _ in power.reboots] == ["b", "c"]
    assert (cordoned(api), maintained(api)) == (["c"], [])
    time.sleep(2 * GRACE_SECONDS)
    assert (holds(api), api.list("GPUUsageRecord"), alerts()) == (first_holds, [], set())


def test_a_drain_loses_no_bare_pod_and_respects_a_disruption_budget(power, ansible, api):
    def begin(**options):
        arguments = {"name": "a", "kubeconfig": ansible.variables["gpu_kubeconfig"], "wait_timeout": 3} | options
        return ansible.module("gpuhold.k8s.gpu_maintenance", arguments, check=False).result

    api.create(objects.pod("bare", nodeName="a", volumes=[{"name": "scratch", "emptyDir": {}}]))
    refusal = begin()["msg"]
    assert "No controller would make these pods again: default/bare" in refusal
    assert "emptyDir volumes: default/bare" in refusal
    assert maintained(api) == []

    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "train"}}}
    metadata = {"name": "train", "namespace": "default"}
    api.create({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})
    assert "disruption budget" in begin(force=True, delete_emptydir_data=True)["msg"]
    api.wait_gone("Pod", "bare", "default")
    assert (len(running(api)), maintained(api)) == (1, ["a"])


def test_without_a_maintenance_the_same_outage_raises_alerts(hosts, alerts, api):
    api.patch_status("Node", "b", {"conditions": [objects.ready_condition(False)]})
    eventually(lambda: alerts() >= {"GPUHoldClaimsLost", "GPUHoldLostCapacity", "GPUHoldMissingUnits"})
