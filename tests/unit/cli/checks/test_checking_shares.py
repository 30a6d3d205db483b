"""What the doctor says of shares, reservations and unmodified workloads."""

import msgspec
import pytest

from gpuhold.api import names
from gpuhold.cli.checks.kueue import ignores_shares
from gpuhold.cli.checks.raw_use import raw_use_problems, refusal_problems
from gpuhold.cli.checks.shares import check_reservations, unpublished, wrong_shares
from gpuhold.cli.checks.spot import spot_problems
from gpuhold.cli.checks.templates import MAKERS, unmodified_template
from lab.objects import RESOURCE, gpu_class, gpu_reservation, pod
from lab.paper_shares import FREE, held, on_demand_cluster

KUEUE = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"
AS_SPOT = {"priorityClassName": names.SPOT_PRIORITY_CLASS}


def deployment(body):
    found = {"metadata": {"name": "web", "namespace": "default"}, "spec": {"template": body}}
    return unmodified_template(MAKERS[0], msgspec.json.encode(found), {RESOURCE, "nvidia.com/gpu"})


def two_classes(**config):
    classes = [gpu_class(name, nodeSelector={"zone": zone}, maxCount=2) for name, zone in (("a", "n0"), ("b", "n1"))]
    return on_demand_cluster(*classes, **config)


@pytest.mark.parametrize(("mode", "level"), [("allowed", "warning"), ("forbidden", "ok"), ("on-demand", "ok")])
def test_only_allowed_raw_requests_make_a_reservation_soft(mode, level):
    cluster = on_demand_cluster(raw_requests=mode)
    assert [each.level for each in check_reservations(cluster.view)] == ["ok"]
    cluster.add(gpu_reservation("team", "l40s"))
    assert [each.level for each in check_reservations(cluster.view)] == [level]


def test_withheld_shares_are_a_fault_once_a_reservation_needs_them():
    cluster = on_demand_cluster(raw_requests="allowed", publish_shares=False)
    assert not list(unpublished(cluster.view))
    cluster.add(gpu_reservation("team", "l40s"))
    assert [each.objects for each in unpublished(cluster.view)] == [("default/team",)]


def test_a_share_that_is_missing_too_high_or_unexplained():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 2))
    cluster.launch("drawing", "n0")
    cluster.launch("paying", "n1", labels={names.RESERVATION_LABEL: "none"})
    assert wrong_shares(cluster.view) == set()
    cluster.patch("Node", "n0", {"status": {"allocatable": {held("team"): None, FREE: "4"}}})
    cluster.patch("Node", "n1", {"status": {"allocatable": {held("gone"): "1"}}})
    assert wrong_shares(cluster.view) == {("n0", held("team")), ("n0", FREE), ("n1", held("gone"))}
    cluster.pass_time()
    assert wrong_shares(cluster.view) == set()


@pytest.mark.parametrize("mode", ["allowed", "forbidden", "on-demand"])
def test_neither_a_pod_with_a_share_nor_a_template_that_will_get_one_is_raw(mode):
    cluster = on_demand_cluster(gpu_reservation("team", "l40s"), raw_requests=mode)
    cluster.launch("drawing", "n0")
    cluster.add(pod("old", {RESOURCE: 1}, nodeName="n1"))

    def raw(units):
        (problem,) = raw_use_problems(cluster.view, [deployment(pod("", {RESOURCE: units}))], [])
        return set(problem.objects) - {"default/pod/old"}

    assert (raw(1), raw(2)) == (set(), set() if mode == "on-demand" else {"default/deployment/web"})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (pod("", {RESOURCE: 1}), "several classes offer"),
        (pod("", {RESOURCE: 3}, nodeSelector={"zone": "n0"}), "maxCount of 2"),
        (pod("", {RESOURCE: 1}, labels={names.CLASS_LABEL: "c"}), "which is no class"),
        (pod("", {RESOURCE: 1}, labels={names.RESERVATION_LABEL: "team"}), "has no reservation team"),
        (pod("", {RESOURCE: 1}, labels={names.CLASS_LABEL: "a"}, nodeName="n0"), "only the scheduler"),
        (pod("", {RESOURCE: 1}, labels={names.CLASS_LABEL: "a"}, **AS_SPOT), "sells no spot"),
        (pod("", {"nvidia.com/gpu": 1}), "no GPUClass sells nvidia.com/gpu"),
    ],
)
def test_a_workload_is_named_for_the_cause_that_the_webhook_gives(body, cause):
    cluster = two_classes(resource_names=("nvidia.com/gpu",))
    (problem,) = refusal_problems(cluster.view, [deployment(body)], [])
    assert (cause in problem.message, "at their next start" in problem.message, bool(problem.fix)) == (True,) * 3
    assert not list(refusal_problems(cluster.view, [deployment(body)], ["default"]))
    with pytest.raises(Exception, match=cause):
        cluster.admit(body)


def test_a_choice_of_classes_is_foreseen_and_both_fixes_work():
    cluster, plain = two_classes(raw_requests="allowed"), [deployment(pod("", {RESOURCE: 1}))]
    (problem,) = refusal_problems(cluster.view, plain, [])
    assert "once the cluster is in on-demand mode" in problem.message
    assert (f"{names.CLASS_LABEL}: a, b" in problem.fix, "spec.default" in problem.fix) == (True, True)
    labelled = deployment(pod("", {RESOURCE: 1}, labels={names.CLASS_LABEL: "b"}))
    assert not list(refusal_problems(cluster.view, [labelled], []))
    cluster.patch("GPUClass", "a", {"spec": {"default": True}})
    assert not list(refusal_problems(cluster.view, plain, []))


@pytest.mark.parametrize(
    ("text", "ignores"),
    [
        (KUEUE, False),
        (KUEUE + "resources:\n#  excludeResourcePrefixes: [gpuhold.]", False),
        (KUEUE + "resources: {excludeResourcePrefixes: [gpuhold.held.]}", False),
        (KUEUE + "resources: {excludeResourcePrefixes: [gpuhold.held., gpuhold.free.]}", False),
        (KUEUE + "resources: {excludeResourcePrefixes: [gpuhold.io/]}", False),
        (KUEUE + "resources: {excludeResourcePrefixes: [example.com, gpuhold.]}", True),
        (KUEUE + "resources: {excludeResourcePrefixes: [gpuhold]}", True),
        (KUEUE + "resources: {quotaCheckStrategy: IgnoreUndeclared}", True),
        ("apiVersion: other/v1", None),
        ("{not: yaml", None),
    ],
)
def test_kueues_configuration(text, ignores):
    assert ignores_shares(["-----BEGIN CERTIFICATE-----", text]) is ignores


@pytest.mark.parametrize(
    ("mode", "sells", "priorities", "expected"),
    [
        ("on-demand", True, {"gpuhold-spot": -9, "low": -8}, []),
        ("on-demand", True, {}, [("fault", ("gpuhold-spot",))]),
        ("on-demand", False, {}, [("warning", ("gpuhold-spot",))]),
        ("on-demand", True, {"gpuhold-spot": 0}, [("fault", ("gpuhold-spot",))]),
        ("on-demand", True, {"gpuhold-spot": -9, "low": -9}, [("warning", ("low",))]),
        ("forbidden", True, {"gpuhold-spot": -9}, [("warning", ("l40s",))]),
    ],
)
def test_spot_needs_the_lowest_priority_and_on_demand_mode(mode, sells, priorities, expected):
    cluster = on_demand_cluster(gpu_class("l40s", spot=sells), nodes=0, raw_requests=mode)
    assert [(each.level, each.objects) for each in spot_problems(cluster.view, priorities)] == expected


def test_a_spot_share_that_is_withdrawn_for_a_waiting_pod_is_not_wrong():
    cluster = on_demand_cluster(gpu_class("l40s", spot=True), nodes=1)
    cluster.launch("cheap", "n0", 4, **AS_SPOT)
    cluster.submit("owner")
    cluster.pass_time()
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    cluster.patch("Pod", "owner", {"status": {"conditions": [refusal]}})
    cluster.pass_time()
    assert list(cluster.shares("n0")) == [FREE]
    cluster.restart()
    assert wrong_shares(cluster.view) == set()
