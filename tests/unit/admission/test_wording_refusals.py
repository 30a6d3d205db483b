"""Each refusal says what to do, and only one that a lagging view could cause is provisional, and so tried again."""

import pytest

from gpuhold.admission.review import DeniedError
from lab import vms
from lab.objects import RESOURCE, gpu_claim, gpu_class, pod
from lab.vms import consumer, template_claim, vmi

LABEL = "gpu.cozystack.io/claim-reference"


@pytest.fixture
def refusal(admit):
    def ask(body, user="tenant"):
        with pytest.raises(DeniedError) as raised:
            admit(body, user)
        return str(raised.value), raised.value.provisional

    return ask


def user_of(*claims, **spec):
    return pod("p", **consumer(claims), **spec)


@pytest.mark.parametrize(
    ("claims", "message", "provisional"),
    [
        (
            ["typo"],
            "claim typo does not exist in namespace default; create the GPUClaim first, or correct the name",
            True,
        ),
        (["leaving"], "claim leaving is being deleted; name another, or order it again once it is gone", True),
        (
            ["made"],
            "claim made was made from another consumer's claimTemplate; use a claim or template of your own",
            False,
        ),
        (
            [template_claim("h100")],
            "a claimTemplate names class h100, which does not exist; 'kubectl get gpuclasses' lists them",
            True,
        ),
        (
            [template_claim("shared")],
            "a claimTemplate names class shared, which is being withdrawn; choose another",
            True,
        ),
        (
            ["train", template_claim("other"), template_claim("l40s", 2)],
            "claim train and the claimTemplate of class l40s: 4 units of class l40s exceed the class's maxCount of 3 "
            "for one pod or VM; use fewer",
            True,
        ),
    ],
)
def test_a_claim_that_cannot_be_used(cluster, refusal, claims, message, provisional):
    made, leaving = gpu_claim("made", "l40s"), gpu_claim("leaving", "l40s")
    made["metadata"]["labels"] = {"gpu.cozystack.io/template-claim": "true"}
    leaving["metadata"]["finalizers"] = ["example.com/slow"]
    cluster.add(made, leaving, gpu_class("other", "example.com/other"))
    cluster.delete("GPUClaim", "leaving")
    cluster.delete("GPUClass", "shared")
    assert refusal(user_of(*claims)) == (message, provisional)


@pytest.mark.parametrize(("count", "more"), [(8, ""), (9, " and others")])
def test_at_most_eight_claims_are_named(cluster, refusal, count, more):
    names = [f"c{number}" for number in range(count)]
    cluster.add(gpu_class("wide", "example.com/wide", maxCount=16), *(gpu_claim(name, "wide") for name in names))
    named = " and ".join(f"claim {name}" for name in names[:8])
    assert f"uses {named}{more} runs" in refusal(user_of(*names, nodeName="gpu-1"))[0]
    disguised = user_of(*names)
    disguised["metadata"]["labels"]["kubevirt.io"] = "virt-launcher"
    assert f"claims {', '.join(names[:8])}, has" in refusal(disguised)[0]


def test_a_consumer_without_the_label(refusal):
    body = user_of("train")
    del body["metadata"]["labels"][LABEL]
    assert refusal(body)[0].startswith(f"label {LABEL} is ''; write")


def test_a_label_without_the_annotation_is_taken_for_an_empty_one(refusal):
    missing, empty = user_of("train"), user_of("train")
    empty["metadata"]["annotations"] = dict.fromkeys(empty["metadata"]["annotations"], "")
    missing["metadata"]["annotations"] = {}
    assert refusal(missing) == refusal(empty)


def test_a_pod_that_asks_for_more_than_it_claims(refusal):
    assert refusal(pod("p", {RESOURCE: 3}, **consumer(["train"]))) == (
        f"the pod asks for 3 of {RESOURCE}, but gets 2 from claim train; remove the GPU limits from its containers "
        "and init containers, since they are filled in, or claim more",
        True,
    )


def test_a_container_that_the_pod_lacks(refusal):
    body = user_of("train", containers=[{"name": "a"}, {"name": "b"}])
    body["metadata"]["annotations"]["gpu.cozystack.io/container"] = "x" * 200
    message, provisional = refusal(body)
    assert message.endswith(f"container '{'x' * 80}', which the pod lacks; name one of a, b")
    assert provisional is False


@pytest.mark.parametrize(("user", "provisional"), [("tenant", False), (vms.controller_user("not-seen-yet"), True)])
def test_a_launcher_from_someone_not_known_to_be_kubevirt(refusal, user, provisional):
    body = user_of("train", template_claim("l40s"))
    body["metadata"]["labels"]["kubevirt.io"] = "virt-launcher"
    assert refusal(body, user) == (
        "only KubeVirt may create a VM's pod, and this one, which claims train, a template of class l40s, "
        "has the label kubevirt.io=virt-launcher; remove that",
        provisional,
    )


def test_a_device_that_kubevirt_does_not_permit(cluster, refusal):
    cluster.patch("KubeVirt", "kubevirt/kubevirt", {"spec": vms.kubevirt(mdev=["nvidia.com/A10"])["spec"]})
    assert refusal(vmi("v", ["train"])) == (
        f"claim train: KubeVirt's permittedHostDevices omits {RESOURCE}, so the VM could never start; "
        "ask your administrator to add it",
        True,
    )


def test_a_vm_with_a_nameless_gpu_of_its_own(refusal):
    instance = vmi("v", ["train"])
    instance["spec"]["domain"]["devices"]["gpus"] = [{"deviceName": RESOURCE}]
    assert refusal(instance) == (
        "the VM uses claim train and also lists a GPU of its own, ''; remove that from gpus or hostDevices, "
        "in the VM or its instance type, and order every GPU through a claim",
        False,
    )
