from datetime import timedelta

import pytest

from gpuhold.cli.commands.doctor import VIEW_CHECKS
from gpuhold.cli.draining import maintenance_notes, preview
from gpuhold.cli.explaining.claims import explain_claim
from lab.objects import gpu_claim, gpu_class, node
from lab.paper_cluster import START, cluster_with, gpu_node, stamp

END = START + timedelta(hours=2)


@pytest.fixture
def cluster():
    return cluster_with(node("n", 2), gpu_node("n"), gpu_class("l40s", onCordon="Stay"), gpu_claim("a", "l40s"))


def take_down(cluster, until=END):
    cluster.maintain("n", until)
    cluster.set_ready("n", False)
    cluster.wait(timedelta(hours=1))


def problems(cluster):
    found = [each for check in VIEW_CHECKS for each in check(cluster.view) if each.level != "ok"]
    return [(each.check, each.level.value) for each in found]


@pytest.mark.parametrize("claim", ["a", "new"])
def test_explain_names_the_maintenance_and_not_its_cordon_or_outage(cluster, claim):
    take_down(cluster)
    cluster.add(gpu_claim("new", "l40s"))
    cluster.wait()
    found = explain_claim(cluster.view, cluster.view.claims[f"default/{claim}"], cluster.now, sees_all=True).data
    assert found["nodes"][0]["refusals"] == [f"under maintenance until {stamp(END)}"]
    assert "kubectl gpu maintenance n --end" in found["fixes"][0]


@pytest.mark.parametrize(("until", "note"), [(None, "are lost if it is down"), (END, "loses no hold")])
def test_a_preview_says_whether_the_holds_that_remain_are_safe(cluster, until, note):
    if until:
        take_down(cluster)
    data = preview(cluster.cache, ["n"], cluster.now)
    (said,) = maintenance_notes(cluster.view, data)
    assert (note in said, data["claims"][0]["outcome"]) == (True, "stays")


def test_the_doctor_finds_no_fault_in_a_maintenance_until_it_runs_out(cluster):
    take_down(cluster)
    assert problems(cluster) == [("classes", "warning")]
    cluster.set_ready("n", True)
    cluster.wait(END - cluster.now)
    assert problems(cluster) == [("maintenance", "warning"), ("classes", "fault")]
    cluster.cordon("n", False)
    assert problems(cluster) == []


def test_the_doctor_names_an_end_that_cannot_be_read(cluster):
    take_down(cluster, "2030-01-01 14:00")
    assert problems(cluster) == [("maintenance", "fault"), ("classes", "warning")]
