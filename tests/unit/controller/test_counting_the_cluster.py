"""The leader's metrics, on clusters that the binder's own rules have settled."""

from gpuhold.api import names
from gpuhold.binder.cluster_metrics import ClusterCollector
from lab import tenants
from lab.objects import RESOURCE, gpu_budget, gpu_claim, gpu_class, gpu_reservation, node, pod
from lab.paper_cluster import cluster_with
from lab.paper_shares import on_demand_cluster

ON_DEMAND = {names.RESERVATION_LABEL: "none"}


def scrape(cluster):
    """By the name without its prefix and unit, and the labels' values."""
    samples = (each for family in ClusterCollector(cluster.view, cluster.clock).collect() for each in family.samples)
    return {" ".join([_short(each.name), *each.labels.values()]).removesuffix(" l40s"): each.value for each in samples}


def _short(name):
    return name.removeprefix("gpuhold_").removeprefix("cozystack_gpu_class_").removesuffix("_units")


def test_each_way_to_get_a_gpu_is_counted_once():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 2, 2), gpu_budget("all", {"total": 7, "typo": 1}))
    cluster.launch("drawing", "n0")
    cluster.launch("paying", "n1", labels=ON_DEMAND)
    cluster.add(pod("old", {RESOURCE: 1}, nodeName="n1"))
    assert {name: value for name, value in scrape(cluster).items() if value} == {
        "capacity": 8,
        "bound": 5,
        "on_demand": 1,
        "raw": 1,
        "free": 2,
        "largest_order": 2,
        "namespace_held default": 5,
        "namespace_attached default": 3,
        "reservation_wanted default": 4,
        "reservation_held default": 4,
        "reservation_used default": 1,
        "budget_limit GPUBudget all total": 7,
        "budget_used GPUBudget all total": 5,
    }


def test_a_pod_whose_claim_is_yet_to_be_attached_is_not_raw():
    cluster = on_demand_cluster()
    cluster.submit("p")
    cluster.pass_time()
    cluster.schedule("p", "n0")
    assert (cluster.view.ledger.account("n0", RESOURCE).raw, scrape(cluster)["raw"]) == (1, 0)


def test_a_reservation_waits_for_the_units_that_it_lacks():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 2, 3), gpu_reservation("typo", "l40"))
    cluster.scale("team", 5)
    cluster.pass_time(90)
    found = scrape(cluster)
    assert (found["waiting"], found["longest_wait_seconds"], found["reservation_wanted default"]) == (4, 90, 10)
    assert not [name for name in found if name.endswith(" l40")]

    cluster.scale("team", 3)
    cluster.set_ready("n0", False)
    cluster.pass_time(400)
    found = scrape(cluster)
    assert (found["waiting"], found["lost"], found["reservation_held default"]) == (2, 2, 4)


def test_blocks_that_have_not_been_granted_are_not_held():
    cluster = on_demand_cluster()
    cluster.add(gpu_reservation("team", "l40s", 2, 2))
    while not cluster.blocks("team"):
        for write in cluster.step():
            cluster.send(write)
    assert (scrape(cluster)["bound"], scrape(cluster)["reservation_held default"]) == (0, 0)


def test_a_tenants_quota_is_a_budget_and_max_count_caps_the_largest_order():
    quota = tenants.tenant_release("tenant-a", {f"{names.GROUP}/l40s": 3})
    claim = gpu_claim("a", "l40s", 2, namespace="tenant-a")
    offer = gpu_class("l40s", maxCount=4)
    cluster = cluster_with(
        node("n", 8), offer, tenants.tenant_namespace("tenant-a"), quota, claim, served=["HelmRelease"]
    )
    found = scrape(cluster)
    assert (found["budget_used Tenant tenant-a"], found["budget_limit Tenant tenant-a"]) == (2, 3)
    assert (found["free"], found["largest_order"]) == (6, 4)
