"""Claims and reservations that end by themselves."""

from datetime import timedelta

import pytest

from gpuhold.admission.claims import admit_claim
from gpuhold.admission.review import DeniedError, Request
from gpuhold.api.lifetimes import duration_text, parse_duration
from lab import stand_ins
from lab.objects import gpu_budget, gpu_claim, gpu_class, gpu_reservation, node, pod
from lab.paper_cluster import GRACE, PaperCluster, cluster_with, gated_pod, stamp
from lab.paper_scenes import start, start_vm
from lab.paper_shares import on_demand_cluster, through_pod_webhooks
from lab.vms import consumer

MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)


def lease(*more, **spec):
    """Returns the cluster, and when the claim was bound."""
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), *more, served=stand_ins.KUBEVIRT)
    cluster.add(gpu_claim("c", "l40s", **spec))
    began = cluster.now
    cluster.settle()
    return cluster, began


def budget(**terms):
    body = gpu_budget("b", {})
    return body | {"spec": body["spec"] | terms}


@pytest.fixture(autouse=True)
def quick_pods(monkeypatch):
    monkeypatch.setattr(PaperCluster, "pods_stop_at_once", True)


def run_pod(cluster, **spec):
    start(cluster, gated_pod("p", ["c"], **spec))
    cluster.run("p")
    # As kubelet's hold on a pod that is shutting down.
    cluster.patch("Pod", "p", {"metadata": {"finalizers": ["kubelet"]}})


def reasons(cluster, name):
    return [each.reason for each in cluster.planner.events.pending if each.about.name == name]


def change(cluster, **spec):
    cluster.patch("GPUClaim", "c", {"spec": spec})
    cluster.settle()


@pytest.mark.parametrize(
    ("text", "shown"), [("2w", "14d"), ("1.5h", "1h30m"), ("1d90m", "1d1h30m"), ("0.2s", "1s"), ("0s", "0s")]
)
def test_durations(text, shown):
    assert duration_text(parse_duration(text)) == shown


def test_an_idle_lease_costs_one_write_warns_twice_and_frees_its_gpu_at_its_end():
    cluster, began = lease(duration="2h")
    assert [each.summary for each in cluster.writes if each.kind.name == "GPUClaim"] == ["added finalizer", "bound"]
    assert cluster.status("c")["expiresAt"] == stamp(began + 2 * HOUR)
    cluster.add(gpu_claim("next", "l40s"))
    cluster.wait(3 * HOUR)
    assert (cluster.where("c", "next"), reasons(cluster, "c")) == (
        ["Expired", "n"],
        ["Expiring", "ExpiringSoon", "Expired"],
    )
    assert cluster.usage() == [("c", stamp(began), stamp(began + 2 * HOUR))]
    assert cluster.status("next")["heldSince"] == stamp(began + 2 * HOUR)


def test_expired_is_final_counts_against_nothing_and_starts_no_pod():
    cluster, _ = lease(gpu_budget("b", {"total": 1}), duration="1m")
    cluster.wait(HOUR)
    change(cluster, duration="9d")
    assert start(cluster, gated_pod("p", ["c"])) is None
    assert (cluster.where("c"), cluster.find("GPUBudget", "b")["status"]["used"]) == (["Expired"], {"total": 0})
    cluster.restart()
    assert cluster.wait() == []
    cluster.delete("GPUClaim", "c")
    cluster.wait()
    assert (cluster.find("GPUClaim", "c"), len(cluster.usage())) == (None, 1)


def test_the_webhooks_tell_whoever_extends_or_names_an_expired_claim():
    cluster, _ = lease(duration="1m")
    cluster.wait(HOUR)
    stored = cluster.find("GPUClaim", "c")
    longer = Request(stored | {"spec": stored["spec"] | {"duration": "9d"}}, "UPDATE", "default", now=cluster.now)
    (warning,) = admit_claim(cluster.view, cluster.config, longer).warnings
    assert "has expired, which is final" in warning
    with pytest.raises(DeniedError, match="has expired; delete it and order anew"):
        through_pod_webhooks(cluster, pod("p", **consumer(["c"])))


def test_its_pod_is_warned_gets_two_minutes_at_most_and_is_billed_until_it_has_left():
    cluster, began = lease(duration="2h")
    run_pod(cluster, terminationGracePeriodSeconds=3600)
    writes = cluster.wait(began + 2 * HOUR + MINUTE - cluster.now)
    assert [each.body["gracePeriodSeconds"] for each in writes if each.kind.name == "Pod"] == [120]
    assert (cluster.where("c"), reasons(cluster, "p")) == (["n"], ["Expiring", "ExpiringSoon", "Expired"])
    cluster.patch("Pod", "p", {"metadata": {"finalizers": None}})
    cluster.wait()
    assert (cluster.where("c"), cluster.usage()) == (
        ["Expired"],
        [("c", stamp(began), stamp(began + 2 * HOUR + MINUTE))],
    )


def test_its_vmi_and_launcher_are_deleted():
    cluster, _ = lease(duration="2h")
    start_vm(cluster, "c")
    cluster.run("launcher")
    cluster.wait(3 * HOUR)
    assert (cluster.all("Pod"), cluster.all("VirtualMachineInstance"), cluster.where("c")) == ([], [], ["Expired"])


@pytest.mark.parametrize("meanwhile", ["idle", "running", "deleted"])
def test_downtime_is_not_billed_past_the_end(meanwhile):
    cluster, began = lease(duration="1h")
    if meanwhile == "running":
        start(cluster, gated_pod("p", ["c"]))
        cluster.run("p")
    cluster.now += 9 * HOUR
    if meanwhile == "deleted":
        cluster.delete("GPUClaim", "c")
    cluster.restart()
    cluster.wait()
    assert cluster.usage() == [("c", stamp(began), stamp(began + HOUR))]


@pytest.mark.parametrize("spec", [{"endAt": "2020-01-01T00:00:00+02:00"}, {"duration": "1s"}, {"idleTimeout": "1s"}])
def test_an_end_that_is_moved_into_the_past_takes_nothing_off_the_bill(spec):
    cluster, began = lease(idleTimeout="9d")
    cluster.wait(HOUR)
    change(cluster, **spec)
    assert cluster.usage() == [("c", stamp(began), stamp(began + HOUR))]


def test_a_deleted_claim_whose_pod_and_then_whose_time_ended_during_downtime_is_billed_until_the_pod():
    cluster, began = lease(duration="10h")
    run_pod(cluster)
    cluster.delete("GPUClaim", "c")
    cluster.settle()
    ended = {"name": "main", "state": {"terminated": {"finishedAt": stamp(began + HOUR)}}}
    cluster.now = began + 20 * HOUR
    cluster.patch("Pod", "p", {"status": {"phase": "Succeeded", "containerStatuses": [ended]}})
    cluster.restart()
    cluster.wait()
    assert cluster.usage() == [("c", stamp(began), stamp(began + HOUR))]


def test_use_starts_the_idle_timeout_afresh():
    cluster, _ = lease(idleTimeout="10m")
    cluster.wait(9 * MINUTE)
    run_pod(cluster)
    cluster.wait(HOUR)
    assert "expiresAt" not in cluster.status("c")
    cluster.patch("Pod", "p", {"status": {"phase": "Succeeded"}})
    cluster.wait(9 * MINUTE)
    assert cluster.where("c") == ["n"]
    cluster.wait(MINUTE)
    assert cluster.where("c") == ["Expired"]


def test_a_duration_counts_from_the_first_bind_through_a_loss():
    cluster, began = lease(duration="1d")
    cluster.set_ready("n", False)
    cluster.wait(2 * GRACE)
    cluster.set_ready("n", True)
    cluster.wait()
    assert (cluster.status("c")["holdNumber"], cluster.status("c")["expiresAt"]) == (2, stamp(began + 24 * HOUR))


def test_an_order_that_is_still_waiting_at_its_end_expires_unbilled():
    cluster, _ = lease(gpu_claim("first", "l40s"), endAt="2030-01-01T01:00:00Z")
    cluster.wait(2 * HOUR)
    assert (cluster.where("c"), cluster.usage()) == (["Expired"], [])


def test_a_budgets_longest_hold_is_the_default_and_bounds_orders_and_extensions():
    cluster, began = lease(budget(maxDuration="2h"))
    assert cluster.status("c")["expiresAt"] == stamp(began + 2 * HOUR)
    change(cluster, duration="1h")
    longer = gpu_claim("c", "l40s", duration="3h")
    longer["metadata"]["uid"] = cluster.find("GPUClaim", "c")["metadata"]["uid"]
    with pytest.raises(DeniedError, match=r"cannot be extended .* at most 2h"):
        admit_claim(cluster.view, cluster.config, Request(longer, "UPDATE", "default", now=cluster.now))
    change(cluster, duration="3h")
    assert (cluster.status("c")["expiresAt"], reasons(cluster, "c")[-1]) == (stamp(began + HOUR), "NotExtended")
    change(cluster, duration="90m")
    assert cluster.status("c")["expiresAt"] == stamp(began + 90 * MINUTE)
    cluster.add(gpu_claim("long", "l40s", duration="3h"))
    cluster.wait()
    assert cluster.where("long") == ["Pending:MaxDuration"]


def test_a_longest_hold_that_comes_later_ends_no_hold():
    cluster, _ = lease()
    cluster.add(budget(maxDuration="1h"))
    cluster.wait(2 * HOUR)
    assert cluster.where("c") == ["n"]


@pytest.mark.parametrize(("on_exhausted", "where"), [("Block", "n:Suspended"), ("Expire", "Expired")])
def test_a_suspended_budget_allows_no_order_and_no_start(on_exhausted, where):
    cluster, _ = lease(node("o", 1))
    cluster.add(budget(suspended=True, onExhausted=on_exhausted), gpu_claim("more", "l40s"), gated_pod("p", ["c"]))
    cluster.wait()
    assert (cluster.where("c", "more"), cluster.pin("p")) == ([where, "Pending:Suspended"], None)
    cluster.patch("GPUBudget", "b", {"spec": {"suspended": False}})
    cluster.wait()
    assert (cluster.status("more")["phase"], cluster.pin("p")) == ("Bound", "n" if on_exhausted == "Block" else None)


def test_a_suspended_budget_withdraws_the_held_shares():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 4))
    cluster.add(budget(suspended=True))
    cluster.pass_time()
    assert (cluster.shares("n0"), cluster.blocks("team")) == ({}, {"n0": 1})


def test_an_on_demand_pod_ends_at_its_budgets_longest_hold():
    cluster = on_demand_cluster(budget(maxDuration="1h"))
    cluster.launch("p", "n0")
    cluster.wait(2 * HOUR)
    assert (cluster.all("Pod"), cluster.all("GPUClaim"), len(cluster.usage())) == ([], [], 1)


@pytest.mark.parametrize("binder_is_down", [False, True])
def test_a_reservation_ends_with_its_pods_and_blocks_and_stays_expired(binder_is_down):
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 4, 2, duration="2h"))
    end = cluster.find("GPUReservation", "team")["status"]["expiresAt"]
    cluster.launch("runs", "n0")
    cluster.submit("waits")
    if binder_is_down:
        cluster.now += 9 * HOUR
        cluster.restart()
    cluster.wait(3 * HOUR)
    assert (cluster.state("team"), cluster.all("Pod"), cluster.all("GPUClaim")) == ("Expired", [], [])
    assert [until for _, _, until in cluster.usage()] == [end] * 2
    assert reasons(cluster, "runs") == ["Expiring", "ExpiringSoon", "Expired"][-1 if binder_is_down else 0 :]
    cluster.patch("GPUReservation", "team", {"spec": {"duration": "9d", "replicas": 1}})
    cluster.submit("later")
    cluster.pass_time()
    assert (cluster.state("team"), cluster.blocks("team"), cluster.is_gated("later")) == ("Expired", {}, False)


def test_a_reservation_is_idle_only_while_none_of_its_pods_has_a_node():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 2, 2, idleTimeout="10m"))
    for name in "ab":
        cluster.launch(name, "n0")
    cluster.remove("a")
    cluster.wait(HOUR)
    cluster.remove("b")
    cluster.wait(9 * MINUTE)
    assert cluster.state("team") == "Active"
    cluster.wait(2 * MINUTE)
    assert cluster.state("team") == "Expired"


def test_an_end_in_the_past_is_refused_with_the_present_time():
    cluster, _ = lease()
    late = gpu_claim("late", "l40s", endAt="2029-12-31T23:00:00Z")
    with pytest.raises(DeniedError, match="is in the past; it is 2030-01-01T"):
        admit_claim(cluster.view, cluster.config, Request(late, namespace="default", now=cluster.now))


@pytest.mark.parametrize("order", [gpu_claim, gpu_reservation])
def test_a_waiting_order_is_served_once_its_end_is_near_enough_for_its_budget(order):
    cluster = on_demand_cluster(budget(maxDuration="2h"))
    cluster.add(order("c", "l40s", endAt=stamp(cluster.now + 4 * HOUR)))
    cluster.wait(2 * HOUR - MINUTE)
    assert [each for each in cluster.all("GPUClaim") if "nodeName" in each["status"]] == []
    cluster.wait(2 * MINUTE)
    assert [each["status"]["phase"] for each in cluster.all("GPUClaim")] == ["Bound"]


@pytest.mark.parametrize("loses_its_node", [False, True])
def test_a_block_is_not_billed_past_an_end_that_no_binder_saw_if_its_reservation_is_slow(loses_its_node):
    cluster = on_demand_cluster(gpu_reservation("r", "l40s", duration="1h"), nodes=1, usage_period="day")
    end = cluster.find("GPUReservation", "r")["status"]["expiresAt"]
    cluster.now += 30 * HOUR
    if loses_its_node:
        cluster.delete("Node", "n0")
    cluster.restart()
    slow = cluster.step()
    assert [each.kind.name for each in slow] == ["GPUReservation"]
    cluster.settle()
    cluster.send(*slow)
    cluster.pass_time(10)
    assert [until for _, _, until in cluster.usage()] == [end]


def test_a_reservation_that_is_lengthened_between_its_last_bind_and_its_grant_still_keeps_to_max_duration():
    cluster = on_demand_cluster(budget(maxDuration="1h"))
    cluster.add(gpu_reservation("team", "l40s", 1, 1, duration="1h"))
    cluster.step_until(lambda: cluster.blocks("team"))
    cluster.patch("GPUReservation", "team", {"spec": {"duration": "2h"}})
    cluster.pass_time()
    assert (cluster.state("team"), cluster.all("GPUClaim"), cluster.usage()) == ("Pending:MaxDuration", [], [])
