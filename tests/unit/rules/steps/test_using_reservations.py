"""Blocks that pods need stay where they are, and are billed until those pods end."""

from datetime import timedelta

import pytest

from lab import vms
from lab.objects import RESOURCE, gpu_reservation, node, pod
from lab.paper_cluster import GRACE, gated_pod, stamp
from lab.paper_scenes import last_event
from lab.paper_shares import FREE, held, on_demand_cluster

TEAM = held("team")
HOUR = timedelta(hours=1)


@pytest.fixture
def cluster():
    """Two blocks of 2 on n0, and one on n1."""
    return on_demand_cluster(gpu_reservation("team", "l40s", 2, 3))


def test_pods_cost_no_write_but_the_reservations_numbers(cluster):
    first = len(cluster.writes)
    for number in range(4):
        cluster.submit(f"p{number}")
    for number in range(4):
        cluster.schedule(f"p{number}", "n0")
    cluster.pass_time()
    assert [write.kind.name for write in cluster.writes[first:]] == ["GPUReservation"]
    assert cluster.find("GPUReservation", "team")["status"]["usedUnits"] == 4
    assert cluster.find("GPUClass", "l40s")["status"]["free"] == 2


def test_only_the_blocks_that_no_pod_needs_leave_a_cordoned_node(cluster):
    cluster.launch("p", "n0")
    cluster.cordon("n0")
    cluster.pass_time()
    assert cluster.blocks("team") == {"n0": 1, "n1": 2}
    cluster.add(node("n2", 4))
    cluster.remove("p")
    cluster.pass_time()
    assert cluster.blocks("team") == {"n1": 2, "n2": 1}


def test_shrinking_releases_idle_blocks_first(cluster):
    cluster.launch("p", "n1")
    cluster.scale("team", 1)
    cluster.pass_time()
    assert (cluster.shares("n0"), cluster.shares("n1")) == ({FREE: 4}, {TEAM: 2, FREE: 2})
    assert len(cluster.usage()) == 2


def test_shrinking_releases_lost_blocks_before_idle_ones():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 4, 2))
    cluster.set_ready("n1", False)
    cluster.wait(GRACE * 2)
    cluster.scale("team", 1)
    cluster.pass_time()
    assert (cluster.state("team"), cluster.blocks("team")) == ("Active", {"n0": 1})


def test_a_share_below_what_its_pods_have_is_withdrawn_until_they_fit(cluster):
    for name, place in (("a", "n0"), ("b", "n0"), ("c", "n1")):
        cluster.launch(name, place, 2)
    cluster.scale("team", 1)
    cluster.pass_time()
    assert (cluster.blocks("team").total(), cluster.shares("n0"), cluster.shares("n1")) == (3, {}, {FREE: 2})
    cluster.finish("a")
    cluster.pass_time()
    assert (cluster.blocks("team").total(), cluster.shares("n0")) == (2, {TEAM: 2, FREE: 2})


@pytest.mark.parametrize("binder_is_down", [False, True])
def test_a_deleted_one_bills_each_block_until_its_last_pod_ended(cluster, binder_is_down):
    cluster.launch("p", "n1")
    cluster.delete("GPUReservation", "team")
    deleted = stamp(cluster.now)
    cluster.wait(HOUR)
    assert (cluster.blocks("team"), cluster.find("Pod", "p")["status"]["phase"]) == ({"n1": 1}, "Running")
    cluster.finish("p")
    ended = stamp(cluster.now)
    if binder_is_down:
        cluster.now += HOUR
        cluster.restart()
    cluster.pass_time()
    assert [until for _, _, until in cluster.usage()] == [deleted, deleted, ended]
    assert cluster.find("GPUReservation", "team") is None


def test_idle_blocks_are_not_billed_for_the_time_in_which_no_binder_saw_the_deletion(cluster):
    cluster.delete("GPUReservation", "team")
    deleted = stamp(cluster.now)
    cluster.now += HOUR
    cluster.restart()
    cluster.pass_time()
    assert [until for _, _, until in cluster.usage()] == [deleted] * 3


def test_a_block_in_use_on_a_node_that_is_down_waits_for_that_node(cluster):
    cluster.launch("p", "n1")
    cluster.add(node("n2", 4))
    cluster.set_ready("n1", False)
    cluster.wait(GRACE * 2)
    assert cluster.blocks("team") == {"n0": 2}
    cluster.set_ready("n1", True)
    cluster.pass_time()
    assert (cluster.blocks("team"), cluster.shares("n1")) == ({"n0": 2, "n1": 1}, {TEAM: 2, FREE: 2})


def test_a_pod_whose_volume_is_being_made_keeps_the_block_on_that_node(cluster):
    metadata = {"name": "disk", "namespace": "default", "annotations": {"volume.kubernetes.io/selected-node": "n0"}}
    cluster.submit("p", 2, volumes=[{"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}}])
    cluster.add({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": {}})
    cluster.scale("team", 1)
    cluster.pass_time()
    assert cluster.blocks("team") == {"n0": 1}


def test_a_pod_that_waits_for_a_deleted_reservation_is_deleted_with_an_event(cluster):
    cluster.submit("waits")
    cluster.scale("team", 0)
    cluster.pass_time(60)
    assert cluster.find("Pod", "waits")
    cluster.delete("GPUReservation", "team")
    cluster.pass_time()
    assert cluster.find("Pod", "waits") is None
    assert "GPUReservation team has been deleted" in last_event(cluster, "waits").message


def test_a_pod_is_not_deleted_before_the_leader_can_have_heard_of_its_reservation(cluster):
    cluster.submit("early")
    del cluster.stored["GPUReservation", "default/team"]
    cluster.restart()
    cluster.pass_time()
    assert cluster.find("Pod", "early")
    cluster.pass_time(10)
    assert cluster.find("Pod", "early") is None


def test_naming_a_block_neither_attaches_nor_moves_it(cluster):
    names = [each["metadata"]["name"] for each in cluster.all("GPUClaim")]
    cluster.add(gated_pod("thief", names[:1], 2), vms.vm("idle", names))
    cluster.pass_time()
    assert (cluster.is_gated("thief"), cluster.blocks("team")) == (True, {"n0": 2, "n1": 1})
    assert "is a block of a reservation" in last_event(cluster, "thief").message


def test_after_a_rename_pods_under_both_names_share_the_blocks(cluster):
    cluster.launch("old", "n1")
    new = "nvidia.com/gpu"
    for name in ("n0", "n1"):
        cluster.patch("Node", name, {"status": {"allocatable": {"nvidia.com/AD102GL_L40S": "0", new: "4"}}})
    cluster.patch("GPUClass", "l40s", {"spec": {"source": {"devicePlugin": {"resourceName": new}}}})
    cluster.pass_time()
    assert cluster.shares("n1") == {f"gpuhold.held.default.team.{new}": 1, f"gpuhold.free.l40s.{new}": 2}
    assert cluster.find("Pod", "old")


@pytest.mark.parametrize("is_ordered_again", [False, True])
def test_a_pod_that_lands_on_the_share_of_a_reservation_that_is_gone_is_deleted(cluster, is_ordered_again):
    """The webhook and the scheduler can both be late."""
    late = cluster.admit(pod("late", {RESOURCE: 1})).object
    cluster.delete("GPUReservation", "team")
    cluster.pass_time()
    cluster.add(late)
    cluster.schedule("late", "n1")
    if is_ordered_again:
        cluster.now += timedelta(seconds=2)
        cluster.add(gpu_reservation("team", "l40s", 2, 0))
    cluster.restart()
    cluster.pass_time()
    assert "no longer available" in last_event(cluster, "late").message


def test_a_pod_from_before_a_purge_and_a_new_install_stays(cluster):
    cluster.launch("old", "n1")
    for kind, key in list(cluster.stored):
        if kind in ("GPUReservation", "GPUClaim", "GPUSettings"):
            del cluster.stored[kind, key]
    cluster.restart()
    cluster.pass_time(60)
    assert "deletionTimestamp" not in cluster.find("Pod", "old")["metadata"]


def test_a_deleted_block_whose_pod_vanished_during_downtime_is_billed_until_the_binder_is_back():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s"))
    cluster.launch("p", "n0")
    cluster.delete("GPUReservation", "team")
    cluster.wait(HOUR)
    cluster.remove("p")
    cluster.now += HOUR
    back = stamp(cluster.now)
    cluster.restart()
    cluster.wait(HOUR)
    ((_, _, until),) = cluster.usage()
    assert back <= until < stamp(cluster.now)
