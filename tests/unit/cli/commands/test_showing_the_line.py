"""The line and its earmarks, in queue and explain."""

import copy
import json
from datetime import datetime, timedelta

import pytest

from gpuhold.api import names
from gpuhold.cli.commands.queue import list_line
from gpuhold.cli.explaining.claims import explain_claim
from gpuhold.cli.explaining.reservations import explain_reservation
from lab.objects import gpu_budget, gpu_claim, gpu_class, gpu_reservation, namespace, node
from lab.paper_bills import printed
from lab.paper_cluster import PaperCluster, cluster_with, stamp

both_users = pytest.mark.parametrize("sees_all", [True, False], ids=["administrator", "tenant"])


@pytest.fixture
def cluster():
    """Of a node of 4, 3 are held and 1 is earmarked for a rival's reservation. A rival's claim is ahead by priority."""
    budget = gpu_budget("gold", {}, {"tier": "gold"})
    budget["spec"]["priority"] = 5
    namespaces = namespace("rival"), namespace("rival-gold", {"tier": "gold"})
    cluster = cluster_with(*namespaces, budget, node("n", 4), gpu_class("l40s", earmarkAfter="30m"))
    cluster.add(gpu_claim("secret-holder", "l40s", 3, namespace="rival"))
    cluster.wait()
    cluster.add(gpu_reservation("secret", "l40s", 4, namespace="rival"))
    cluster.wait(timedelta(hours=1))
    for order in (gpu_claim("mine", "l40s", 2), gpu_claim("secret", "l40s", 3, namespace="rival-gold")):
        cluster.add(order)
        cluster.wait()
    return cluster


def view_of(cluster, sees_all, own="default"):
    """Listed afresh, as the plugin does."""
    twin = PaperCluster()
    twin.stored = {
        slot: copy.deepcopy(each)
        for slot, each in cluster.stored.items()
        if sees_all or slot[0] == "GPUClass" or each["metadata"].get("namespace") == own
    }
    twin.restart()
    return twin.view


def explain(cluster, key, sees_all):
    view = view_of(cluster, sees_all, key.partition("/")[0])
    if key in view.claims:
        return explain_claim(view, view.claims[key], cluster.now, sees_all=sees_all)
    return explain_reservation(view, view.reservations[key], cluster.now, sees_all=sees_all)


def test_queue_lists_the_line_and_only_counts_those_who_wait_for_something_else(cluster):
    cluster.add(gpu_claim("typo", "l4os"))
    cluster.wait()
    result = printed(list_line(view_of(cluster, True), None, "", cluster.now))
    assert result.rows[1:] == [
        "l40s 1 rival-gold/secret 3 5 3s Waiting -",
        "l40s 2 rival/reservation/secret 4 0 60m Collecting n:1/4",
        "l40s 3 default/mine 2 0 5s Waiting -",
    ]
    assert "Not in line: 1 order" in result.err
    assert [each["place"] for each in list_line(cluster.view, "l40s", "default", cluster.now).data["items"]] == [3]


@both_users
def test_an_order_is_told_its_place_and_not_to_order_what_is_earmarked(cluster, sees_all):
    report = explain(cluster, "default/mine", sees_all)
    rows = printed(report).rows
    assert "Line: place 3 of 3, behind 2 orders for 7 units (1 by priority, 1 by age)" in rows
    assert "Note: units that come free may be kept for the order at place 2, which waits for 4" in rows
    assert not [each for each in report.data["fixes"] if "release it and order" in each]
    told = " ".join(rows) + json.dumps(report.data, default=str)
    assert [word for word in ("rival", "secret", "gold") if word in told] == []


@both_users
def test_a_reservation_is_told_what_is_kept_for_it(cluster, sees_all):
    rows = printed(explain(cluster, "rival/secret", sees_all)).rows
    assert "Line: place 2 of 3, behind 1 order for 3 units (1 by priority)" in rows
    assert "Note: 4 units on n are kept for it as they come free, unbilled" in rows


def test_an_order_is_told_when_and_on_what_terms_it_may_collect(cluster):
    due = cluster.find("GPUClaim", "mine")["metadata"]["creationTimestamp"]
    due = stamp(datetime.fromisoformat(due) + timedelta(minutes=30))
    note = f"from {due} it may collect units as they come free, if there are nodes that could fit it"
    assert note in " ".join(printed(explain(cluster, "default/mine", True)).rows)


def test_a_reservation_is_not_told_that_earmarked_units_have_room(cluster):
    cluster.add(gpu_reservation("team", "l40s", 1, 2))
    cluster.wait()
    found = explain(cluster, "default/team", True).data
    assert found["nodes"][0]["refusals"] == ["its free units of l40s are earmarked"]
    assert not [each for each in found["fixes"] if "make do" in each]


def test_a_tenant_gets_a_range_among_equal_orders_and_a_bound_past_the_known_places(cluster):
    for number in range(names.PLACES_SHOWN):
        cluster.create(gpu_claim(f"c{number:03}", "l40s", 4))
    cluster.wait()
    cluster.add(gpu_claim("last", "l40s", 2))
    cluster.wait()
    view = view_of(cluster, False)
    lines = [
        explain_claim(view, view.claims[f"default/{name}"], cluster.now, sees_all=False) for name in ("c001", "last")
    ]
    assert "Line: place 4 or later of at least 100, behind 3 orders" in " ".join(printed(lines[0]).rows)
    assert "Line: behind the first 100 orders, which wait for 397 units" in printed(lines[1]).rows
