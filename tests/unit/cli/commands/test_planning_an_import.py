"""What an import keeps, queues and skips, and which usage it has to record itself."""

import io
from datetime import datetime, timedelta

import msgspec

from gpuhold.api.usage import UsageRecord
from gpuhold.cli.backups.export_file import DECODERS, ExportReader, ExportWriter
from gpuhold.cli.backups.import_plan import Planner
from lab.objects import gpu_claim, gpu_class, gpu_reservation, namespace
from lab.paper_backups import rebuilt
from lab.paper_cluster import stamp
from lab.paper_shares import on_demand_cluster

HOUR = timedelta(hours=1)


def export(cluster):
    file = io.BytesIO()
    writer = ExportWriter(file, cluster.now)
    for kind in DECODERS:
        for body in cluster.all(kind.name):
            writer.add({"apiVersion": kind.api_version} | body)
    writer.finish()
    file.seek(0)
    return ExportReader(file, "export", io.BytesIO())


def plan_import(file, cluster, only=""):
    planner = Planner(file, cluster.cache, only, cluster.now)
    for record in cluster.all("GPUUsageRecord"):
        planner.add_existing(msgspec.convert(record, UsageRecord))
    plan = planner.plan()
    cluster.restart()
    return plan


def names_in(file, stage):
    return [DECODERS[item.kind](file.read(item.position)).name for item in stage]


def remarks(plan):
    return {each.key: each.reason for each in plan.remarks if "/" in each.key and each.kind.name != "GPUAccount"}


def spans(plan):
    return [(each.claim, each.since, each.until) for each in plan.last_records.values()]


def since(cluster, name):
    return datetime.fromisoformat(cluster.status(name)["heldSince"])


def test_holds_that_find_their_units_come_before_the_lost_and_the_waiting():
    old = on_demand_cluster(*(gpu_claim(name, "l40s", 2) for name in "abcde"))
    new, file = rebuilt(old, HOUR), export(old)
    new.serve("n0", 3)
    plan = plan_import(file, new)
    assert [names_in(file, each) for each in (plan.holds, plan.lost, plan.waiting)] == [["a", "c", "d"], ["b"], ["e"]]
    assert remarks(plan)["default/b"] == "node n0 has too few free units, so it ranks as Lost"


def test_an_import_into_the_cluster_that_was_exported_writes_nothing():
    cluster = on_demand_cluster(gpu_claim("c", "l40s"), gpu_claim("gone", "l40s"), gpu_reservation("team", "l40s"))
    cluster.launch("p", "n1", labels={"gpu.cozystack.io/reservation": "none"})
    cluster.delete("GPUClaim", "gone")
    cluster.wait(HOUR)
    file = export(cluster)
    cluster.finish("p")
    cluster.wait(HOUR)
    plan = plan_import(file, cluster)
    stages = (plan.namespaces, plan.records, plan.reservations, plan.holds, plan.lost, plan.waiting, plan.last_records)
    assert (any(stages), plan.skipped_records) == (False, 1)


def test_a_claim_that_gitops_has_ordered_again_is_skipped_and_its_former_hold_is_billed():
    old = on_demand_cluster(gpu_claim("c", "l40s"))
    old.wait(HOUR)
    new = rebuilt(old, HOUR)
    new.add(gpu_class("l40s"), gpu_claim("c", "l40s"))
    new.pass_time()
    plan = plan_import(export(old), new)
    assert (remarks(plan), spans(plan)) == ({"default/c": "it exists already"}, [("c", since(old, "c"), old.now)])


def test_a_claim_that_was_being_deleted_does_not_come_back_and_is_billed():
    old = on_demand_cluster(gpu_claim("c", "l40s"))
    old.wait(HOUR)
    old.delete("GPUClaim", "c")
    deleted = old.now
    old.now += HOUR
    plan = plan_import(export(old), rebuilt(old, HOUR))
    assert (plan.holds, spans(plan)) == ([], [("c", since(old, "c"), deleted)])


def test_a_record_that_has_been_swept_since_the_export_is_not_brought_back():
    cluster = on_demand_cluster(gpu_claim("c", "l40s"))
    cluster.delete("GPUClaim", "c")
    cluster.pass_time()
    file = export(cluster)
    cluster.delete("GPUUsageRecord", cluster.all("GPUUsageRecord")[0]["metadata"]["name"])
    assert len(plan_import(file, cluster).records) == 1
    cluster.patch("GPUAccount", "gpuhold", {"swept": {"until": stamp(cluster.now)}})
    assert plan_import(file, cluster).records == []


def test_one_namespace_can_be_imported_alone():
    orders = [gpu_claim(f"of-{name}", "l40s", namespace=name) for name in ("acme", "other")]
    old = on_demand_cluster(namespace("acme"), namespace("other"), *orders)
    file = export(old)
    plan = plan_import(file, rebuilt(old, HOUR), only="acme")
    assert [names_in(file, each) for each in (plan.namespaces, plan.holds)] == [["acme"], ["of-acme"]]
