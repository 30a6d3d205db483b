from datetime import timedelta

import pytest

from gpuhold.rules.output.writes import Outcome
from lab import stand_ins, vms
from lab.objects import RESOURCE, gpu_budget, gpu_claim, gpu_class, node
from lab.paper_cluster import GATE, GRACE, cluster_with, gated_pod, stamp
from lab.paper_scenes import last_event, start, two_nodes


def in_zones(*zones):
    terms = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]} for zone in zones]
    return {"nodeSelectorTerms": terms}


def affinity(*zones):
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": in_zones(*zones)}}


def test_a_pod_is_pinned_in_every_term_and_its_units_count_once():
    cluster = two_nodes("a")
    assert start(cluster, gated_pod("p", ["a"], affinity=affinity("c", "a"))) == "n"
    spec = cluster.find("Pod", "p")["spec"]
    pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}
    terms = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert terms == [term | pin for term in in_zones("c", "a")["nodeSelectorTerms"]]
    assert "schedulingGates" not in spec
    cluster.run("p")
    cluster.wait()
    assert cluster.status("a")["attachedTo"] == {"pod": "p", "uid": cluster.find("Pod", "p")["metadata"]["uid"]}
    assert cluster.find("GPUClass", "l40s")["status"]["free"] == 3


@pytest.mark.parametrize(
    ("spec", "pin", "where"),
    [
        ({"nodeSelector": {"zone": "b"}}, "o", "o"),
        ({"affinity": affinity("c", "b")}, "o", "o"),
        ({"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "disk"}}]}, "o", "o"),
        ({"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "none"}}]}, None, "n:VolumeMissing"),
        ({"nodeSelector": {"zone": "c"}}, None, "n:NodeAffinity"),
    ],
)
def test_the_claim_goes_where_the_pod_can(spec, pin, where):
    cluster = two_nodes("a")
    disk = {"metadata": {"name": "disk", "namespace": "default"}, "spec": {"volumeName": "pv"}}
    volume = {"metadata": {"name": "pv"}, "spec": {"nodeAffinity": {"required": in_zones("b")}}}
    cluster.add(disk | {"kind": "PersistentVolumeClaim"}, volume | {"kind": "PersistentVolume"})
    assert (start(cluster, gated_pod("p", ["a"], **spec)), cluster.where("a")) == (pin, [where])


@pytest.mark.parametrize("on_cordon", ["Move", "Stay"])
def test_claims_on_two_nodes_are_gathered_where_most_units_are(on_cordon):
    cluster = two_nodes("a", size=3, placement="Spread", onCordon=on_cordon)
    cluster.add(gpu_claim("b", "l40s", 2))
    cluster.wait()
    assert cluster.where("a", "b") == ["n", "o"]
    assert start(cluster, gated_pod("p", ["a", "b"], 3)) == "o"


def test_a_stopped_vms_claims_keep_their_holds_until_one_node_fits_and_then_go_everywhere_together():
    cluster = two_nodes("a", "b", "c", size=1)
    cluster.add(vms.vm("one", ["a", "c"], run_strategy="Halted"), vms.vm("two", ["b", "c"], run_strategy="Halted"))
    cluster.wait()
    assert cluster.where("a", "b", "c") == ["n", "o", "Pending:Capacity"]
    cluster.add(node("big", 3))
    cluster.wait()
    assert cluster.where("a", "b", "c") == ["big"] * 3
    cluster.serve("big", 2)
    cluster.wait(GRACE + timedelta(seconds=1))
    assert cluster.where("a", "b", "c") == ["Lost:Capacity"] * 3
    cluster.serve("o", 3)
    cluster.wait()
    assert cluster.where("a", "b", "c") == ["o"] * 3


def test_a_stay_claim_keeps_its_set_on_a_cordoned_node():
    both = {RESOURCE: 1, "amd.com/gpu": 1}
    offers = [gpu_class("l40s"), gpu_class("mi", "amd.com/gpu", onCordon="Stay")]
    orders = [vms.vm("vm", ["a", "b"]), gpu_claim("a", "l40s"), gpu_claim("b", "mi")]
    cluster = cluster_with(node("n", both), node("o", both), *offers, *orders, served=stand_ins.KUBEVIRT)
    cluster.cordon("n")
    cluster.wait()
    assert cluster.where("a", "b") == ["n", "n"]
    cluster.serve("n", 0)
    cluster.wait(GRACE)
    assert cluster.where("a", "b") == ["o", "o"]


def test_the_second_consumer_waits_until_the_first_has_really_ended():
    cluster = two_nodes("a")
    cluster.add(gated_pod("first", ["a"]))
    assert (start(cluster, gated_pod("second", ["a"], owner="ReplicaSet")), cluster.pin("first")) == (None, "n")
    event = last_event(cluster, "second")
    assert event.reason == "ClaimInUse"
    assert "claim a is in use by pod first" in event.message
    assert "Recreate or maxUnavailable: 1" in event.message
    cluster.run("first")
    cluster.patch("Pod", "first", {"metadata": {"finalizers": ["kubelet"], "deletionTimestamp": stamp(cluster.now)}})
    cluster.wait(GRACE)
    assert cluster.pin("second") is None
    cluster.patch("Pod", "first", {"status": {"phase": "Failed"}})
    cluster.wait()
    assert cluster.pin("second") == "n"


@pytest.mark.parametrize(
    ("claims", "limits", "reason"),
    [
        (["a", "none"], {RESOURCE: "2"}, "ClaimMissing"),
        (["a"], {RESOURCE: "2"}, "RequestMismatch"),
        (["a"], {RESOURCE: "1", "amd.com/gpu": "1"}, "RequestMismatch"),
        (["a", vms.template_claim("l40s", 2)], {RESOURCE: "3"}, "Capacity"),
    ],
)
def test_a_pod_that_cannot_start_stays_gated_and_attaches_nothing(claims, limits, reason):
    cluster = two_nodes("a")
    cluster.add(gpu_class("mi", "amd.com/gpu"))
    assert start(cluster, gated_pod("p", claims, containers=[{"name": "c", "resources": {"limits": limits}}])) is None
    assert (cluster.status("a")["phase"], last_event(cluster, "p").reason) == ("Bound", reason)


def test_a_pod_refused_for_its_request_starts_when_the_class_changes_back():
    cluster = two_nodes()
    source = cluster.find("GPUClass", "l40s")["spec"]["source"]
    cluster.patch("GPUClass", "l40s", {"spec": {"source": {"devicePlugin": {"resourceName": "typo.io/gpu"}}}})
    assert start(cluster, gated_pod("p", [vms.template_claim("l40s")])) is None
    cluster.patch("GPUClass", "l40s", {"spec": {"source": source}})
    cluster.wait()
    assert cluster.pin("p") == "n"


def test_half_an_attachment_is_given_back():
    cluster = two_nodes("a", "b")
    cluster.add(gated_pod("p", ["b", "a"], 2))
    cluster.send(*cluster.step())
    assert [cluster.status(name)["phase"] for name in "ab"] == ["Attached", "Bound"]
    cluster.delete("GPUClaim", "b")
    cluster.wait()
    assert (cluster.status("a")["phase"], cluster.pin("p")) == ("Bound", None)


def test_a_gated_pod_comes_before_a_move():
    cluster = two_nodes("idle", "wanted")
    cluster.serve("o", 1)
    cluster.cordon("n")
    assert start(cluster, gated_pod("p", ["wanted"])) == "o"
    assert cluster.where("idle") == ["n:Cordoned"]


def test_a_template_claim_is_an_order_like_any_other_and_ends_with_its_consumer():
    cluster = two_nodes()
    cluster.add(gpu_budget("all", {"total": 1}))
    assert start(cluster, gated_pod("p", [vms.template_claim("l40s", 2)], 2)) is None
    name = cluster.all("GPUClaim")[0]["metadata"]["name"]
    assert name.startswith("p-gpu-0-")
    assert (cluster.where(name), last_event(cluster, "p").reason) == (["Pending:Budget"], "Budget")
    cluster.delete("GPUBudget", "all")
    cluster.wait()
    cluster.run("p")
    cluster.patch("GPUClaim", name, {"metadata": {"ownerReferences": None}})
    cluster.patch("Pod", "p", {"status": {"phase": "Succeeded"}})
    cluster.wait()
    assert (cluster.all("GPUClaim"), len(cluster.usage())) == ([], 1)


def test_a_pod_is_told_when_the_api_server_refuses_its_template_claim():
    cluster = two_nodes()
    cluster.add(gated_pod("p", [vms.template_claim("l40s")]))
    cluster.planner.answered(*cluster.step(), Outcome.REFUSED, cluster.now, "exceeded quota")
    assert last_event(cluster, "p").message.endswith(": exceeded quota")
    cluster.wait()
    assert cluster.pin("p") == "n"


def test_a_pod_that_suits_no_node_does_not_cost_its_lost_claim_its_turn():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"))
    cluster.delete("Node", "n")
    start(cluster, gated_pod("p", ["a"], nodeSelector={"zone": "none"}))
    cluster.add(gpu_claim("new", "l40s"), node("o", 1))
    cluster.wait()
    assert cluster.where("a", "new") == ["o:NodeAffinity", "Pending:Capacity"]


def test_a_claim_with_a_templates_name_is_not_taken_over():
    cluster = two_nodes()
    cluster.add(gated_pod("p", [vms.template_claim("l40s")]))
    cluster.add(gpu_claim(cluster.view.pods["default/p"].claim_keys()[0].partition("/")[2], "l40s"))
    cluster.wait()
    assert (cluster.pin("p"), last_event(cluster, "p").reason) == (None, "NameTaken")


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_running_claim_is_lost_only_with_its_node_and_is_not_rebound_under_its_consumer(comes_back):
    cluster = two_nodes("a", size=1)
    start(cluster, gated_pod("p", ["a"]))
    cluster.run("p")
    cluster.serve("n", 0)
    cluster.wait(GRACE * 2)
    assert cluster.where("a") == ["n"]
    cluster.serve("n", 1)
    cluster.set_ready("n", False)
    cluster.wait(GRACE * 2)
    assert (cluster.where("a"), len(cluster.usage())) == (["Lost:Capacity"], 1)
    cluster.set_ready("n", True) if comes_back else cluster.delete("Pod", "p")
    cluster.wait()
    expected = (["n"], "Attached") if comes_back else (["o"], "Bound")
    assert (cluster.where("a"), cluster.status("a")["phase"], cluster.status("a")["holdNumber"]) == (*expected, 2)


@pytest.mark.parametrize("claim", ["a", vms.template_claim("l40s")])
def test_nothing_is_ordered_attached_or_pinned_while_a_pod_has_another_gate(claim):
    cluster = two_nodes("a")
    gates = [{"name": "kueue.x-k8s.io/admission"}, GATE]
    assert start(cluster, gated_pod("p", [claim], schedulingGates=gates)) is None
    assert [each["status"]["phase"] for each in cluster.all("GPUClaim")] == ["Bound"]
    assert last_event(cluster, "p")[1:3] == (
        "OtherGate",
        "pod p gets its GPUs once its scheduling gate kueue.x-k8s.io/admission has been removed",
    )
    cluster.patch("Pod", "p", {"spec": {"schedulingGates": [GATE], "nodeSelector": {"zone": "b"}}})
    cluster.wait()
    assert cluster.pin("p") == "o"


def test_a_pod_with_another_gate_does_not_keep_a_younger_one_from_the_claim():
    cluster = two_nodes("a")
    cluster.add(gated_pod("queued", ["a"], schedulingGates=[GATE, {"name": "example.com/queue"}]))
    assert start(cluster, gated_pod("p", ["a"])) == "n"


def required(*terms):
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}}


def test_an_empty_term_stays_empty_because_the_api_server_refuses_to_fill_it():
    cluster = two_nodes("a")
    cluster.add(gated_pod("p", ["a"], affinity=required({}, *in_zones("b")["nodeSelectorTerms"])))
    cluster.wait()
    affinity = cluster.find("Pod", "p")["spec"]["affinity"]["nodeAffinity"]
    empty, pinned = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert (empty, pinned["matchFields"][0]["values"]) == ({}, ["o"])


@pytest.mark.parametrize(
    ("label", "operator", "values", "fits"),
    [
        ("535", "Gt", ["500"], True),
        ("0535", "Lt", ["536"], True),
        ("535", "Gt", ["535"], False),
        ("535_104", "Gt", ["500"], False),
        ("535.104", "Gt", ["500"], False),
        ("535", "Gt", ["5_0"], False),
        ("535", "Gt", ["1", "2"], False),
        ("535", "Gt", ["-1"], False),
        ("9223372036854775807", "Gt", ["1"], True),
        ("9223372036854775808", "Gt", ["1"], False),
        ("535", "NotIn", ["not a label"], False),
    ],
)
def test_a_term_is_read_as_the_scheduler_reads_it(label, operator, values, fits):
    cluster = cluster_with(node("n", 1, labels={"driver": label}), gpu_class("l40s"), gpu_claim("a", "l40s"))
    term = {"matchExpressions": [{"key": "driver", "operator": operator, "values": values}]}
    assert start(cluster, gated_pod("p", ["a"], affinity=required(term))) == ("n" if fits else None)
