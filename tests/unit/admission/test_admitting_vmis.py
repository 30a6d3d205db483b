import pytest

from gpuhold.admission.review import DeniedError
from lab import vms
from lab.objects import RESOURCE, gpu_claim, gpu_class, pod
from lab.vms import consumer, template_claim, vmi


def devices(instance):
    return instance["spec"]["domain"]["devices"]


def test_each_unit_becomes_one_entry_however_often_it_passes(admit):
    once = admit(vmi("v", ["train", template_claim("l40s")])).object
    assert devices(once)["gpus"] == [{"name": f"gpuclaim-{at}", "deviceName": RESOURCE} for at in ("0-0", "0-1", "1-0")]
    assert admit(once).object == once


def test_an_entry_under_our_name_keeps_its_options_but_not_its_device(admit):
    instance = vmi("v", [template_claim("l40s")])
    devices(instance)["gpus"] = [{"name": "gpuclaim-0-0", "deviceName": "nvidia.com/gpu", "tag": "desk"}]
    assert devices(admit(instance).object)["gpus"] == [{"name": "gpuclaim-0-0", "deviceName": RESOURCE, "tag": "desk"}]


@pytest.mark.parametrize(
    ("field", "entry"),
    [
        ("gpus", {"name": "mine", "deviceName": "example.com/unknown"}),
        ("gpus", {"name": "mine", "claimName": "dra"}),
        ("gpus", {"name": "gpuclaim-0-2", "deviceName": RESOURCE}),
        ("hostDevices", {"name": "mine", "deviceName": "nvidia.com/gpu"}),
    ],
)
def test_a_gpu_of_its_own_is_refused(admit, field, entry):
    instance = vmi("v", ["train"])
    devices(instance)[field] = [entry]
    with pytest.raises(DeniedError, match=f"claim train and also lists a GPU of its own, '{entry['name']}'; remove"):
        admit(instance)


def test_a_nic_is_no_gpu(admit):
    instance = vmi("v", ["train"])
    devices(instance)["hostDevices"] = nics = [{"name": "nic", "deviceName": "mellanox.com/cx6"}]
    assert devices(admit(instance).object)["hostDevices"] == nics


def test_a_container_class_is_refused(admit):
    with pytest.raises(DeniedError, match="class shared is for containers; give a VM"):
        admit(vmi("v", [template_claim("shared")]))


def test_two_vgpu_classes_are_refused(cluster, admit):
    cluster.add(*(gpu_class(name, f"nvidia.com/{name}", mode="vgpu", profile=name) for name in ("small", "large")))
    assert len(devices(admit(vmi("v", ["train", template_claim("small")])).object)["gpus"]) == 3
    with pytest.raises(DeniedError, match=r"class small and .* class large are of different vGPU classes"):
        admit(vmi("v", [template_claim("small"), template_claim("large")]))


def test_a_name_that_kubevirt_does_not_permit_is_refused(cluster, admit):
    cluster.patch("KubeVirt", "kubevirt/kubevirt", {"spec": vms.kubevirt(mdev=["nvidia.com/A10"])["spec"]})
    with pytest.raises(DeniedError, match=f"claim train: KubeVirt's permittedHostDevices omits {RESOURCE}"):
        admit(vmi("v", ["train"]))


def test_a_claim_in_use_is_admitted_with_a_warning(cluster, admit):
    cluster.add(admit(pod("first", **consumer(["train"]))).object)
    cluster.settle()
    admitted = admit(vmi("first", ["train"]))
    assert (len(devices(admitted.object)["gpus"]), admitted.provisional) == (2, False)
    assert admitted.warnings == ("claim train is in use by Pod first; the VM starts when that has ended",)
    cluster.patch("Pod", "first", {"status": {"phase": "Succeeded"}})
    assert admit(vmi("v", ["train"])).warnings == ()


@pytest.mark.parametrize(
    ("side", "resource", "units"),
    [("limits", RESOURCE, 1), ("limits", RESOURCE, "2"), ("requests", RESOURCE, "0"), ("limits", "nvidia.com/gpu", 1)],
)
def test_a_gpu_among_its_resources_is_refused(admit, side, resource, units):
    with pytest.raises(DeniedError, match=f"claim train and also has {resource} in domain.resources.{side}; remove"):
        admit(vmi("v", ["train"], domain={"resources": {side: {"memory": "1Gi", resource: units}}}))


def test_its_other_resources_are_kept(admit):
    resources = {"limits": {"memory": "1Gi", "mellanox.com/cx6": "1"}, "requests": None}
    admitted = admit(vmi("v", ["train"], domain={"resources": resources})).object
    assert admitted["spec"]["domain"]["resources"] == resources


def test_a_migration_target_is_refused_while_its_source_has_the_claims(cluster, admit):
    cluster.patch("Node", "gpu-1", {"metadata": {"labels": vms.SCHEDULABLE}})
    cluster.add(admit(vmi("v", ["train"])).object)
    instance = cluster.find("VirtualMachineInstance", "v")
    # A VMI that receives a migration from another namespace has no source here, and starts like any other.
    first = admit(vms.migration_target(instance), vms.controller_user()).object
    assert first["spec"]["schedulingGates"]
    first["metadata"]["name"] = "source"
    cluster.add(first)
    cluster.settle()
    cluster.run("source")
    with pytest.raises(DeniedError, match=r"VM v cannot migrate while it runs, .* restart the VM") as refusal:
        admit(vms.migration_target(instance), vms.controller_user())
    assert not refusal.value.provisional


def test_it_cannot_make_its_launcher_look_like_a_copy_of_an_unmodified_pod(admit):
    instance = vmi("v", ["train"])
    instance["metadata"]["annotations"]["gpu.cozystack.io/added-claims"] = "true"
    with pytest.raises(DeniedError, match="added-claims; remove it"):
        admit(instance)


def test_it_cannot_make_its_launcher_look_like_a_migration_target(admit):
    instance = vmi("v", ["train"])
    instance["metadata"]["labels"]["kubevirt.io/migrationJobUID"] = "x"
    with pytest.raises(DeniedError, match="migrationJobUID; remove it"):
        admit(instance)


@pytest.mark.parametrize("build", [vmi, lambda name, claims: pod(name, **consumer(claims))], ids=["vmi", "pod"])
@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        (["typo"], "claim typo does not exist in namespace default; create"),
        (["leaving"], "claim leaving is being deleted; name another"),
        (["made"], "claim made was made from another consumer's claimTemplate; use"),
        (["early"], "claim early names class h100, which does not exist; 'kubectl"),
        ([template_claim("h100")], "a claimTemplate names class h100, which does not exist"),
        ([template_claim("shared")], "class shared, which is being withdrawn; choose"),
        (["train", template_claim("l40s", 2)], "claim train and .*: 4 units of class l40s exceed .* maxCount of 3"),
        (["train", "train"], "claim train is named twice"),
    ],
)
def test_no_consumer_may_use(cluster, admit, build, claims, expected):
    made, leaving = gpu_claim("made", "l40s"), gpu_claim("leaving", "l40s")
    made["metadata"]["labels"] = {"gpu.cozystack.io/template-claim": "true"}
    leaving["metadata"]["finalizers"] = ["example.com/slow"]
    cluster.add(made, leaving, gpu_claim("early", "h100"))
    cluster.delete("GPUClaim", "leaving")
    cluster.delete("GPUClass", "shared")
    with pytest.raises(DeniedError, match=expected):
        admit(build("c", claims))
