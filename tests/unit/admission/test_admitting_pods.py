import pytest

from gpuhold.admission.review import DeniedError
from lab import vms
from lab.objects import RESOURCE, gpu_class, pod
from lab.vms import consumer, template_claim

GATE = {"name": "gpu.cozystack.io/claims"}
LAUNCHER = "gpu.cozystack.io/launcher-of"
CONTAINER = "gpu.cozystack.io/container"
DEFAULT = "kubectl.kubernetes.io/default-container"
TOLERATION = {"key": "gpu", "operator": "Exists"}
MIGRATION = {"kubevirt.io/migrationJobUID": "job"}
VIRT = vms.controller_user()


def container(name, gpus=None, resource=RESOURCE, **fields):
    return {"name": name, **fields} | ({} if gpus is None else {"resources": {"limits": {resource: str(gpus)}}})


def trainer(annotations=None, labels=None, **spec):
    body = pod("p", **consumer(["train"]), **spec)
    body["metadata"]["annotations"] |= annotations or {}
    body["metadata"]["labels"] |= labels or {}
    return body


def launcher(claims=("train",), labels=None, **options):
    instance = vms.vmi("v", claims, gpus=[RESOURCE] * 2)
    instance["metadata"]["uid"] = "vmi-uid"
    instance["metadata"]["annotations"][LAUNCHER] = "someone-elses"
    instance["metadata"]["labels"] |= labels or {}
    return vms.launcher_pod(instance, **options)


def test_a_pod_gets_limits_gate_tolerations_and_runtime_class_once_and_keeps_its_own(admit):
    own = {"schedulingGates": [{"name": "example.com/queue"}], "tolerations": [{"key": "spot", "operator": "Exists"}]}
    body = pod("p", {"cpu": 1}, **consumer(["train", template_claim("l40s"), template_claim("shared")]), **own)
    admitted = admit(body).object
    spec, gpus = admitted["spec"], {RESOURCE: "3", "nvidia.com/gpu": "1"}
    assert spec["containers"][0]["resources"] == {"limits": {"cpu": "1"} | gpus, "requests": gpus}
    assert spec["schedulingGates"] == [*own["schedulingGates"], GATE]
    assert spec["tolerations"] == [*own["tolerations"], TOLERATION]
    assert spec["runtimeClassName"] == "nvidia"
    assert admitted["metadata"] == body["metadata"]
    assert admit(admitted).object == admitted


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (trainer(containers=[container("a"), container("b")]), ["2", None]),
        (trainer({CONTAINER: " B\n"}, containers=[container("a"), container("b")]), [None, "2"]),
        (trainer(containers=[container("injected"), container("b", 2)]), [None, "2"]),
        (trainer(containers=[container("a"), container("b", 1)]), [None, "1"]),
        (trainer({CONTAINER: "a"}, containers=[container("a"), container("b", 1)]), ["1", "1"]),
        (trainer(containers=[container("istio-proxy"), container("app")]), [None, "2"]),
        (trainer(containers=[container("istio-proxy"), container("app", 1)]), [None, "1"]),
        (trainer(containers=[container("linkerd-proxy"), container("vault-agent"), container("c")]), [None, None, "2"]),
        (trainer(containers=[container("envoy")]), ["2"]),
        (trainer({CONTAINER: "envoy"}, containers=[container("a"), container("envoy")]), [None, "2"]),
        (trainer({DEFAULT: "b"}, containers=[container("a"), container("b")]), [None, "2"]),
        (trainer({DEFAULT: "b"}, containers=[container("a", 1), container("b")]), ["1", None]),
        (trainer({DEFAULT: "b", CONTAINER: "a"}, containers=[container("a"), container("b")]), ["2", None]),
        (trainer({DEFAULT: "gone"}, containers=[container("istio-proxy"), container("b")]), [None, "2"]),
        (trainer(containers=[container("a"), container("b", 1, "example.com/nic")]), ["2", None]),
        (trainer(containers=[container("a", 1)]), ["1"]),
        (trainer(containers=[container("a", 0)]), ["2"]),
        (trainer(initContainers=[container("warm-up", 2)]), ["2"]),
        (trainer(initContainers=[container("sidecar", 1, restartPolicy="Always")]), ["1"]),
    ],
)
def test_which_container_gets_the_gpus(admit, body, expected):
    containers = admit(body).object["spec"]["containers"]
    assert [each.get("resources", {}).get("limits", {}).get(RESOURCE) for each in containers] == expected


def test_the_container_that_asks_for_one_class_also_gets_the_other(admit):
    body = pod("p", **consumer(["train", template_claim("shared")]), containers=[container("a"), container("b", 2)])
    first, second = admit(body).object["spec"]["containers"]
    assert (first, second["resources"]["limits"]) == ({"name": "a"}, {RESOURCE: "2", "nvidia.com/gpu": "1"})


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ({"whenUnsatisfiable": "DoNotSchedule"}, "voids its DoNotSchedule topology spread"),
        ({"whenUnsatisfiable": "DoNotSchedule", "nodeAffinityPolicy": "Ignore"}, "may keep it Pending"),
        ({"whenUnsatisfiable": "ScheduleAnyway"}, None),
    ],
)
def test_a_spread_that_the_pin_defeats_gets_a_warning(admit, constraint, expected):
    warnings = admit(trainer(topologySpreadConstraints=[{"topologyKey": "zone", "maxSkew": 1} | constraint])).warnings
    assert [expected in each for each in warnings] == ([True] if expected else [])


def test_limits_follow_the_hold_when_the_class_has_a_new_resource_name(cluster, admit):
    cluster.patch("GPUClass", "l40s", {"spec": {"source": {"devicePlugin": {"resourceName": "nvidia.com/new"}}}})
    spec = admit(pod("p", **consumer(["train", template_claim("l40s")]))).object["spec"]
    assert spec["containers"][0]["resources"]["limits"] == {RESOURCE: "2", "nvidia.com/new": "1"}


def test_a_claim_in_use_does_not_refuse_a_pod(cluster, admit):
    cluster.add(admit(trainer()).object)
    cluster.settle()
    assert cluster.status("train")["phase"] == "Attached"
    assert admit(pod("next", **consumer(["train"]))).object["spec"]["schedulingGates"] == [GATE]


def test_between_two_runtime_classes_the_pod_must_choose(cluster, admit):
    cluster.add(gpu_class("amd", "amd.com/gpu", mode="container", runtimeClassName="rocm"))
    both = consumer([template_claim("shared"), template_claim("amd")])
    with pytest.raises(DeniedError, match=r"\(nvidia, rocm\); set spec.runtimeClassName"):
        admit(pod("p", **both))
    assert admit(pod("p", **both, runtimeClassName="mine")).object["spec"]["runtimeClassName"] == "mine"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (trainer(containers=[container("a", 3)]), f"asks for 3 of {RESOURCE}, but gets 2 from claim train; remove"),
        (trainer(containers=[container("a", 2), container("b", 1)]), "asks for 3"),
        (trainer(initContainers=[container("i", 3)]), "asks for 3"),
        (trainer(initContainers=[container("i", 1, "nvidia.com/gpu")]), "1 of nvidia.com/gpu, but gets 0"),
        (trainer({CONTAINER: "typo"}), "claim train to container 'typo', which the pod lacks; name one of main"),
        (trainer(containers=[]), "no container to give claim train to"),
        (trainer(nodeName="gpu-1"), "claim train runs where its GPUs are held; remove spec.nodeName"),
        (trainer(labels={"gpu.cozystack.io/claim-reference": "True"}), "is 'True'; write \"true\""),
        (trainer({LAUNCHER: ""}), f"claims train, has the annotation {LAUNCHER}; remove"),
        (trainer(labels={"kubevirt.io": "virt-launcher"}), "only KubeVirt"),
        (trainer(labels={"kubevirt.io/created-by": "uid"}), "only KubeVirt"),
        (trainer(labels=MIGRATION), "only KubeVirt"),
    ],
)
def test_refusals(admit, body, expected):
    with pytest.raises(DeniedError) as refusal:
        admit(body)
    assert expected in str(refusal.value)


@pytest.mark.parametrize("temporary", [False, True])
def test_a_launcher_is_vouched_for_and_gated_but_given_no_gpus(admit, temporary):
    body = launcher(["train", template_claim("shared")], temporary=temporary)
    admitted = admit(body, VIRT).object
    assert admitted["metadata"]["annotations"][LAUNCHER] == "vmi-uid"
    assert admitted["spec"] == body["spec"] | {"schedulingGates": [GATE], "tolerations": [TOLERATION]}
    assert admit(admitted, VIRT).object == admitted


def test_a_launcher_whose_claim_has_gone_is_still_gated(admit):
    admitted = admit(launcher(["gone"]), VIRT)
    assert (admitted.object["spec"]["schedulingGates"], admitted.provisional) == ([GATE], True)


def test_a_hotplug_pod_is_no_consumer(admit):
    body = trainer({LAUNCHER: "copied"}, {"kubevirt.io": "hotplug-disk"})
    body["metadata"]["ownerReferences"] = [{"kind": "Pod", "uid": "launcher", "controller": True}]
    admitted = admit(body, VIRT).object
    assert (admitted["metadata"]["labels"], admitted["metadata"]["annotations"]) == (
        {"kubevirt.io": "hotplug-disk"},
        {},
    )
    assert admitted["spec"] == body["spec"]


@pytest.mark.parametrize("user", ["admin", vms.controller_user("default"), "system:serviceaccount:kubevirt:default"])
def test_nobody_else_makes_a_launcher_even_with_a_kubevirt_object_of_their_own(cluster, admit, user):
    cluster.add(vms.kubevirt(namespace="default"))
    body = trainer()
    body["metadata"]["ownerReferences"] = launcher()["metadata"]["ownerReferences"]
    with pytest.raises(DeniedError, match="a VirtualMachineInstance as its owner"):
        admit(body, user)


def test_a_launcher_whose_classes_are_all_known_is_admitted_without_waiting(admit):
    assert admit(launcher(["train", template_claim("shared")]), VIRT).provisional is False
