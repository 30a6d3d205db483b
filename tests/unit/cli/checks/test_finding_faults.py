from datetime import timedelta

import msgspec
import pytest

from gpuhold.admission.certificates import issue
from gpuhold.admission.server import ROUTES
from gpuhold.cli.checks.agents import silent_agents
from gpuhold.cli.checks.installation import certificate, unregistered
from gpuhold.cli.checks.raw_use import raw_use_problems
from gpuhold.cli.checks.templates import MAKERS, unmodified_template
from gpuhold.cli.commands.doctor import VIEW_CHECKS
from gpuhold.cli.views.occupancy import occupancies
from lab.objects import RESOURCE, gpu_claim, gpu_class, node, pod
from lab.paper_cluster import START, PaperCluster, cluster_with, gpu_node, stamp
from lab.vms import consumer, kubevirt, vm

OLD, NEW = RESOURCE, "example.com/new"


@pytest.fixture
def cluster():
    cluster = PaperCluster("KubeVirt")
    cluster.add(node("n", 2), gpu_node("n"), node("cpu-only"), gpu_class("l40s"), gpu_claim("a", "l40s", 2))
    cluster.wait()
    return cluster


def problems(cluster):
    cluster.wait()
    found = [each for check in VIEW_CHECKS for each in check(cluster.view) if each.level != "ok"]
    found += raw_use_problems(cluster.view, [], ["kube-system"])
    assert all(each.fix for each in found)
    return [f"{each.level.value}: {each.message}" for each in found]


def test_a_full_cluster_is_healthy(cluster):
    cluster.add(pod("user", {RESOURCE: 2}, **consumer(["a"])), pod("nic", {"example.com/nic": 1}))
    cluster.add(pod("validator", {RESOURCE: 1}, namespace="kube-system"))
    assert problems(cluster) == []


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (node("new", 1), "fault: no GPUNode, so a lost card would go unnoticed: new"),
        (node("new", {"nvidia.com/gpu": 1}), "fault: no GPUNode"),
        (gpu_class("typo", "nvidia.com/typo"), "fault: no node serves typo: none offers nvidia.com/typo"),
        (gpu_class("far", nodeSelector={"zone": "b"}), "the nearest is n (lacks the class's label zone=b)"),
        (gpu_class("twin"), "fault: classes l40s and twin share a resource name on n"),
        (kubevirt(pci={"example.com/other": "10DE:1"}), "fault: KubeVirt does not permit l40s"),
        (pod("old", {RESOURCE: 1}), "warning: without a claim, so unmetered, and refused once"),
    ],
)
def test_each_problem_is_found(cluster, body, problem):
    cluster.add(body)
    assert problem in "\n".join(problems(cluster))


def test_a_cordoned_node_needs_no_gpu_node_unless_it_has_holds(cluster):
    cluster.add(node("retired", 1))
    for name in ("retired", "n"):
        cluster.patch("Node", name, {"spec": {"unschedulable": True}})
    assert not any("no GPUNode" in each for each in problems(cluster))
    cluster.delete("GPUNode", "n")
    assert "fault: no GPUNode, so a lost card would go unnoticed: n" in problems(cluster)


def test_a_lost_card_is_a_fault_at_once_and_its_claim_is_named_after_the_grace(cluster):
    cluster.patch("GPUNode", "n", {"status": {"degraded": [{"resourceName": RESOURCE, "usable": 1}]}})
    assert problems(cluster) == [f"fault: n has lost 1 of {RESOURCE}"]
    cluster.wait(timedelta(hours=1))
    assert problems(cluster) == [
        f"fault: n: the node serves 1 of {RESOURCE} where 2 were in use or held",
        "fault: Lost claims: default/a",
    ]


@pytest.mark.parametrize("ready", [True, False])
def test_a_loss_that_was_accepted_is_no_fault(cluster, ready):
    cluster.serve("n", 1)
    cluster.set_ready("n", ready)
    cluster.add(node("spare", 2), gpu_node("spare"))
    cluster.wait(timedelta(hours=1))
    assert problems(cluster)[0].startswith("fault: n: the node ")
    cluster.delete("GPUNode", "n")
    if ready:
        cluster.add(gpu_node("n"))
    (problem,) = problems(cluster)
    assert (problem.startswith("warning: n has lost"), problem.endswith("no hold depends on that")) == (True, True)


def offer(model, **more):
    return {"resourceName": RESOURCE, "model": model, "unit": "card", "perCard": 1} | more


def test_mixed_hardware_is_a_fault_until_each_kind_has_its_class(cluster):
    cluster.patch("GPUNode", "n", {"status": {"offers": [offer("H100")]}})
    cluster.add(node("t", 2), gpu_node("t", offers=[offer("T4")]), node("old", 2), gpu_node("old"))
    h100, t4 = (f"{{model: {model}, unit: card, per_card: 1}}" for model in ("H100", "T4"))
    assert problems(cluster) == [f"fault: l40s sells {h100} on n and {t4} on t"]
    cluster.patch("GPUClass", "l40s", {"spec": {"hardware": {"model": "H100"}}})
    assert problems(cluster) == [
        f"warning: no class of {RESOURCE} sells {t4} on t",
        "warning: no new holds of l40s, since not all of its hardware is reported: old",
    ]
    cluster.add(gpu_class("t4", hardware={"model": "T4"}))
    cluster.patch("GPUNode", "old", {"status": {"offers": [offer("H100")]}})
    assert problems(cluster) == []


def test_hardware_that_no_node_reports_and_a_node_that_mixes(cluster):
    cluster.patch("GPUNode", "n", {"status": {"offers": [offer("H100")]}})
    cluster.add(gpu_class("typo", hardware={"model": "H10"}))
    assert problems(cluster) == ["fault: no node serves typo: the nearest is n (has other hardware (model H100))"]
    cluster.delete("GPUClass", "typo")
    cluster.patch("GPUNode", "n", {"status": {"offers": [offer("H100"), offer("T4")]}})
    assert problems(cluster) == [
        f"fault: different hardware shares the name {RESOURCE}, and kubelet hands out either: n"
    ]


def cards(resource):
    devices = [{"pciAddress": f"0000:4{slot}:00.0", "resourceName": resource, "allocatable": 1} for slot in range(4)]
    return {"devices": devices, "resourceNames": [resource]}


def rename_the_plugin(cluster):
    cluster.patch("Node", "n", {"status": {"allocatable": {OLD: "0", NEW: "4"}, "capacity": {NEW: "4"}}})
    cluster.patch("GPUNode", "n", {"status": cards(NEW)})


def rename_the_class(cluster):
    cluster.patch("GPUClass", "l40s", {"spec": {"source": {"devicePlugin": {"resourceName": NEW}}}})


@pytest.mark.parametrize(
    ("first", "second", "problem"),
    [
        (rename_the_plugin, rename_the_class, f"class l40s still sells {OLD}, but its cards are now {NEW} on n"),
        (rename_the_class, rename_the_plugin, f"class l40s now sells {NEW}, but its cards are still {OLD} on n"),
    ],
)
def test_a_rename_is_followed_to_its_end_and_is_neither_a_loss_nor_free_units(first, second, problem):
    raw = pod("raw", {OLD: 2}, nodeName="n")
    cluster = cluster_with(node("n", 4), gpu_node("n", **cards(OLD)), gpu_class("l40s"), raw, gpu_claim("a", "l40s"))
    first(cluster)
    assert f"warning: {problem}" in problems(cluster)
    assert not [each for each in problems(cluster) if "lost" in each]
    second(cluster)
    assert problems(cluster)[0].startswith(f"warning: running on {OLD}, which is now {NEW}")
    units = occupancies(cluster.view, cluster.view.nodes["n"], {OLD, NEW})
    assert (units[NEW].idle, units[NEW].free, units[OLD].raw, units[OLD].lost) == (1, 1, 2, 0)
    cluster.delete("Pod", "raw")
    assert problems(cluster) == []


ASKING = {"devices": {"hostDevices": [{"deviceName": RESOURCE}], "gpus": None}}


@pytest.mark.parametrize(
    ("template", "is_raw"),
    [
        ({"spec": {"domain": ASKING}}, True),
        ({"metadata": {"annotations": None, "labels": {"a": None}}, "spec": {"domain": ASKING}}, True),
        ({"metadata": None, "spec": {"domain": {"devices": None, "resources": {"limits": {RESOURCE: 1}}}}}, True),
        ({"metadata": consumer(["a"]), "spec": {"domain": ASKING}}, False),
        ({"spec": {"domain": {"devices": {"gpus": [None, {"deviceName": "example.com/nic"}]}}}}, False),
        ({"spec": {"domain": {"devices": {"gpus": "one"}}}}, False),
        (None, False),
    ],
)
def test_a_stopped_vm_that_asks_for_a_gpu_itself_is_named_whatever_is_null(template, is_raw):
    (maker,) = (each for each in MAKERS if each.word == "vm")
    body = vm("desktop") | {"spec": {"template": template}}
    found = unmodified_template(maker, msgspec.json.encode(body), {RESOURCE})
    assert (found and found.name) == ("default/vm/desktop" if is_raw else None)


@pytest.mark.parametrize(("days", "level"), [(1, "ok"), (350, "warning"), (366, "fault")])
def test_the_certificates_age(days, level):
    former, current = (issue(["binder"], START - timedelta(days=age)).bundle for age in (400, 0))
    assert certificate([current + former], START + timedelta(days=days)).level == level


def test_a_webhook_without_a_bundle():
    assert certificate([issue(["binder"], START).bundle, b""], START).level == "fault"


@pytest.mark.parametrize(
    ("missing", "level", "effect"),
    [
        (["claims"], "fault", "orders are not checked"),
        (["pods"], "fault", "pods cannot use claims"),
        (["vmis"], "fault", "VMs cannot use claims"),
        (["pod-updates"], "warning", "'kubectl apply' of a pod"),
        (["pod-updates", "vmis"], "fault", "may be refused; vmis.gpu.cozystack.io, so VMs cannot"),
    ],
)
def test_a_missing_webhook_is_named_with_what_it_breaks(missing, level, effect):
    found = unregistered({f"{name}.gpu.cozystack.io" for name in ROUTES if name not in missing})
    assert (found.level, found.objects) == (level, tuple(f"{name}.gpu.cozystack.io" for name in missing))
    assert (effect in found.message, found.message.count(", so ")) == (True, len(missing))


def test_every_webhook_that_the_binder_serves_is_looked_for():
    assert set(unregistered(set()).objects) == {f"{name}.gpu.cozystack.io" for name in ROUTES}


def test_an_agent_whose_heartbeat_is_overdue_is_named(cluster):
    cluster.patch("GPUNode", "n", {"status": {"heartbeat": {"renewTime": stamp(START), "durationSeconds": 900}}})
    assert silent_agents(cluster.view, {"n"}, START + timedelta(seconds=900)) == {}
    assert "was due at 2030-01-01" in silent_agents(cluster.view, {"n"}, START + timedelta(seconds=901))["n"]
