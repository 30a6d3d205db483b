from datetime import timedelta

from gpuhold.rules.output.writes import Outcome
from lab import vms
from lab.objects import gpu_claim, gpu_class, node, pod
from lab.paper_cluster import cluster_with, gated_launcher, gated_pod


def test_older_orders_come_first_and_one_that_does_not_fit_blocks_nobody():
    orders = [gpu_claim("huge", "l40s", 3), gpu_claim("z", "l40s"), gpu_claim("y", "l40s"), gpu_claim("x", "l40s")]
    cluster = cluster_with(gpu_class("l40s"), *orders, node("n", 2))
    assert cluster.where("huge", "z", "y", "x") == ["Pending:Capacity", "n", "n", "Pending:Capacity"]


def test_a_freed_unit_goes_to_the_oldest_order_even_while_its_refusal_is_being_written():
    cluster = cluster_with(gpu_class("l40s"), gpu_claim("older", "l40s"))
    cluster.patch("GPUClaim", "older", {"status": None})
    cluster.add(gpu_claim("younger", "l40s"))
    (slow,) = cluster.step()
    cluster.add(node("n", 1))
    cluster.settle()
    cluster.send(slow)
    cluster.settle()
    assert cluster.where("older", "younger") == ["n", "Pending:Capacity"]


def test_a_unit_stays_booked_until_the_view_shows_what_became_of_its_write():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"))
    cluster.add(gpu_claim("a", "l40s"), gpu_claim("b", "l40s"))
    (unanswered,) = cluster.step()
    cluster.planner.answered(unanswered, Outcome.STALE, cluster.now)
    cluster.wait(timedelta(hours=1))
    assert cluster.where("b") == ["Pending:Capacity"]


def test_a_claim_whose_writes_are_refused_gives_way_and_is_tried_again():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"))
    cluster.add(gpu_claim("a", "l40s"), gpu_claim("b", "l40s"))
    (refused,) = cluster.step()
    cluster.planner.answered(refused, Outcome.REFUSED, cluster.now)
    cluster.wait()
    assert cluster.where("a", "b") == ["Pending:Capacity", "n"]


def test_heartbeats_and_unrelated_pods_cause_no_work_and_a_restart_no_writes():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"), gpu_claim("b", "l40s"))
    beat = {"type": "Ready", "status": "True", "lastHeartbeatTime": "2031-01-01T00:00:00Z"}
    cluster.patch("Node", "n", {"status": {"conditions": [beat]}})
    cluster.add(pod("web", {"cpu": 1}, nodeName="n"), pod("vm", {"devices.kubevirt.io/kvm": 1}, nodeName="n"))
    assert not cluster.planner.has_work
    assert not cluster.view.pods
    cluster.restart()
    assert cluster.wait(timedelta(hours=1)) == []


def test_a_move_comes_before_a_lost_claim_and_that_before_an_older_order():
    cluster = cluster_with(gpu_class("l40s"), gpu_claim("order", "l40s", nodeSelector={"new": "yes"}))
    for name in ("lost", "moving"):
        cluster.add(node(name, 1), gpu_claim(name, "l40s"))
        cluster.wait()
    cluster.delete("Node", "lost")
    cluster.cordon("moving")
    cluster.wait()
    for name in "xyz":
        cluster.add(node(name, 1, labels={"new": "yes"}))
        cluster.wait()
    assert cluster.where("moving", "lost", "order") == ["x", "y", "z"]


def test_only_a_pod_or_a_deletion_is_urgent():
    cluster = cluster_with(node("n", 4), gpu_class("l40s"), gpu_claim("a", "l40s"))
    cluster.add(gpu_claim("b", "l40s"))
    cluster.planner.catch_up(cluster.now)
    assert (cluster.planner.has_work, cluster.planner.has_urgent_work) == (True, False)
    cluster.add(gated_pod("p", ["a"]))
    cluster.planner.catch_up(cluster.now)
    assert cluster.planner.has_urgent_work


def test_a_refused_write_is_tried_again_after_a_pause_that_doubles_up_to_30_seconds():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"))
    cluster.add(gpu_claim("a", "l40s"))
    pauses = []
    for _ in range(9):
        (write,) = cluster.planner.next_writes(cluster.now)
        cluster.planner.answered(write, Outcome.REFUSED, cluster.now)
        assert cluster.planner.next_writes(cluster.now) == ()
        pauses.append((cluster.planner.next_deadline - cluster.now).total_seconds())
        cluster.now = cluster.planner.next_deadline
    assert pauses == [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30]


def test_the_last_holds_record_comes_before_the_next_hold_and_keeps_its_units():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"))
    cluster.delete("Node", "n")
    cluster.send(*cluster.step())
    cluster.add(node("o", 1), gpu_claim("b", "l40s"))
    (record,) = cluster.step()
    cluster.settle()
    assert (record.summary, cluster.where("b")) == ("recorded usage", ["Pending:Capacity"])
    cluster.send(record)
    cluster.settle()
    assert (cluster.where("a"), len(cluster.usage())) == (["o"], 1)


def test_a_new_term_forgets_the_bookings_of_the_last():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"))
    cluster.add(gpu_claim("a", "l40s"))
    cluster.step()
    assert cluster.view.free_units("l40s").total == 0
    cluster.cache.begin_term(cluster.config, cluster.now)
    assert (cluster.view.free_units("l40s").total, dict(cluster.view.bookings)) == (1, {})


def test_a_claim_stays_still_while_its_launcher_is_being_ungated_although_the_vmi_is_gone():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"), served=["VirtualMachineInstance"])
    cluster.add(vms.vmi("vm", ["a"]))
    cluster.add(gated_launcher(cluster.find("VirtualMachineInstance", "vm"), "launcher"))
    cluster.send(*cluster.step())
    (ungating,) = cluster.step()
    cluster.delete("VirtualMachineInstance", "vm")
    cluster.settle()
    assert (ungating.summary, cluster.status("a")["phase"]) == ("released pod", "Attached")
