"""VMs that start at a bad moment, import a disk or migrate, beside a virt-controller with KubeVirt's delays."""

import pytest

from lab import vms
from lab.api import ApiError
from lab.binder import NAMESPACE, USER
from lab.fleet import Fleet, throughout
from lab.objects import condition, gpu_class
from lab.virt_controller import VM, VMI
from lab.virt_instances import Instances
from lab.virt_machines import Machines
from lab.waiting import eventually, wait_for
from lab.workloads import local_disk

pytestmark = pytest.mark.usefixtures("binder")

WOKEN = "gpu.cozystack.io/woken"


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True, "controller_manager": True}


@pytest.fixture(scope="module")
def binder_flags(virt):
    return ["--gpu-raw-resource-names=forbidden"]


@pytest.fixture(scope="module", autouse=True)
def too_large(api, binder, virt):
    """Started first, so that the scheduler's time runs out while the other tests run."""
    fleet = Fleet(api, "large", {"a": 1})
    fleet.hold("held", "a")
    api.create(vms.vm("giant", ["held"], namespace="large", domain={"resources": {"requests": {"memory": "900Ti"}}}))
    return fleet


def refusal_of(api, name, namespace):
    found = api.wait_for(VM, name, lambda it: condition(it, "Failure")["reason"] == "FailedCreate", namespace)
    return condition(found, "Failure")["message"]


def test_a_vm_whose_claim_is_in_use_waits_at_the_gate_and_starts_when_it_is_free(api, kubelets):
    fleet = Fleet(api, "turns", {"a": 2}, kubelets)
    fleet.hold("held", "a")
    fleet.start_pod("first", ["held"])
    fleet.wait_running("a")
    api.create(vms.vm("second", ["held"], namespace="turns"))
    waiting = api.wait_for_phase(VMI, "second", "Scheduling", "turns")
    assert "in use by pod first" in eventually(lambda: fleet.warnings("second")["ClaimInUse"])

    fleet.kubelets["a"].finish("first", "turns")
    assert api.wait_for_phase(VMI, "second", "Running", "turns")["metadata"]["uid"] == waiting["metadata"]["uid"]


def test_refused_vms_are_woken_once_when_their_claim_or_class_arrives(api, control_plane, virt, kubelets):
    fleet = Fleet(api, "early", {"a": 2}, kubelets)
    fleet.kubelets["a"].offer("example.com/late", ["late-0"])
    own_gpu = {"resources": {"limits": {fleet.resource: "1"}}}
    api.create(vms.vm("named", ["late"], namespace="early"))
    api.create(vms.vm("template", [vms.template_claim("late")], namespace="early"))
    api.create(vms.vm("greedy", [vms.template_claim("early")], namespace="early", domain=own_gpu))
    assert "claim late does not exist" in refusal_of(api, "named", "early")
    assert "class late, which does not exist" in refusal_of(api, "template", "early")
    assert f"{fleet.resource} in domain.resources.limits; remove that" in refusal_of(api, "greedy", "early")
    for name in ("named", "template"):
        virt.refuse_for_long(name, "early")

    fleet.order("late")
    api.wait_for_phase(VMI, "named", "Running", "early")
    assert api.find(VMI, "template", "early") is None
    api.create(gpu_class("late", "example.com/late"))
    api.wait_for_phase(VMI, "template", "Running", "early")

    def woken():
        applied = (each["objectRef"] for each in control_plane.writes(USER) if each["responseStatus"]["code"] == 200)
        return sorted(
            each["name"]
            for each in applied
            if (each["resource"], each.get("namespace")) == ("virtualmachines", "early")
        )

    wait_for(lambda: woken() == ["greedy", "named", "template"], "one write to each VM")
    throughout(1, lambda: woken() == ["greedy", "named", "template"])


def test_the_binder_can_change_nothing_on_a_vm_but_its_own_annotation(api, control_plane):
    machine = vms.vm("theirs", run_strategy="Halted")
    machine["metadata"] |= {"annotations": {"note": "kept"}, "finalizers": ["example.com/kept"]}
    api.create(machine)
    api.wait_for(VM, "theirs", lambda found: found["status"])
    as_binder = control_plane.api_with_token(control_plane.token(NAMESPACE, "gpu-binder"))
    for value in ("1", "2"):
        as_binder.patch(VM, "theirs", {"metadata": {"annotations": {WOKEN: value}}})
    for patch in (
        {"spec": {"runStrategy": "Always"}},
        {"spec": {"template": {"spec": {"volumes": [vms.data_volume("secrets")]}}}},
        {"metadata": {"annotations": {"note": "changed"}}},
        {"metadata": {"annotations": {"note": None}}},
        {"metadata": {"annotations": {"new": ""}}},
        {"metadata": {"labels": {"new": "label"}}},
        {"metadata": {"finalizers": None}},
    ):
        with pytest.raises(ApiError, match="may change nothing on a VM but"):
            as_binder.patch(VM, "theirs", patch)
    assert api.patch(VM, "theirs", {"metadata": {"labels": {"by": "its-owner"}}})["metadata"]["labels"]


def test_a_claim_stays_with_the_disk_that_is_being_imported_through_a_cordon(api, virt, kubelets):
    fleet = Fleet(api, "import", {"a": 1, "b": 2}, kubelets)
    fleet.hold("held", "a")
    local_disk(api, "import", "import", "import-a", bound=False)
    vms.set_importing(api, "import", "import", True)
    api.create(vms.vm("guest", ["held"], namespace="import", volumes=[vms.data_volume("import")]))
    temporary = eventually(lambda: api.list("Pod", "import", fields="status.phase=Succeeded")[0])["metadata"]
    assert vms.TEMPORARY_POD in temporary["annotations"]

    fleet.cordon("a")
    fleet.wait_reason("held", "Cordoned")
    assert fleet.is_at("held", "Attached", "a")
    assert [each["metadata"]["uid"] for each in api.list("Pod", "import")] == [temporary["uid"]]

    vms.set_importing(api, "import", "import", False)
    api.wait_for_phase(VMI, "guest", "Scheduling", "import")
    fleet.cordon("a", False)
    assert api.wait_for_phase(VMI, "guest", "Running", "import")["status"]["nodeName"] == "import-a"


def test_a_vgpu_vm_cannot_migrate_onto_another_claims_unit_and_other_vms_still_migrate(api, virt, kubelets):
    fleet = Fleet(api, "moving", {"a": 1, "b": 1}, kubelets, mode="vgpu", profile="small")
    fleet.hold("mine", "a")
    fleet.hold("theirs", "b")
    api.create(vms.vm("guest", ["mine"], namespace="moving"))
    api.create(vms.vm("plain", namespace="moving", nodeSelector={"fleet": "moving"}))
    instance = api.wait_for_phase(VMI, "guest", "Running", "moving")
    with pytest.raises(ApiError, match="VM guest cannot migrate while it runs, because its GPU claims"):
        virt.migrate("guest", "moving")
    assert [each["spec"]["nodeName"] for each in virt.pods(instance)] == ["moving-a"]

    home = api.wait_for_phase(VMI, "plain", "Running", "moving")["status"]["nodeName"]
    virt.migrate("plain", "moving")
    moved = api.wait_for(VMI, "plain", lambda found: found["status"]["nodeName"] != home, "moving")
    assert moved["status"]["phase"] == "Running"


def test_the_stand_in_backs_off_after_a_deleted_launcher_whatever_changes_on_the_vm(api, virt):
    api.create(vms.vm("crashing", nodeSelector={"slot": "none"}))
    instance = api.wait_for_phase(VMI, "crashing", "Scheduling")
    slow, instances = Machines(virt.api, time_scale=100), Instances(virt.api, api, lag=0)
    with virt.paused():
        api.delete("Pod", virt.pods(instance)[0]["metadata"]["name"])
        for round_number in range(3):
            if found := api.find(VMI, "crashing"):
                instances.sync(found)
            slow.sync(api.patch(VM, "crashing", {"metadata": {"annotations": {"round": str(round_number)}}}))
        assert api.find(VMI, "crashing") is None
        assert api.get(VM, "crashing")["status"]["printableStatus"] == "CrashLoopBackOff"


def test_a_vm_that_asks_for_too_much_memory_is_told_what_the_scheduler_says(api, too_large):
    assert "Insufficient memory" in too_large.wait_reason("held", "NodeRejected")
    assert "Insufficient memory" in eventually(lambda: too_large.warnings("giant")["NodeRejected"])
    # KubeVirt itself goes on blaming the gate.
    machine = api.get(VM, "giant", "large")
    assert machine["status"]["printableStatus"] == "Starting"
    assert condition(machine, "PodScheduled")["reason"] == "SchedulingGated"
