from datetime import timedelta

import msgspec
import pytest

from gpuhold.admission.certificates import issue
from gpuhold.cli.checks.fleet import check_fleet, decode_raw_vm
from gpuhold.cli.checks.installation import certificate
from lab.objects import RESOURCE, gpu_claim, gpu_class, node, pod
from lab.paper_cluster import START, PaperCluster, gpu_node
from lab.vms import consumer, kubevirt, vm


@pytest.fixture
def cluster():
    cluster = PaperCluster("KubeVirt")
    cluster.add(node("n", 2), gpu_node("n"), node("cpu-only"), gpu_class("l40s"), gpu_claim("a", "l40s", 2))
    cluster.wait()
    return cluster


def problems(cluster, vms=()):
    cluster.wait()
    found = [each for each in check_fleet(cluster.view, vms) if each.level != "ok"]
    assert all(each.fix for each in found)
    return [f"{each.level.value}: {each.message}" for each in found]


def test_a_full_cluster_is_healthy(cluster):
    cluster.add(pod("user", {RESOURCE: 2}, **consumer(["a"])), pod("nic", {"example.com/nic": 1}))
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


def test_a_lost_card_is_a_fault_at_once_and_its_claim_is_named_after_the_grace(cluster):
    cluster.patch("GPUNode", "n", {"status": {"degraded": [{"resourceName": RESOURCE, "usable": 1}]}})
    assert problems(cluster) == [f"fault: n has lost 1 of {RESOURCE}"]
    cluster.wait(timedelta(hours=1))
    assert problems(cluster) == [
        f"fault: n: the node no longer serves 2 of {RESOURCE}",
        "fault: Lost claims: default/a",
    ]


def test_a_stopped_vm_that_asks_for_a_gpu_itself_is_named(cluster):
    def asking(name, resource):
        body = vm(name, run_strategy="Halted", domain={"devices": {"hostDevices": [{"deviceName": resource}]}})
        return decode_raw_vm(msgspec.json.encode(body))

    (problem,) = problems(cluster, [asking("desktop", RESOURCE), asking("router", "example.com/nic")])
    assert problem.endswith(": default/vm/desktop")


@pytest.mark.parametrize(("days", "level"), [(1, "ok"), (350, "warning"), (366, "fault")])
def test_the_certificates_age(days, level):
    former, current = (issue(["binder"], START - timedelta(days=age)).bundle for age in (400, 0))
    assert certificate([current + former], START + timedelta(days=days)).level == level


def test_a_webhook_without_a_bundle():
    assert certificate([issue(["binder"], START).bundle, b""], START).level == "fault"
