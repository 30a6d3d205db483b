"""Other people's manifests on reservations and on demand, placed by the real scheduler."""

import re
from collections import Counter

import pytest

from lab import on_demand, vms
from lab.fleet import wait_reason, wait_refused
from lab.hosts import L40S, l40s_host
from lab.objects import gpu_claim, namespace, pod
from lab.on_demand import NO_RESERVATION, OnDemandFleet, is_gated, pods_deleted_by_the_binder, shares_of
from lab.virt_controller import VMI
from lab.waiting import eventually, wait_for
from lab.workloads import add_priority_class, apply_examples, controller

pytestmark = pytest.mark.usefixtures("binder")

ZONE = "topology.kubernetes.io/zone"
KEEP_NODE = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true", "karpenter.sh/do-not-disrupt": "true"}
WEBHOOK_CALLS = re.compile(r'^apiserver_admission_webhook_request_total\{.*name="([^"]+)".*\} (\d+)$', re.MULTILINE)


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True, "controller_manager": True}


@pytest.fixture(scope="module")
def ansible(ansible):
    ansible.variables |= on_demand.VARIABLES
    return ansible


@pytest.fixture(scope="module")
def binder_flags(installed, virt):
    return [on_demand.FLAG]


@pytest.fixture(scope="module")
def exempt_namespaces(binder, ansible):
    ansible.playbook("gpuhold.k8s.install", variables={"binder_exempt_namespaces": "raw, vendor"})


def spread_over_zones(api, fleet, zones):
    """Labels the nodes, and returns the fields that spread the pods of the app web over them."""
    for node, zone in zones.items():
        api.patch("Node", fleet.node(node), {"metadata": {"labels": {ZONE: zone}}})
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    # The nodes of other tests would count as empty zones.
    return {
        "topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": {"app": "web"}}}],
        "nodeSelector": {"fleet": fleet.name},
    }


def with_template(fleet, name, limits=None, **spec):
    return pod(name, limits, namespace=fleet.name, **vms.consumer([vms.template_claim(fleet.name)]), **spec)


def restart(control_plane, fleet, kind, name):
    """Returns the new pods, once the rollout is complete."""
    old = {each["metadata"]["uid"] for each in fleet.api.list("Pod", fleet.name)}
    restarted = control_plane.kubectl("rollout", "restart", f"{kind}/{name}", f"--namespace={fleet.name}")
    assert restarted.returncode == 0, restarted.stderr

    def replaced():
        pods = fleet.api.list("Pod", fleet.name)
        assert [(each["metadata"]["uid"] in old, each["status"]["phase"]) for each in pods] == [
            (False, "Running")
        ] * len(old)
        return pods

    return eventually(replaced, timeout=120)


def nodes_of(pods):
    return Counter(each["spec"]["nodeName"] for each in pods)


@pytest.mark.slow
def test_a_pod_or_vm_without_gpus_causes_no_call_to_our_webhooks(api, kubelets):
    def calls():
        counts = Counter()
        for name, count in WEBHOOK_CALLS.findall(api.request("GET", "/metrics", accept="text/plain")):
            counts[name] += int(count)
        return counts

    fleet = OnDemandFleet(api, "quiet", {"a": 1}, kubelets)
    fleet.kubelets["a"].offer("example.com/nic", ["nic-0"])
    before = calls()
    for name, limits in {"plain": {"cpu": 1}, "networked": {"example.com/nic": 1}}.items():
        fleet.run(pod(name, limits, namespace="quiet"))
        api.patch("Pod", name, {"metadata": {"labels": {"team": "a"}}}, "quiet")
        api.delete("Pod", name, "quiet")
        api.wait_gone("Pod", name, "quiet")
    machine = vms.vmi("networked", namespace="quiet")
    machine["spec"]["domain"]["devices"]["hostDevices"] = [{"name": "nic", "deviceName": "example.com/nic"}]
    api.create(machine)
    api.wait_for_phase(VMI, "networked", "Running", "quiet")
    assert calls() == before

    api.create(fleet.pod("gpu"))
    assert "gpu-pods.gpu.cozystack.io" in calls() - before


# With one unit on each node the surge pod waits for a GPU, and with two only for the anti-affinity.
@pytest.mark.parametrize(
    ("way", "units"),
    [
        ("reserved", 1),
        *(pytest.param(*each, marks=pytest.mark.slow) for each in [("raw", 1), ("on-demand", 1), ("template", 2)]),
    ],
)
def test_a_deployment_with_spread_and_anti_affinity_finishes_a_restart(
    request, api, control_plane, kubelets, way, units
):
    if way == "raw":
        request.getfixturevalue("exempt_namespaces")
    fleet = OnDemandFleet(api, way, dict.fromkeys("abcd", units), kubelets)
    spec = spread_over_zones(api, fleet, {"a": "east", "b": "east", "c": "west", "d": "west"})
    apart = [{"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}]
    spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}
    if way == "reserved":
        fleet.reserve("team", 1, 4)
    template = with_template(fleet, "web", **spec) if way == "template" else fleet.pod("web", **spec)
    api.create(controller("Deployment", template, replicas=4))

    share = {"raw": {}, "reserved": {fleet.held_share("team"): 1}}.get(way, {fleet.free_share: 1})
    for pods in (fleet.wait_all_running(4), restart(control_plane, fleet, "deployment", "web")):
        assert nodes_of(pods) == dict.fromkeys(map(fleet.node, "abcd"), 1)
        assert [(shares_of(each), each["spec"]["affinity"]) for each in pods] == [(share, spec["affinity"])] * 4
    assert pods_deleted_by_the_binder(control_plane, way) == []

    api.delete("Deployment", "web", way)
    api.delete_all("GPUReservation", way)
    records = fleet.final_records()
    assert len({each["claimUID"] for each in records}) == len(records)
    billed = {"raw": {}, "reserved": {"Held": 4}}.get(way, {"OnDemand": 8})
    assert Counter(each["type"] for each in records) == billed


@pytest.mark.slow
def test_template_replicas_spread_over_zones_though_one_node_has_room_for_all(api, kubelets):
    fleet = OnDemandFleet(api, "spread", {"a": 8, "b": 8}, kubelets)
    spec = spread_over_zones(api, fleet, {"a": "east", "b": "west"})
    api.create(controller("Deployment", with_template(fleet, "web", **spec), replicas=4))
    assert nodes_of(fleet.wait_all_running(4)) == {"spread-a": 2, "spread-b": 2}


@pytest.mark.slow
def test_a_job_whose_cpus_do_not_fit_on_one_node_runs_on_two(api, kubelets):
    fleet = OnDemandFleet(api, "hungry", {"a": 8, "b": 8}, kubelets)
    api.create(controller("Job", with_template(fleet, "train", {"cpu": 12}), parallelism=8, completions=8))
    pods = fleet.wait_all_running(8)

    def attached():
        statuses = [each["status"] for each in api.list("GPUClaim", "hungry")]
        return {each["attachedTo"]["uid"]: each["nodeName"] for each in statuses}

    assert eventually(attached) == {each["metadata"]["uid"]: each["spec"]["nodeName"] for each in pods}
    for each in pods:
        fleet.finish(each)
    assert [each["count"] for each in fleet.final_records()] == [1] * 8


@pytest.mark.slow
def test_priority_opens_no_gate_but_an_ungated_pod_preempts_a_lower_one(api, control_plane, kubelets):
    urgent = add_priority_class(api, "urgent", value=1000)
    fleet = OnDemandFleet(api, "ranks", {"a": 2}, kubelets)

    def most_cpus(name, **fields):
        return pod(name, {fleet.resource: 1, "cpu": 40}, namespace="ranks", **fields)

    fleet.run(most_cpus("low"))
    api.create(fleet.pod("large", 2, **urgent))
    eventually(lambda: fleet.warnings("large"))
    assert is_gated(api.get("Pod", "large", "ranks"))
    assert api.get("Pod", "low", "ranks")["status"]["phase"] == "Running"
    api.delete("Pod", "large", "ranks")

    fleet.run(most_cpus("small", **urgent))
    api.wait_gone("Pod", "low", "ranks")
    assert pods_deleted_by_the_binder(control_plane, "ranks") == []
    eventually(lambda: [(each["type"], each["count"]) for each in fleet.records()] == [("OnDemand", 1)])


def test_a_stateful_set_on_a_reservation_keeps_its_gpus_through_a_restart(api, control_plane, kubelets):
    fleet = OnDemandFleet(api, "stateful", {"a": 1, "b": 1}, kubelets)
    fleet.reserve("team", 1, 2)
    api.create(controller("StatefulSet", fleet.pod("db"), replicas=2))
    fleet.wait_all_running(2)
    api.create(gpu_claim("queued", "stateful", namespace=fleet.rival, wait=True))
    api.create(fleet.pod("queued", namespace=fleet.rival))
    wait_reason(api, "queued", "Capacity", fleet.rival)

    assert nodes_of(restart(control_plane, fleet, "statefulset", "db")) == {"stateful-a": 1, "stateful-b": 1}
    assert [each["status"]["phase"] for each in api.list("GPUClaim", fleet.rival)] == ["Pending"] * 2
    assert is_gated(api.get("Pod", "queued", fleet.rival))
    assert fleet.records() == []


@pytest.mark.slow
def test_a_vm_with_plain_gpus_runs_on_a_reservation_and_on_demand(api, virt, kubelets):
    fleet = OnDemandFleet(api, "guests", {"a": 2}, kubelets)
    fleet.reserve("team", 1, 1)
    own_gpu = {"devices": {"gpus": [{"name": "gpu", "deviceName": fleet.resource}]}}
    for tenant, share in {"guests": fleet.held_share("team"), fleet.rival: fleet.free_share}.items():
        api.create(vms.vm("guest", namespace=tenant, domain=own_gpu))
        (launcher,) = virt.pods(api.wait_for_phase(VMI, "guest", "Running", tenant))
        assert shares_of(launcher) == {share: 1}
    api.wait_for("GPUReservation", "team", lambda found: found["status"]["usedUnits"] == 1, "guests")
    eventually(lambda: [each["status"]["phase"] for each in api.list("GPUClaim", fleet.rival)] == ["Attached"])

    # KubeVirt would not show its user why the launcher is refused.
    lost = vms.vmi("lost", namespace="guests", gpus=[fleet.resource])
    lost["metadata"]["labels"] = {on_demand.RESERVATION_LABEL: "typo"}
    wait_refused(api, lost, "has no reservation typo")

    virt.stop("guest", fleet.rival)
    wait_for(lambda: not api.list("GPUClaim", fleet.rival), "its claim to go")
    records = api.list("GPUUsageRecord", fields=f"spec.namespace={fleet.rival}")
    assert [(each["spec"]["type"], each["spec"]["count"]) for each in records] == [("OnDemand", 1)]


def test_the_examples_run_together_on_their_reservation(api, control_plane, kubelets, lab_folder):
    def wait_running(count):
        return eventually(lambda: len(pods := api.list("Pod", "team", fields="status.phase=Running")) == count and pods)

    for name in ("gpu-1", "gpu-2"):
        kubelets.enter_context(l40s_host(name, lab_folder, api, labels=vms.SCHEDULABLE))
    api.create(namespace("team"))
    apply_examples(control_plane, "team", "class")
    api.wait_for("GPUClass", "l40s", lambda found: found["status"]["free"] == 8)
    on_demand.wait_for_the_webhook(api, L40S, "team")
    for example, count in {"reservation": 2, "reservation-job": 4, "reservation-vm": 5}.items():
        apply_examples(control_plane, "team", example)
        pods = wait_running(count)

    share = f"gpuhold.held.team.team.{L40S}"
    assert sorted(shares_of(each).get(share, 0) for each in pods) == [1, 1, 1, 2, 2]
    assert nodes_of(api.list("Pod", "team", labels="app=train")) == {"gpu-1": 1, "gpu-2": 1}


@pytest.mark.slow
@pytest.mark.usefixtures("exempt_namespaces")
def test_in_an_exempt_namespace_a_pod_uses_a_reservation_and_any_other_stays_raw(api, kubelets):
    fleet = OnDemandFleet(api, "vendor", {"a": 2}, kubelets)
    fleet.reserve("team", 1, 1, podSelector={"matchLabels": {"app": "reserved"}})
    assert shares_of(fleet.run(fleet.pod("reserved", labels={"app": "reserved"}))) == {fleet.held_share("team"): 1}
    assert shares_of(fleet.run(fleet.pod("raw", nodeName="vendor-a"))) == {}
    fleet.wait_share(fleet.free_share, 0)
    assert api.list("GPUClaim", "vendor") == fleet.blocks("team")


@pytest.mark.slow
def test_autoscalers_are_kept_from_a_node_for_as_long_as_it_has_a_hold(api, kubelets):
    def marks(node):
        annotations = api.get("Node", fleet.node(node))["metadata"].get("annotations", {})
        return {key: value for key, value in annotations.items() if key in KEEP_NODE}

    fleet = OnDemandFleet(api, "kept", {"a": 1, "b": 1, "c": 1}, kubelets)
    theirs = {"karpenter.sh/do-not-disrupt": "true"}
    api.patch("Node", "kept-b", {"metadata": {"annotations": theirs}})
    fleet.order("idle", nodeSelector={"slot": "a"})
    fleet.reserve("idle", 1, 1, nodeSelector={"slot": "b"})
    fleet.run(fleet.pod("passing", labels=NO_RESERVATION, nodeSelector={"slot": "c"}))
    eventually(lambda: [marks(node) for node in "abc"] == [KEEP_NODE, KEEP_NODE, {}])

    api.delete("GPUClaim", "idle", "kept")
    api.delete("GPUReservation", "idle", "kept")
    eventually(lambda: [marks(node) for node in "abc"] == [{}, theirs, {}])
