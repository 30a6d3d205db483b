"""The month that the manual works out by hand."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from gpuhold.api import names
from gpuhold.cli.billing.reports import statement
from lab.objects import gpu_budget, gpu_claim, gpu_class, gpu_reservation, namespace
from lab.paper_bills import from_account, from_records, printed
from lab.paper_shares import on_demand_cluster

MANUAL = Path(__file__).parents[4] / "docs/billing.md"
FLAGS = "--statement --month 2030-03"
PRICE = {"currency": "EUR", "perHour": "2.40", "onDemandPerHour": "3.20", "spotPerHour": "0.90"}


def test_the_binder_bills_it_as_the_manual_says():
    budget = gpu_budget("all", {})
    budget["spec"]["maxAdvance"] = "30d"
    offer = gpu_class("h100", price=PRICE, spot=True)
    cluster = on_demand_cluster(namespace("acme"), offer, budget, size=8, usage_period="month")

    def go_to(*month_day_hour):
        cluster.wait(datetime(2030, *month_day_hour, tzinfo=UTC) - cluster.now)

    def run(name, units, span, **fields):
        cluster.submit(name, units, namespace="acme", **fields)
        cluster.pass_time()
        cluster.schedule(f"acme/{name}", "n1")
        cluster.wait(span)
        cluster.finish(f"acme/{name}")

    go_to(2, 20)
    cluster.create(gpu_claim("old", "h100", namespace="acme"))
    go_to(2, 25)
    cluster.patch("GPUClass", "h100", {"spec": {"price": {"perHour": "2.49"}}})
    go_to(3, 1)
    cluster.create(gpu_reservation("run", "h100", 8, namespace="acme", startAt="2030-03-11T09:00:00Z", duration="1w"))
    go_to(3, 11)
    cluster.delete("GPUClaim", "acme/old")
    go_to(3, 16)
    cluster.patch("GPUClass", "h100", {"spec": {"price": {"perHour": "2.60"}}})
    go_to(3, 20)
    run("paying", 2, timedelta(hours=1, minutes=30, seconds=30))
    run("cheap", 4, timedelta(hours=5, minutes=10, seconds=15), priorityClassName=names.SPOT_PRIORITY_CLASS)
    go_to(3, 30, 12)
    cluster.create(gpu_claim("new", "h100", 2, namespace="acme"))
    go_to(4, 2)

    promised = MANUAL.read_text().partition(f"$ kubectl gpu usage {FLAGS} -n acme\n")[2].partition("```")[0]
    for tally in (from_records(cluster, FLAGS)[0], from_account(cluster, "acme", FLAGS)):
        assert printed(statement(tally, "acme", cluster.now)).out == promised
