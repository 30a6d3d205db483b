"""VMs and pods on their held GPUs, placed by the real scheduler, where raw requests are forbidden."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import stand_ins, vms
from lab.fleet import Fleet, throughout, wait_reason, wait_refused
from lab.hosts import L40S, l40s_host
from lab.objects import gpu_claim, namespace, pod
from lab.virt_controller import VMI
from lab.waiting import eventually
from lab.workloads import any_of, apply_examples, deployment, local_disk

pytestmark = pytest.mark.usefixtures("binder")


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True, "controller_manager": True}


@pytest.fixture(scope="module")
def binder_flags(virt):
    return ["--gpu-raw-resource-names=forbidden"]


@pytest.fixture(scope="module")
def example_host(api, control_plane, binder, lab_folder):
    """The examples' class and budget, on a cluster with just two such cards."""
    with l40s_host("gpu-1", lab_folder, api, cards=2, labels=vms.SCHEDULABLE) as host:
        apply_examples(control_plane, "default", "class", "budget")
        api.create(namespace("rival"))
        api.wait_for("GPUClass", "l40s", lambda found: found["status"]["free"] == 2)
        yield host


@pytest.fixture
def tenant(api, example_host):
    name = f"research-{len(api.list('Namespace'))}"
    api.create(namespace(name, {"team": "research"}))
    yield name
    for kind in ("VirtualMachine", VMI, "Deployment", "ReplicaSet", "Pod", "GPUClaim"):
        api.delete_all(kind, name)
    api.wait_for("GPUClass", "l40s", lambda found: found["status"]["free"] == 2)


def assert_a_rival_gets_nothing(api):
    wait_refused(api, gpu_claim("grab", "l40s", namespace="rival"), "Capacity")
    for raw in pod("grab", {L40S: 1}, namespace="rival"), vms.vmi("grab", namespace="rival", gpus=[L40S]):
        wait_refused(api, raw, L40S)
    api.create(gpu_claim("queued", "l40s", namespace="rival", wait=True))
    wait_reason(api, "queued", "Capacity", "rival")
    api.delete("GPUClaim", "queued", "rival")
    api.wait_gone("GPUClaim", "queued", "rival")


def attached(api, tenant, consumer):
    """The status of the claim train, once this consumer has it."""
    uid = consumer["metadata"]["uid"]
    status = api.wait_for("GPUClaim", "train", lambda it: it["status"]["attachedTo"]["uid"] == uid, tenant)["status"]
    assert (status["phase"], status["nodeName"], status["holdNumber"]) == ("Attached", "gpu-1", 1)
    return status


def running_pod(api, tenant, other_than=None):
    def only():
        pods = api.list("Pod", tenant)
        assert [each["status"]["phase"] for each in pods] == ["Running"]
        assert pods[0]["metadata"]["uid"] != (other_than and other_than["metadata"]["uid"])
        return pods[0]

    found = eventually(only)
    assert (found["spec"]["nodeName"], found["spec"]["containers"][0]["resources"]["limits"][L40S]) == ("gpu-1", "2")
    return found


def test_the_example_vm_stops_and_starts_again_on_gpus_that_nobody_else_could_get(api, control_plane, virt, tenant):
    apply_examples(control_plane, tenant, "claim", "virtualmachine")
    first = api.wait_for_phase(VMI, "workstation", "Running", tenant)
    before, launcher = attached(api, tenant, first), running_pod(api, tenant)
    assert before["attachedTo"]["vmi"] == "workstation"
    assert [gpu["name"] for gpu in first["spec"]["domain"]["devices"]["gpus"]] == ["gpuclaim-0-0", "gpuclaim-0-1"]
    api.wait_for("GPUBudget", "research", lambda found: found["status"]["used"] == {"l40s": 2, "total": 2})

    virt.stop("workstation", tenant)
    assert "attachedTo" not in api.wait_for_phase("GPUClaim", "train", "Bound", tenant)["status"]
    api.wait_gone(VMI, "workstation", tenant)
    assert_a_rival_gets_nothing(api)

    virt.start("workstation", tenant)
    second = api.wait_for_phase(VMI, "workstation", "Running", tenant)
    assert attached(api, tenant, second)["heldSince"] == before["heldSince"]
    running_pod(api, tenant, other_than=launcher)


def test_the_example_pod_and_deployment_keep_their_gpus_through_a_stop_and_updates(api, control_plane, tenant):
    apply_examples(control_plane, tenant, "claim", "pod")
    notebook = running_pod(api, tenant)
    before = attached(api, tenant, notebook)
    api.delete("Pod", "notebook", tenant)
    apply_examples(control_plane, tenant, "deployment")
    last = running_pod(api, tenant, other_than=notebook)

    api.patch("Deployment", "inference", {"spec": {"replicas": 0}}, tenant)
    api.wait_for_phase("GPUClaim", "train", "Bound", tenant)
    assert_a_rival_gets_nothing(api)

    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}}
    for version, change in enumerate([{"replicas": 1}, {}, {"strategy": rolling}]):
        template = {"metadata": {"labels": {"version": str(version)}}}
        api.patch("Deployment", "inference", {"spec": {"template": template} | change}, tenant)
        eventually(lambda: running_pod(api, tenant)["metadata"]["labels"]["version"] == str(version))  # noqa: B023
        last = running_pod(api, tenant, other_than=last)
        assert attached(api, tenant, last)["heldSince"] == before["heldSince"]


def test_the_example_jobs_claim_lasts_as_long_as_its_pod_and_leaves_one_record(
    api, control_plane, tenant, example_host
):
    apply_examples(control_plane, tenant, "job")
    worker = eventually(lambda: api.list("Pod", tenant, fields="status.phase=Running")[0])["metadata"]
    (claim,) = api.list("GPUClaim", tenant)
    assert claim["metadata"]["name"].startswith(f"{worker['name']}-gpu-0-")
    assert claim["metadata"]["labels"]["gpu.cozystack.io/template-claim"] == "true"
    assert [owner["uid"] for owner in claim["metadata"]["ownerReferences"]] == [worker["uid"]]

    api.patch("GPUClaim", claim["metadata"]["name"], {"metadata": {"ownerReferences": None}}, tenant)
    example_host.kubelet.finish(worker["name"], tenant)
    api.wait_gone("GPUClaim", claim["metadata"]["name"], tenant)
    throughout(1, lambda: api.list("GPUClaim", tenant) == [])
    (record,) = api.list("GPUUsageRecord", fields=f"spec.namespace={tenant}")
    assert (record["spec"]["claimUID"], record["spec"]["from"]) == (
        claim["metadata"]["uid"],
        claim["status"]["heldSince"],
    )


def test_a_deployment_with_the_default_strategy_is_told_which_one_it_needs(api, kubelets):
    fleet = Fleet(api, "surge", {"a": 2}, kubelets)
    fleet.hold("held", "a")
    api.create(deployment("web", ["held"], "surge"))
    fleet.wait_running("a")
    api.patch("Deployment", "web", {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}, "surge")
    new = eventually(lambda: api.list("Pod", "surge", labels="version=2")[0])
    message = eventually(lambda: fleet.warnings(new["metadata"]["name"])["ClaimInUse"])
    assert "Recreate" in message
    assert "maxUnavailable" in message


def test_claims_on_two_nodes_are_gathered_for_one_consumer_and_keep_their_holds_until_then(api, kubelets):
    fleet = Fleet(api, "split", {"a": 1, "b": 1}, kubelets)
    before = {"left": fleet.hold("left", "a"), "right": fleet.hold("right", "b")}
    fleet.start_pod("both", ["right", "left"])
    eventually(lambda: "Capacity" in fleet.warnings("both"))
    assert fleet.is_at("left", "Bound", "a")
    assert fleet.is_at("right", "Bound", "b")

    fleet.kubelets["b"].offer(fleet.resource, range(2))
    fleet.wait_running("b")
    for claim, held in before.items():
        assert fleet.wait(claim, "Attached", "b")["heldSince"] == held["heldSince"]
    fleet.wait_free(1)


def test_consumers_racing_for_the_same_claims_run_one_after_another(api, kubelets):
    # The node has room for all of them, so only the binder keeps them apart.
    fleet = Fleet(api, "race", {"a": 16}, kubelets)
    fleet.hold("x", "a")
    fleet.hold("y", "a")
    racers = {f"racer-{number}": claims for number, claims in enumerate([["x", "y"], ["y", "x"], ["x"]] * 2)}
    with ThreadPoolExecutor(len(racers)) as pool:
        list(pool.map(fleet.start_pod, racers, racers.values()))

    def released():
        pods = api.list("Pod", "race", fields="status.phase!=Succeeded")
        names = [each["metadata"]["name"] for each in pods if not each["spec"].get("schedulingGates")]
        if len(names) > 1:
            pytest.fail(f"{names} were released together")
        return names

    while racers:
        winner = eventually(lambda: released()[0])
        api.wait_for_phase("Pod", winner, "Running", "race")
        throughout(0.3, released)
        fleet.kubelets["a"].finish(winner, "race")
        del racers[winner]


def test_the_pods_own_selector_affinity_volumes_and_gates_are_respected(api, kubelets):
    fleet = Fleet(api, "picky", {"a": 1, "b": 2, "c": 3, "d": 4}, kubelets)
    fleet.hold("held", "a")

    def runs_on(node, name):
        found = fleet.wait_running(node)
        assert fleet.is_at("held", "Attached", node)
        api.delete("Pod", name, "picky")
        api.wait_gone("Pod", name, "picky")
        return found["spec"]

    fleet.start_pod("selector", ["held"], nodeSelector={"slot": "c"})
    runs_on("c", "selector")

    required, either = "requiredDuringSchedulingIgnoredDuringExecution", any_of(("slot", "gone"), ("slot", "d"))
    fleet.start_pod("affinity", ["held"], affinity={"nodeAffinity": {required: either}})
    pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["picky-d"]}]}
    terms = runs_on("d", "affinity")["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"]
    assert terms == [term | pin for term in either["nodeSelectorTerms"]]

    fleet.start_pod("volume", ["held"], volumes=[local_disk(api, "picky", "picky", "picky-b")])
    runs_on("b", "volume")

    theirs = [{"name": "example.com/queue"}]
    fleet.start_pod("gated", ["held"], schedulingGates=theirs)
    assert "example.com/queue" in fleet.wait_reason("held", "OtherGate")
    assert (fleet.status("held")["phase"], "affinity" in api.get("Pod", "gated", "picky")["spec"]) == ("Bound", False)
    api.patch("Pod", "gated", {"spec": {"schedulingGates": [{"name": "gpu.cozystack.io/claims"}]}}, "picky")
    runs_on("b", "gated")

    fleet.start_pod("nowhere", ["held"], nodeSelector={"slot": "gone"})
    eventually(lambda: "NodeAffinity" in fleet.warnings("nowhere"))
    assert api.get("Pod", "nowhere", "picky")["spec"]["schedulingGates"]
    assert fleet.is_at("held", "Bound", "b")


def test_a_vms_temporary_pod_puts_its_disk_on_the_node_of_its_template_claim(api, virt, kubelets):
    fleet = Fleet(api, "disk", {"a": 1}, kubelets)
    local_disk(api, "disk", "disk", "disk-a", bound=False)
    api.create(vms.vm("guest", [vms.template_claim("disk")], namespace="disk", volumes=[vms.data_volume("disk")]))
    instance = api.wait_for_phase(VMI, "guest", "Running", "disk")
    assert vms.TEMPORARY_POD not in fleet.wait_running("a")["metadata"]["annotations"]
    (claim,) = api.list("GPUClaim", "disk")
    assert claim["status"]["attachedTo"] == {"vmi": "guest", "uid": instance["metadata"]["uid"]}

    virt.stop("guest", "disk")
    api.wait_gone("GPUClaim", claim["metadata"]["name"], "disk")
    assert len(fleet.records()) == 1


def test_a_claim_in_use_stays_through_a_cordon_and_an_outage_and_moves_only_after_its_pod(api, kubelets):
    fleet = Fleet(api, "inuse", {"a": 1, "b": 2}, kubelets)
    fleet.hold("held", "a")
    fleet.start_pod("busy", ["held"])
    fleet.wait_running("a")
    fleet.cordon("a")
    throughout(2, lambda: fleet.is_at("held", "Attached", "a"))

    fleet.take_down("a")
    fleet.wait("held", "Lost")
    throughout(1, lambda: fleet.status("held")["phase"] == "Lost")
    fleet.bring_up("a")
    fleet.wait("held", "Attached", "a")
    assert "deletionTimestamp" not in fleet.wait_running("a")["metadata"]

    fleet.kubelets["a"].stop()
    api.delete("Pod", "busy", "inuse")
    throughout(1, lambda: fleet.is_at("held", "Attached", "a"))
    fleet.kubelets["a"].start()
    fleet.wait("held", "Bound", "b")
    assert len(fleet.records()) == 1


def test_a_vmi_keeps_its_claim_until_it_is_final_even_while_its_kind_is_not_served(api, binder, virt, kubelets):
    fleet = Fleet(api, "unserved", {"a": 1}, kubelets)
    fleet.hold("held", "a")
    api.create(vms.vm("guest", ["held"], namespace="unserved", run_strategy="Manual"))
    virt.start("guest", "unserved")
    api.wait_for_phase(VMI, "guest", "Running", "unserved")

    with virt.paused():
        fleet.kubelets["a"].finish(fleet.wait_running("a")["metadata"]["name"], "unserved")
        withdrawn = stand_ins.definition(VMI)
        withdrawn["spec"]["versions"][0]["served"] = False
        api.apply(withdrawn)
        try:
            eventually(lambda: (VMI, "absent") in [(it.get("kind"), it.get("availability")) for it in binder.records()])
            throughout(2, lambda: fleet.is_at("held", "Attached", "a"))
        finally:
            stand_ins.install(api, VMI)
    api.wait_for_phase(VMI, "guest", "Succeeded", "unserved")
    fleet.wait("held", "Bound", "a")
