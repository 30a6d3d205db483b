"""Claims, reservations and pods that come back from a backup, under new UIDs."""

import json
from datetime import datetime, timedelta

import msgspec
import pytest

from gpuhold.api import names
from gpuhold.api.usage import Swept, UsageRecord
from gpuhold.rules.cache.usage_totals import with_swept
from gpuhold.rules.fit.restored_holds import finds_its_units
from lab import objects, vms
from lab.backups import as_velero_creates, billed_spans
from lab.objects import gpu_budget, gpu_claim, gpu_class, gpu_reservation, namespace
from lab.paper_backups import back_up, rebuilt, restore
from lab.paper_cluster import gated_pod, stamp
from lab.paper_scenes import start
from lab.paper_shares import FREE, held, on_demand_cluster

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def claim(name, count=1, **fields):
    return gpu_claim(name, "l40s", count, **fields)


def budget(**terms):
    found = gpu_budget("all", {})
    return found | {"spec": found["spec"] | terms}


def since(cluster, name):
    return datetime.fromisoformat(cluster.status(name)["heldSince"])


def final_bill(cluster):
    """Ends everything now."""
    for kind in ("Pod", "GPUReservation", "GPUClaim"):
        for each in cluster.all(kind):
            cluster.delete(kind, f"{each['metadata']['namespace']}/{each['metadata']['name']}")
    cluster.pass_time()
    assert not cluster.all("GPUClaim")
    return billed_spans(cluster.all("GPUUsageRecord"))


def only(backup, *kinds):
    return [each for each in backup if each["kind"] in kinds]


@pytest.mark.parametrize("period", ["none", "day"])
def test_the_holders_keep_their_nodes_and_the_bill_has_no_gap(period):
    old = on_demand_cluster(claim("gone", 4), claim("z-holder", 4), usage_period=period)
    old.delete("GPUClaim", "gone")
    old.add(claim("y-holder", 3), claim("b-waited-first", 4))
    old.pass_time()
    old.add(claim("a-waited-next", 4))
    old.wait(2.5 * DAY)
    new = rebuilt(old, 2 * DAY)
    restore(new, back_up(old))

    everybody = ("z-holder", "y-holder", "b-waited-first", "a-waited-next")
    assert new.where(*everybody) == old.where(*everybody) == ["n1", "n0", "Pending:Capacity", "Pending:Capacity"]
    assert since(new, "z-holder") == since(old, "z-holder")
    new.restart()
    new.delete("GPUClaim", "z-holder")
    end = new.now
    new.settle()
    assert new.where(*everybody[2:]) == ["n1", "Pending:Capacity"]
    assert final_bill(new)["default/z-holder"] == [(since(old, "z-holder"), end)]


@pytest.mark.parametrize("period", ["none", "day"])
@pytest.mark.parametrize("as_the_manual_says", [True, False])
def test_after_a_resale_the_current_holder_stays_and_nothing_is_billed_twice(period, as_the_manual_says):
    cluster = on_demand_cluster(claim("former", 4), nodes=1, usage_period=period)
    backup, start = back_up(cluster), since(cluster, "former")
    cluster.wait(DAY + 11 * HOUR)
    cluster.delete("GPUClaim", "former")
    end = cluster.now
    cluster.add(claim("current", 4), claim("waiting", 4))
    cluster.wait(HOUR)
    restore(cluster, backup, as_the_manual_says=as_the_manual_says)
    cluster.wait(HOUR)

    assert cluster.where("current", "former") == ["n0", "Lost:Capacity"]
    assert cluster.status("current")["holdNumber"] == 1
    assert billed_spans(cluster.all("GPUUsageRecord")) == {"default/former": [(start, end)]}
    cluster.delete("GPUClaim", "current")
    cluster.pass_time()
    assert cluster.where("former", "waiting") == ["n0", "Pending:Capacity"]


def test_a_hold_that_has_ended_since_the_backup_is_billed_again_only_from_its_restore():
    cluster = on_demand_cluster(claim("c"))
    backup, start = back_up(cluster), since(cluster, "c")
    spans = []
    for _ in range(3):
        cluster.wait(HOUR)
        cluster.delete("GPUClaim", "c")
        spans.append((spans[-1][1] + HOUR if spans else start, cluster.now))
        cluster.wait(HOUR)
        restore(cluster, backup)
        assert (cluster.where("c"), since(cluster, "c")) == (["n0"], start)
    assert billed_spans(cluster.all("GPUUsageRecord")) == {"default/c": spans}


def test_records_that_are_newer_than_the_backup_of_their_claim_are_not_made_again():
    old = on_demand_cluster(claim("c"), usage_period="day")
    claims = only(back_up(old), "GPUClaim")
    old.wait(2.5 * DAY)
    new = rebuilt(old, DAY)
    restore(new, claims + only(back_up(old), "GPUClass", "GPUUsageRecord"))
    end = new.now
    assert final_bill(new) == {"default/c": [(since(old, "c"), end)]}


def test_a_backup_after_any_write_of_a_periods_end_bills_each_second_once():
    old = on_demand_cluster(claim("c"), usage_period="day")
    old.now += DAY
    backups = []
    while writes := old.step():
        for write in writes:
            old.send(write)
            backups += [back_up(old)] * (write.ref.key == "default/c")
    assert len(backups) == 3
    for backup in backups:
        new = rebuilt(old, HOUR)
        restore(new, backup)
        end = new.now
        assert final_bill(new) == {"default/c": [(since(old, "c"), end)]}


def test_a_hold_whose_units_were_sold_in_the_new_cluster_is_billed_until_then_and_goes_before_orders():
    old = on_demand_cluster(claim("c", 4), nodes=1)
    new = rebuilt(old, HOUR)
    new.add(gpu_class("l40s"), claim("current", 4), claim("older-order", 4))
    new.wait(HOUR)
    new.reconfigure(enabled=False)
    new.add(objects.node("spare", 4))
    restore(new, back_up(old), as_the_manual_says=False)
    new.reconfigure(enabled=True)
    # Writes are under way together, as in the real binder.
    while writes := [each for _ in range(4) for each in new.step()]:
        for write in writes:
            new.send(write)
    assert new.where("current", "c", "older-order") == ["n0", "spare", "Pending:Capacity"]
    assert billed_spans(new.all("GPUUsageRecord")) == {"default/c": [(since(old, "c"), since(new, "current"))]}


def test_no_order_takes_restored_units_while_the_records_are_listed():
    old = on_demand_cluster(claim("c", 4), nodes=1)
    new = rebuilt(old, HOUR)
    new.reconfigure(enabled=False)
    new.add(claim("order", 4))
    restore(new, back_up(old), as_the_manual_says=False)
    new.reconfigure(enabled=True)
    new.usage_feed.list_started()
    new.pass_time()
    assert (new.where("order"), new.shares("n0")) == (["Pending:Capacity"], {})
    new.usage_feed.list_finished()
    new.pass_time()
    assert new.view.claims["default/c"].holds


def test_a_node_with_fewer_cards_keeps_the_holds_that_fit():
    old = on_demand_cluster(claim("a", 2), claim("b", 2), nodes=1)
    new = rebuilt(old, HOUR)
    new.serve("n0", 3)
    restore(new, back_up(old))
    assert new.where("a", "b") == ["n0", "Lost:Capacity"]


def test_a_restored_hold_takes_no_units_that_have_been_booked_since():
    old = on_demand_cluster(claim("endless", 2), claim("short", 2, duration="1d"), nodes=1)
    new = rebuilt(old, HOUR)
    later = gpu_reservation("later", "l40s", 4, startAt=stamp(new.now + 7 * DAY), duration="1d")
    new.add(gpu_class("l40s"), budget(maxAdvance="30d"), later)
    new.pass_time()
    restore(new, back_up(old))
    assert (new.where("endless", "short"), new.state("later")) == (["Lost:Capacity", "n0"], "Scheduled")


def test_a_hold_stays_on_a_full_node_where_its_own_pod_still_runs():
    cluster = on_demand_cluster(claim("c", 4), nodes=1)
    start(cluster, gated_pod("p", ["c"], 4))
    cluster.run("p")
    cluster.pass_time()
    backup, began = only(back_up(cluster), "GPUClaim"), since(cluster, "c")
    del cluster.stored["GPUClaim", "default/c"]
    restore(cluster, backup)
    cluster.pass_time()
    assert (cluster.where("c"), since(cluster, "c"), cluster.usage()) == (["n0"], began, [])


def test_a_copy_in_another_namespace_is_billed_from_its_restore():
    cluster = on_demand_cluster(claim("c"), namespace("copy"))
    cluster.wait(HOUR)
    (found,) = only(back_up(cluster), "GPUClaim")
    found["metadata"]["namespace"] = "copy"
    restore(cluster, [found])
    start, restored = since(cluster, "c"), cluster.now
    cluster.wait(HOUR)
    end = cluster.now
    assert final_bill(cluster) == {"default/c": [(start, end)], "copy/c": [(restored, end)]}


def test_an_end_stands_and_the_time_without_a_cluster_is_not_idle():
    old = on_demand_cluster(claim("lease", duration="1h"), claim("idle", idleTimeout="2h"))
    new = rebuilt(old, DAY)
    restore(new, back_up(old))
    new.wait(HOUR)
    assert new.where("lease", "idle") == ["Expired", "n0"]
    start = since(old, "lease")
    assert billed_spans(new.all("GPUUsageRecord")) == {"default/lease": [(start, start + HOUR)]}


def test_a_status_of_the_first_release_is_known_by_veleros_label():
    cluster = on_demand_cluster(claim("former", 4), nodes=1)
    backup = back_up(cluster)
    del only(backup, "GPUClaim")[0]["status"]["writtenFor"]
    cluster.delete("GPUClaim", "former")
    cluster.add(claim("current", 4))
    cluster.pass_time()
    restore(cluster, backup)
    assert cluster.where("current", "former") == ["n0", "Lost:Capacity"]


def test_reservations_and_bookings_stand():
    old = on_demand_cluster(budget(maxAdvance="30d"), claim("gone", 4), gpu_reservation("team", "l40s", 2, 3), nodes=4)
    old.add(gpu_reservation("later", "l40s", 4, startAt=stamp(old.now + 7 * DAY), duration="1d"))
    old.pass_time()
    old.delete("GPUClaim", "gone")
    old.wait(HOUR)
    starts = {each["metadata"]["name"]: each["status"]["heldSince"] for each in old.all("GPUClaim")}
    new = rebuilt(old, HOUR)
    restore(new, back_up(old))
    new.pass_time(60)

    assert (new.state("team"), new.blocks("team"), new.shares("n1")) == (
        "Active",
        {"n1": 2, "n2": 1},
        {held("team"): 4},
    )
    assert {each["metadata"]["name"]: each["status"]["heldSince"] for each in new.all("GPUClaim")} == starts
    assert new.find("GPUReservation", "later")["status"]["bookedNodes"] == [{"nodeName": "n3", "blocks": 1}]
    new.wait(7 * DAY)
    assert (new.state("later"), new.blocks("later").total()) == ("Active", 1)


def test_blocks_that_are_seen_before_their_reservation_wait_for_it_but_not_for_ever():
    old = on_demand_cluster(gpu_reservation("team", "l40s", 2))
    new = rebuilt(old, HOUR)
    restore(new, only(back_up(old), "GPUClass", "GPUClaim"))
    written = new.pass_time(29)
    assert [write for write in written if write.kind.name == "GPUClaim"] == []
    assert "restored" in [write.summary for write in new.pass_time(2)]


def test_a_batch_that_the_backup_caught_halfway_is_neither_granted_nor_billed():
    old = on_demand_cluster(gpu_reservation("team", "l40s", 2, 1), nodes=2)
    old.scale("team", 3)
    while sum(old.blocks("team").values()) < 2:
        for write in old.step():
            if sum(old.blocks("team").values()) < 2:
                old.send(write)
    new = rebuilt(old, HOUR)
    new.serve("n1", 0)
    restore(new, back_up(old))
    new.pass_time(60)
    assert (new.state("team"), new.blocks("team")) == ("Active:Capacity", {"n0": 1})
    assert len(final_bill(new)) == 1


def busy_cluster():
    cluster = on_demand_cluster(
        claim("c", 4), gpu_reservation("team", "l40s", 2, podSelector={"matchLabels": {"team": "yes"}})
    )
    cluster.add(cluster.admit(objects.pod("named", **vms.consumer(["c"]))).object)
    cluster.pass_time()
    cluster.run("named")
    cluster.launch("matched", "n1", labels={"team": "yes"})
    cluster.launch("labelled", "n1", labels={names.RESERVATION_LABEL: "team"})
    cluster.launch("on-demand", "n1")
    cluster.wait(HOUR)
    return cluster


@pytest.mark.parametrize("with_status", [True, False])
def test_pods_come_before_their_claims_classes_and_reservations_and_start(with_status):
    old = busy_cluster()
    new = rebuilt(old, HOUR)
    restore(new, back_up(old), with_status=with_status)
    new.pass_time(60)

    def shares(pod):
        return [
            name for name in new.find("Pod", pod)["spec"]["containers"][0]["resources"]["limits"] if "gpuhold" in name
        ]

    assert [new.pin("named")] == new.where("c")
    assert [shares(pod) for pod in ("matched", "labelled", "on-demand")] == [[held("team")], [held("team")], [FREE]]
    assert not new.is_gated("on-demand")
    assert (new.state("team"), new.blocks("team").total(), len(new.all("GPUClaim"))) == ("Active", 1, 3)
    billed = [key for key in billed_spans(new.all("GPUUsageRecord")) if key.startswith("default/on-demand")]
    assert len(billed) == with_status


def test_a_restored_spot_pod_stays_spot():
    old = on_demand_cluster(gpu_class("l40s", spot=True))
    old.launch("p", "n0", priorityClassName=names.SPOT_PRIORITY_CLASS)
    new = rebuilt(old, HOUR)
    restore(new, back_up(old))
    new.pass_time(60)
    assert (new.is_gated("p"), [each.spot for each in new.view.claims.values()]) == (False, [True])


def test_a_restored_spot_claim_needs_no_free_units():
    cluster = on_demand_cluster(gpu_class("l40s", spot=True), claim("c", 4), nodes=1)
    cluster.launch("p", "n0", priorityClassName=names.SPOT_PRIORITY_CLASS)
    (spot,) = (each for each in cluster.view.claims.values() if each.spot)
    assert finds_its_units(cluster.view, spot, spot.status, None)


def test_a_restored_pod_follows_its_claim_and_not_its_old_pin():
    old = busy_cluster()
    new = rebuilt(old, HOUR)
    new.serve("n0", 0)
    new.add(objects.node("other", 4))
    restore(new, back_up(old))
    new.pass_time(60)
    assert (old.pin("named"), new.pin("named")) == ("n0", "other")


def test_without_status_nothing_is_refused_that_does_not_fit_or_is_over():
    old = on_demand_cluster(claim("c", 4), gpu_reservation("team", "l40s", 4), nodes=2)
    old.add(claim("over", endAt=stamp(old.now + HOUR)))
    new = rebuilt(old, DAY)
    new.add(gpu_class("l40s"), claim("x", 4), claim("y", 4))
    new.pass_time()
    restore(new, back_up(old), with_status=False, as_the_manual_says=False)
    new.pass_time(60)
    assert (new.where("c", "over"), new.state("team")) == (["Pending:Capacity", "Expired"], "Pending:Capacity")


def test_a_restored_pod_that_came_before_its_claims_still_keeps_to_max_count():
    cluster = on_demand_cluster(gpu_class("l40s", maxCount=1))
    ((pod, _),) = as_velero_creates([objects.pod("p", {objects.RESOURCE: 2}, **vms.consumer(["a", "b"]))])
    cluster.add(cluster.admit(pod).object, claim("a"), claim("b"))
    cluster.pass_time()
    assert (cluster.is_gated("p"), cluster.where("a")) == (True, ["n0:MaxCount"])


def test_a_claim_that_waits_for_an_import_says_so_and_keeps_no_other_from_ending():
    unfinished = claim("unfinished")
    unfinished["metadata"]["annotations"] = {names.IMPORT_ANNOTATION: "former-uid"}
    cluster = on_demand_cluster(claim("lease", duration="1h"), unfinished)
    cluster.add(cluster.admit(objects.pod("p", {objects.RESOURCE: 2}, **vms.consumer(["lease", "unfinished"]))).object)
    cluster.wait(2 * HOUR)
    assert cluster.where("lease", "unfinished") == ["Expired", ""]
    assert "Importing" in [each.reason for each in cluster.planner.events.pending if each.about.name == "unfinished"]
    cluster.delete("Pod", "p")
    cluster.patch("GPUClaim", "unfinished", {"metadata": {"annotations": None}})
    cluster.pass_time()
    assert cluster.where("unfinished") == ["n0"]


def test_a_claim_that_is_deleted_during_a_restore_goes_and_is_billed():
    old = on_demand_cluster(claim("c"))
    new = rebuilt(old, HOUR)
    new.reconfigure(enabled=False)
    restore(new, back_up(old), as_the_manual_says=False)
    end = new.now
    assert final_bill(new) == {"default/c": [(since(old, "c"), end)]}


@pytest.mark.parametrize("as_the_manual_says", [True, False])
def test_a_budgets_hours_survive_with_swept_records(as_the_manual_says):
    old = on_demand_cluster(
        budget(gpuHours={"limit": 100, "period": "Total"}), claim("swept"), claim("recorded"), claim("c")
    )
    for name in ("swept", "recorded"):
        old.wait(10 * HOUR)
        old.delete("GPUClaim", name)
    old.pass_time()
    record = old.all("GPUUsageRecord")[0]
    swept = with_swept(Swept(), [msgspec.convert(record, UsageRecord)], old.now)
    old.patch("GPUAccount", "gpuhold", {"swept": json.loads(msgspec.json.encode(swept))})
    old.delete("GPUUsageRecord", record["metadata"]["name"])
    new = rebuilt(old, HOUR)
    backup = back_up(old)
    restore(new, only(backup, "GPUAccount"), as_the_manual_says=as_the_manual_says)
    restore(new, backup)
    new.pass_time()

    meters = [each.view.budgets["all"].hours.at(new.now) for each in (old, new)]
    assert meters[0] == meters[1] > 51 * 3600
    new.wait(50 * HOUR)
    assert new.view.budgets["all"].exhausted


def test_a_budget_that_is_there_already_counts_the_hours_that_a_restored_account_brings():
    cluster = on_demand_cluster(budget(gpuHours={"limit": 100, "period": "Total"}))
    cluster.wait(HOUR)
    swept = {"usage": [{"month": "", "className": "", "type": "", "unitSeconds": 7200}]}
    metadata = {"annotations": {names.IMPORT_ANNOTATION: "former-uid"}}
    cluster.patch("GPUAccount", "gpuhold", {"metadata": metadata, "swept": swept})
    cluster.wait(HOUR)
    assert cluster.view.budgets["all"].hours.at(cluster.now) == 7200
