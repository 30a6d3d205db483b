"""Spot pods run on idle GPUs, hold nothing, and give way to anyone else."""

from datetime import timedelta

import pytest

from gpuhold.admission.review import DeniedError
from gpuhold.api import names
from gpuhold.api.shares import spot_share
from lab import objects, vms
from lab.objects import RESOURCE, gpu_budget, gpu_claim, gpu_class, gpu_reservation
from lab.paper_cluster import GRACE
from lab.paper_scenes import last_event
from lab.paper_shares import FREE, held, on_demand_cluster

SPOT = spot_share("l40s", RESOURCE)
AS_SPOT = {"priorityClassName": names.SPOT_PRIORITY_CLASS}
PRICE = {"currency": "EUR", "perHour": "2", "spotPerHour": "0.60"}
UNSCHEDULABLE = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}


def selling_spot(*bodies, **options):
    return on_demand_cluster(gpu_class("l40s", spot=True, price=PRICE), *bodies, **{"nodes": 1} | options)


def fill_with_spot(cluster, count=4):
    for number in range(count):
        cluster.launch(f"s{number}", "n0", **AS_SPOT)


def leaving(cluster):
    return [each["metadata"]["name"] for each in cluster.all("Pod") if "deletionTimestamp" in each["metadata"]]


def disruption_budget(selector):
    return {"kind": "PodDisruptionBudget", "metadata": {"name": "keep", "namespace": "default"}, "spec": selector}


def wait_for_gpus(cluster, how, units=2):
    """The pod `owner`, which the scheduler has refused."""
    if how == "claim":
        cluster.add(gpu_claim("c", "l40s", units))
        cluster.pass_time()
        cluster.add(cluster.admit(objects.pod("owner", **vms.consumer(["c"]))).object)
    else:
        cluster.add(*[gpu_reservation("team", "l40s", 4)] if how == "reservation" else [])
        cluster.pass_time(5)
        cluster.submit("owner", units)
    cluster.pass_time()
    assert not cluster.is_gated("owner")
    cluster.patch("Pod", "owner", UNSCHEDULABLE)
    cluster.pass_time(1)


def test_spot_pods_fill_held_units_and_take_nothing_from_holds_orders_or_limits():
    cluster = selling_spot(gpu_reservation("team", "l40s", 2), gpu_budget("b", {"total": 3}))
    fill_with_spot(cluster)
    cluster.add(gpu_claim("c", "l40s"))
    cluster.wait(2 * GRACE)
    assert (cluster.where("c"), cluster.state("team"), leaving(cluster)) == (["n0"], "Active", [])
    assert cluster.shares("n0") == {SPOT: 4, FREE: 1, held("team"): 2}
    assert cluster.find("GPUBudget", "b")["status"]["used"] == {"total": 3}


@pytest.mark.parametrize("binder_is_down", [False, True])
def test_it_is_billed_at_the_spot_price_for_the_time_that_it_ran(binder_is_down):
    cluster = selling_spot(gpu_claim("c", "l40s", 4))
    cluster.submit("s", 2, **AS_SPOT)
    cluster.pass_time()
    cluster.schedule("s", "n0")
    if binder_is_down:
        cluster.now += timedelta(hours=1)
    else:
        cluster.pass_time(3600)
    cluster.finish("s")
    cluster.restart()
    cluster.pass_time(5)
    (line,) = (each for each in cluster.find("GPUAccount", "gpuhold")["status"]["usage"] if each["type"] == "Spot")
    assert (line["unitSeconds"], line["price"], line["cost"]) == (7200, "0.60", "1.20")
    assert [each["spec"]["type"] for each in cluster.all("GPUUsageRecord")] == ["Spot"]


def test_its_hours_count_and_a_spent_budget_deletes_those_that_still_wait():
    budget = gpu_budget("b", {})
    budget["spec"]["gpuHours"] = {"limit": 4, "period": "Month"}
    cluster = selling_spot(budget)
    fill_with_spot(cluster)
    cluster.submit("waits", **AS_SPOT)
    cluster.pass_time(3000)
    assert not cluster.is_gated("waits")
    cluster.pass_time(700)
    cluster.submit("late", **AS_SPOT)
    cluster.pass_time()
    assert (cluster.find("Pod", "waits"), cluster.is_gated("late"), leaving(cluster)) == (None, True, [])


@pytest.mark.parametrize("how", ["reservation", "claim", "on demand"])
def test_the_youngest_are_deleted_if_the_scheduler_has_not_preempted_them_in_30_seconds(how):
    cluster = selling_spot()
    fill_with_spot(cluster)
    wait_for_gpus(cluster, how)
    cluster.pass_time(27)
    assert (leaving(cluster), SPOT in cluster.shares("n0")) == ([], False)
    cluster.pass_time(120)
    assert (leaving(cluster), SPOT in cluster.shares("n0")) == (["s2", "s3"], False)
    assert not any(each["status"].get("rejectedNodes") for each in cluster.all("GPUClaim"))
    cluster.remove("s2")
    cluster.remove("s3")
    cluster.pass_time()
    cluster.schedule("owner", "n0")
    cluster.pass_time(60)
    assert (leaving(cluster), cluster.shares("n0")[SPOT]) == ([], 4)


@pytest.mark.parametrize(("grace", "shortened"), [(30, []), (3600, ["s0", "s1"])])
def test_those_that_are_leaving_are_enough_but_may_not_take_their_time(grace, shortened):
    cluster = selling_spot()
    fill_with_spot(cluster)
    wait_for_gpus(cluster, "reservation")
    for name in ("s0", "s1"):
        cluster.patch("Pod", name, {"metadata": {"deletionGracePeriodSeconds": grace}})
        cluster.delete("Pod", name)
    deletes = [each for each in cluster.pass_time(40) if each.summary == "deleted spot pod"]
    assert sorted((each.name, each.body["gracePeriodSeconds"]) for each in deletes) == [(n, 30) for n in shortened]


def test_only_the_node_that_the_scheduler_has_nominated_is_cleared():
    cluster = selling_spot(gpu_reservation("team", "l40s", 4, 2), nodes=2)
    for node in ("n0", "n1"):
        cluster.launch(f"on-{node}", node, 4, **AS_SPOT)
    cluster.submit("owner")
    cluster.patch("Pod", "owner", UNSCHEDULABLE)
    cluster.pass_time()
    cluster.patch("Pod", "owner", {"status": {"nominatedNodeName": "n1"}})
    cluster.pass_time(60)
    assert (leaving(cluster), SPOT in cluster.shares("n0")) == (["on-n1"], True)


def test_a_pod_that_finds_its_reservation_full_or_unsuited_displaces_no_spot_pod():
    cluster = selling_spot(gpu_reservation("team", "l40s", 2))
    cluster.launch("first", "n0", 1)
    fill_with_spot(cluster, 3)
    cluster.submit("too-many", 2)
    cluster.submit("elsewhere", nodeSelector={"zone": "x"}, labels={names.RESERVATION_LABEL: "team"})
    for name in ("too-many", "elsewhere"):
        cluster.patch("Pod", name, UNSCHEDULABLE)
    cluster.pass_time(300)
    assert (leaving(cluster), cluster.shares("n0")[SPOT]) == ([], 4)


def test_a_pod_that_does_not_take_the_cleared_units_lets_spot_pods_back_for_ten_minutes():
    cluster = selling_spot()
    cluster.launch("s", "n0", 4, **AS_SPOT)
    wait_for_gpus(cluster, "reservation")
    cluster.pass_time(31)
    cluster.remove("s")
    cluster.pass_time(35)
    assert cluster.shares("n0")[SPOT] == 4
    cluster.launch("again", "n0", 4, **AS_SPOT)
    cluster.pass_time(590)
    assert leaving(cluster) == []
    cluster.pass_time(60)
    assert leaving(cluster) == ["again"]


def test_its_bill_ends_while_its_node_is_down():
    cluster = selling_spot(gpu_claim("c", "l40s", 4))
    fill_with_spot(cluster, 1)
    (name,) = (each["metadata"]["name"] for each in cluster.all("GPUClaim") if each["spec"].get("spot"))
    cluster.set_ready("n0", False)
    cluster.wait(2 * GRACE)
    assert cluster.status(name)["phase"] == "Lost"
    cluster.set_ready("n0", True)
    cluster.pass_time()
    assert cluster.where(name, "c") == ["n0", "n0"]


@pytest.mark.parametrize("form", [{"limits": {RESOURCE: 1}}, vms.consumer([{"claimTemplate": {"className": "l40s"}}])])
def test_the_webhook_gives_it_the_spot_share_and_a_short_grace_and_no_reservation(form):
    cluster = selling_spot(gpu_reservation("team", "l40s"))
    spec = cluster.admit(objects.pod("s", **form, **AS_SPOT, terminationGracePeriodSeconds=600)).object["spec"]
    assert spec["containers"][0]["resources"]["limits"] == {RESOURCE: "1", SPOT: "1"}
    assert (spec["terminationGracePeriodSeconds"], len(spec["schedulingGates"])) == (30, 1)


@pytest.mark.parametrize(
    ("bodies", "fields", "message"),
    [
        ([gpu_class("l40s")], {}, "class l40s sells no spot"),
        ([disruption_budget({"selector": {}})], {}, "PodDisruptionBudget keep selects"),
        ([], {"labels": {names.RESERVATION_LABEL: "team"}}, "draws on no reservation"),
        ([gpu_claim("c", "l40s")], vms.consumer(["c"]), "only claimTemplates"),
    ],
)
def test_a_spot_pod_that_cannot_be_one_is_refused_with_the_fix(bodies, fields, message):
    make = on_demand_cluster if bodies and bodies[0]["kind"] == "GPUClass" else selling_spot
    with pytest.raises(DeniedError, match=f"{message}.*remove priorityClassName"):
        make(*bodies).submit("s", **AS_SPOT, **fields)


@pytest.mark.parametrize("comes_later", ["budget", "label"])
def test_it_is_deleted_once_a_disruption_budget_selects_it(comes_later):
    cluster = selling_spot(disruption_budget({}))
    fill_with_spot(cluster, 2)
    changes = [
        ("PodDisruptionBudget", "keep", {"spec": {"selector": {"matchLabels": {"app": "x"}}}}),
        ("Pod", "s1", {"metadata": {"labels": {"app": "x"}}}),
    ]
    for change in changes[:: -1 if comes_later == "budget" else 1]:
        assert leaving(cluster) == []
        cluster.patch(*change)
        cluster.pass_time()
    assert leaving(cluster) == ["s1"]


def test_spot_pods_may_come_again_once_the_disruption_budget_is_gone():
    cluster = selling_spot(disruption_budget({"selector": {}}))
    with pytest.raises(DeniedError, match="PodDisruptionBudget"):
        fill_with_spot(cluster, 1)
    cluster.delete("PodDisruptionBudget", "keep")
    fill_with_spot(cluster, 1)
    assert (cluster.find("Pod", "s0")["spec"]["nodeName"], leaving(cluster)) == ("n0", [])


@pytest.mark.parametrize(
    "fields",
    [AS_SPOT, {"labels": {names.RESERVATION_LABEL: "none"}}, {}],
    ids=["spot", "on demand", "on a reservation"],
)
def test_a_rename_deletes_a_pod_that_waits_for_a_share_of_the_former_name(fields):
    cluster = selling_spot(gpu_reservation("team", "l40s"))
    cluster.submit("waits", **fields)
    cluster.pass_time()
    cluster.patch("Node", "n0", {"status": {"allocatable": {RESOURCE: "0", "nvidia.com/gpu": "4"}}})
    cluster.patch("GPUClass", "l40s", {"spec": {"source": {"devicePlugin": {"resourceName": "nvidia.com/gpu"}}}})
    cluster.pass_time()
    assert leaving(cluster) == [each["metadata"]["name"] for each in cluster.all("Pod")]
    assert "are now called nvidia.com/gpu" in last_event(cluster, "waits").message


def test_when_a_class_stops_selling_spot_only_the_waiting_pods_are_deleted():
    cluster = selling_spot()
    fill_with_spot(cluster, 1)
    cluster.submit("waits", **AS_SPOT)
    cluster.pass_time()
    cluster.patch("GPUClass", "l40s", {"spec": {"spot": False}})
    cluster.pass_time()
    assert (leaving(cluster), cluster.shares("n0")) == (["waits"], {FREE: 4})


def test_a_pod_whose_share_and_priority_disagree_stays_gated():
    cluster = selling_spot()
    body = cluster.admit(objects.pod("s", {RESOURCE: 1}, **AS_SPOT)).object
    del body["spec"]["priorityClassName"]
    cluster.add(body)
    cluster.pass_time(10)
    assert cluster.is_gated("s")
