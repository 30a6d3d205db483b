"""Each reason to wait, with its whole message, on the claim and on the pod."""

from datetime import timedelta

import pytest

from gpuhold.rules.fit.order_checks import order_refusal
from lab import vms
from lab.objects import RESOURCE, gpu_budget, gpu_claim, gpu_class, node, pod
from lab.paper_cluster import GRACE, cluster_with, gated_launcher, gated_pod
from lab.paper_scenes import NO_CPU, last_event, refuse, start, start_vm, two_nodes

ONE = "1 unit of class l40s"
TAINT = [{"key": "repair", "effect": "NoSchedule"}]
SEE_CLASSES = "'kubectl get gpuclasses' shows the largest order that fits now"


def one_node(*claims):
    return cluster_with(node("n", len(claims)), gpu_class("l40s"), *(gpu_claim(name, "l40s") for name in claims))


def said(cluster, claim):
    cluster.wait()
    waiting = cluster.waiting(claim)
    assert waiting["status"] == "True"
    return f"{waiting['reason']}: {waiting['message']}"


def told(cluster, name):
    cluster.wait()
    event = last_event(cluster, name)
    return f"{event.reason}: {event.message}"


def test_a_cordon_is_explained_to_the_claim_and_then_to_its_pod():
    cluster = one_node("a", "b")
    cluster.cordon("n")
    why = (
        "the node is cordoned or tainted, and {} cannot move to another now; "
        "the hold is kept, and is usable again when the node returns or the claim can move"
    )
    assert said(cluster, "a") == "Cordoned: " + why.format(ONE)
    cluster.add(gated_pod("p", ["a", "b"], 2))
    assert told(cluster, "p") == "Cordoned: claims a, b: " + why.format("2 units of class l40s")


def test_a_raw_pod_is_explained():
    cluster = one_node("a")
    cluster.add(pod("raw", {RESOURCE: 1}, nodeName="n"), gated_pod("p", ["a"]))
    assert said(cluster, "a") == (
        f"Displaced: a pod without a claim is using held GPUs, and {ONE} cannot move to another node now; "
        "the hold is usable again when that pod ends; ask your administrator to forbid raw GPU requests"
    )
    assert told(cluster, "p").startswith("Displaced: claim a: a pod without")


def test_a_node_that_is_down_is_explained_before_and_after_the_grace_period():
    cluster = one_node("a", "b")
    start(cluster, gated_pod("running", ["b"]))
    cluster.run("running")
    cluster.set_ready("n", False)
    cluster.add(gated_pod("p", ["a"]))
    assert said(cluster, "a") == (
        f"Capacity: the node that holds {ONE} is not Ready or short of GPUs, and the claim cannot move now; "
        "the hold is kept, and the pod starts when the node recovers or the claim can move"
    )
    cluster.wait(GRACE)
    assert said(cluster, "a") == f"Capacity: no node has room for {ONE}; {SEE_CLASSES}"
    assert said(cluster, "b") == (
        f"Capacity: the node that held {ONE} for claim b went down while in use; "
        "the hold returns with the node, or is placed elsewhere once the VM or pod has ended"
    )
    assert [write.summary for write in cluster.writes if write.ref.key == "default/b"][-3:] == [
        "lost",
        "recorded usage",
        "waiting",
    ]


def test_a_set_that_does_not_fit_names_its_claims_classes_and_selector():
    orders = [vms.vm("vm", ["a", "b"]), gpu_claim("a", "mi", 2, nodeSelector={"zone": "x"}), gpu_claim("b", "l40s")]
    cluster = cluster_with(gpu_class("l40s"), gpu_class("mi", "amd.com/gpu"), *orders, served=["VirtualMachine"])
    assert said(cluster, "b") == (
        f"Capacity: no node that matches the nodeSelector has room for {ONE} and 2 units of class mi "
        f"for claims a, b together; {SEE_CLASSES}"
    )


def test_a_pod_whose_order_is_refused_holds_back_its_other_orders():
    cluster = cluster_with(node("n", 4), gpu_class("l40s"), gpu_budget("all", {"total": 1}))
    cluster.add(gated_pod("p", ["a", "b"], 2), gpu_claim("a", "l40s"), gpu_claim("b", "l40s"))
    why = f"{ONE} would exceed GPUBudget all, which allows 1 for total; release a claim or ask for a higher limit"
    assert said(cluster, "b") == f"Budget: {why}"
    assert said(cluster, "a") == told(cluster, "p") == f"Budget: claim b: {why}"


@pytest.mark.parametrize(("begin", "holder"), [(start_vm, "VM vm"), (None, "pod first")])
def test_a_second_consumer_is_told_who_has_the_claim(begin, holder):
    cluster = two_nodes("a")
    begin(cluster, "a") if begin else start(cluster, gated_pod("first", ["a"]))
    cluster.add(gated_pod("p", ["a"]))
    assert told(cluster, "p") == f"ClaimInUse: claim a is in use by {holder}; wait for it to end, or name another claim"


def test_another_consumers_template_claim_cannot_be_named():
    cluster = two_nodes()
    start(cluster, gated_pod("first", [vms.template_claim("l40s")]))
    name = cluster.all("GPUClaim")[0]["metadata"]["name"]
    cluster.add(gated_pod("p", [name]))
    assert told(cluster, "p") == (
        f"ClaimInUse: claim {name} was made from another consumer's claimTemplate; name a claim of your own"
    )


@pytest.mark.parametrize(
    ("owner", "advice"),
    [
        ("Job", "delete it and create it again: it then tries another node if one has the GPUs"),
        ("ReplicaSet", "it moves when another node has room"),
    ],
)
def test_a_pod_that_the_scheduler_refuses_is_told_what_to_do(owner, advice):
    cluster = one_node("a")
    start(cluster, gated_pod("p", ["a"], owner=owner))
    refuse(cluster, "p")
    cluster.wait(timedelta(seconds=31))
    assert told(cluster, "p") == (
        f"NodeRejected: claim a: the scheduler refuses the pod on the node that holds {ONE} ({NO_CPU}); "
        f"a hold reserves no CPU or memory; {advice}"
    )


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda cluster: cluster.cordon("n"), "its node is cordoned"),
        (lambda cluster: cluster.delete("Node", "n"), "its node has lost the GPUs"),
        (lambda cluster: refuse(cluster, "p"), f"the scheduler refuses its node ({NO_CPU})"),
    ],
)
def test_a_pod_is_told_why_it_was_deleted(fault, cause):
    cluster = two_nodes("a")
    start(cluster, gated_pod("p", ["a"], owner="ReplicaSet"))
    fault(cluster)
    cluster.wait(timedelta(seconds=31))
    assert told(cluster, "p") == f"PodDeleted: deleted pod p, which had not started: {cause}"


def test_a_pod_is_told_once_for_each_reason():
    cluster = two_nodes()
    cluster.add(gated_pod("p", ["a"], nodeSelector={"zone": "none"}))
    for change in (lambda: None, lambda: cluster.add(gpu_claim("a", "l40s"))):
        change()
        cluster.wait()
        cluster.patch("Pod", "p", {"metadata": {"labels": {"touched": str(cluster.now.second)}}})
        cluster.wait()
    assert [each.message for each in cluster.planner.events.pending if each.about.name == "p"] == [
        "claim a does not exist; create it",
        f"claim a: no node with room for {ONE} suits the pod's nodeSelector, affinity and volumes; relax them",
    ]


def test_nobody_is_advised_to_forbid_raw_requests_that_are_forbidden():
    offers = [node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s")]
    cluster = cluster_with(*offers, raw_requests="forbidden")
    cluster.add(pod("raw", {RESOURCE: 1}, nodeName="n"))
    assert said(cluster, "a").endswith(
        "; it is exempt from the ban on raw GPU requests or older than it, so ask your administrator to stop it"
    )


def test_an_order_names_the_taint_that_closes_its_class_for_as_long_as_it_does():
    cluster = cluster_with(node("n", 1, taints=TAINT), gpu_class("l40s"), gpu_claim("a", "l40s", 2))
    no_room = "Capacity: no node has room for 2 units of class l40s"
    assert (
        said(cluster, "a") == f"{no_room}; the class does not tolerate its nodes' taint repair; ask your administrator"
    )
    cluster.patch("Node", "n", {"spec": {"taints": None}})
    assert said(cluster, "a") == f"{no_room}; {SEE_CLASSES}"


def test_a_pod_whose_claims_node_is_tainted_is_not_told_that_capacity_is_short():
    cluster = one_node("a")
    cluster.patch("Node", "n", {"spec": {"taints": TAINT}})
    cluster.add(gated_pod("p", ["a"]))
    assert said(cluster, "a").startswith("Cordoned: the node is cordoned or tainted")


def test_a_vm_is_not_told_to_relax_the_selector_that_kubevirt_wrote():
    cluster = two_nodes("a")
    cluster.add(vms.vmi("vm", ["a"]))
    launcher = gated_launcher(cluster.find("VirtualMachineInstance", "vm"), "launcher")
    launcher["spec"]["nodeSelector"] = vms.SCHEDULABLE
    cluster.add(launcher)
    assert said(cluster, "a") == (
        f"NodeAffinity: KubeVirt runs no VMs on the nodes with room for {ONE}: their label kubevirt.io/schedulable "
        "is not true; ask your administrator to check virt-handler there"
    )
    cluster.patch("Node", "o", {"metadata": {"labels": vms.SCHEDULABLE}})
    cluster.wait()
    assert cluster.pin("launcher") == "o"


@pytest.mark.parametrize(("open_units", "advice"), [(0, "its nodes' taint repair; ask"), (1, SEE_CLASSES)])
def test_a_refused_order_hears_of_a_taint_only_if_it_closes_every_node(open_units, advice):
    cluster = cluster_with(node("n", 2, taints=TAINT), node("open", open_units), gpu_class("l40s"))
    cluster.add(gpu_claim("a", "l40s", 2))
    assert advice in order_refusal(cluster.view, cluster.view.claims["default/a"], cluster.now).message


def test_a_namespace_that_may_not_use_vgpus_is_told_which_label_it_lacks():
    offer = gpu_class("l40s", mode="vgpu", profile="L40S-24Q")
    cluster = cluster_with(node("n", 1), offer, gpu_claim("a", "l40s"), served=["Workload"])
    assert said(cluster, "a") == (
        f"NotEntitled: {ONE} cannot be ordered without the namespace label namespace.cozystack.io/vgpu=true; "
        "ask your administrator"
    )
