"""What nodes, drain-preview and usage make of blocks and on-demand pods."""

import copy
from datetime import timedelta

from gpuhold.api import names
from gpuhold.cli.draining import preview
from gpuhold.cli.views.evictions import EvictionRule
from gpuhold.cli.views.occupancy import Occupancy, gpu_names, occupancies
from lab.objects import RESOURCE, gpu_reservation, pod
from lab.paper_bills import from_records
from lab.paper_cluster import PaperCluster
from lab.paper_shares import on_demand_cluster

ON_DEMAND = {names.RESERVATION_LABEL: "none"}
HOUR = 3600


def listed_afresh(cluster):
    twin = PaperCluster()
    twin.stored = copy.deepcopy(cluster.stored)
    twin.restart()
    return twin.cache


def occupancy(cluster, name):
    view = listed_afresh(cluster).view
    return occupancies(view, view.nodes[name], gpu_names(view))


def hours(cluster):
    tally, _ = from_records(cluster, "--by reservation,type")
    return {row.group[1:]: round(row.hours, 1) for row in tally.rows()}


def test_only_the_used_part_of_a_block_runs_and_no_pod_with_a_share_is_raw():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 3), nodes=1)
    cluster.launch("drawing", "n0")
    cluster.submit("paying", labels=ON_DEMAND)
    cluster.pass_time()
    cluster.schedule("paying", "n0")
    before_the_binder_sees_it = occupancy(cluster, "n0")
    cluster.pass_time()
    assert before_the_binder_sees_it == occupancy(cluster, "n0") == {RESOURCE: Occupancy(running=2, idle=2)}


def test_a_drain_moves_idle_blocks_first_and_the_binder_does_the_same():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 2, 3), size=7)
    cluster.launch("drawing", "n0")
    cluster.launch("paying", "n0", labels=ON_DEMAND)
    cluster.launch("elsewhere", "n1", 2, labels=ON_DEMAND)
    found = preview(listed_afresh(cluster), ["n0"], cluster.now)
    assert sorted((each["outcome"], each["usedBy"] or "", each["afterEviction"]) for each in found["claims"]) == [
        ("ends", "pod/paying", True),
        ("moves", "", False),
        ("moves", "", False),
        ("waits", "reservation/team", False),
    ]
    assert [(each["reservations"], each["onDemand"]) for each in found["consumers"]] == [(["team"], False), ([], True)]

    cluster.cordon("n0")
    cluster.pass_time(5)
    for name in ("drawing", "paying"):
        cluster.remove(name)
    cluster.pass_time(5)
    blocks = [each for each in found["claims"] if each["reservation"]]
    assert cluster.where(*(each["name"] for each in blocks)) == [each["to"] or "n0:Cordoned" for each in blocks]


def test_a_vm_that_blocks_the_drain_keeps_only_its_own_block():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 1, 2))
    launcher = cluster.admit(pod("launcher", {RESOURCE: 1})).object
    owner = {"kind": "VirtualMachineInstance", "name": "desktop", "uid": "vmi", "controller": True}
    launcher["metadata"]["ownerReferences"] = [owner]
    cluster.add(launcher)
    cluster.schedule("launcher", "n0")
    cluster.launch("p", "n0")
    rules = {"default/desktop": EvictionRule("LiveMigrate", can_migrate=False)}
    fates = preview(listed_afresh(cluster), ["n0"], cluster.now, rules)["claims"]
    assert [(each["to"], each["blocksDrain"]) for each in fates] == [(None, True), ("n1", False)]


def test_a_block_is_metered_from_its_grant_until_its_last_pod_has_ended():
    cluster = on_demand_cluster()
    cluster.add(gpu_reservation("team", "l40s", 1, 2))
    cluster.step_until(lambda: cluster.blocks("team"))
    cluster.now += timedelta(seconds=30)
    assert hours(cluster) == {}

    cluster.launch("drawing", "n0")
    cluster.launch("paying", "n1", labels=ON_DEMAND)
    cluster.pass_time(HOUR)
    cluster.delete("GPUReservation", "team")
    cluster.pass_time(HOUR)
    expected = {("", "OnDemand"): 2.0, ("team", "Held"): 3.0}
    assert hours(cluster) == expected
    for name in ("drawing", "paying"):
        cluster.finish(name)
    cluster.pass_time(HOUR)
    assert (hours(cluster), cluster.all("GPUReservation")) == (expected, [])


def test_an_idle_reservation_is_metered_until_its_deletion_also_while_the_binder_is_down():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 1, 2))
    cluster.pass_time(HOUR)
    cluster.delete("GPUReservation", "team")
    cluster.now += timedelta(hours=5)
    foretold = hours(cluster)
    cluster.pass_time()
    assert foretold == hours(cluster) == {("team", "Held"): 2.0}
