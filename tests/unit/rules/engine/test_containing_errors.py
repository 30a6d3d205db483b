"""A bug that one object meets, planted in each kind of work in turn."""

from datetime import timedelta

import pytest

from gpuhold.api import kinds
from gpuhold.rules.cache.errors import Activity
from gpuhold.rules.cache.node_health import NodeHealth
from gpuhold.rules.cache.reactions.by_kind import REACTIONS
from gpuhold.rules.engine import planner
from gpuhold.rules.fit.wake_conditions import NodeFits
from gpuhold.rules.reports.by_kind import REPORTS
from lab.objects import gpu_claim, gpu_class, node
from lab.paper_cluster import cluster_with


def failing(real, applies):
    def broken(*arguments):
        if applies(*arguments):
            raise OverflowError("planted")
        return real(*arguments)

    return broken


def break_a_reaction(patch):
    reaction = REACTIONS[kinds.NODE]
    run = failing(reaction.run, lambda _, old, new: new.name == "bad")
    patch.setitem(REACTIONS, kinds.NODE, reaction._replace(run=run))


def break_a_review(patch):
    patch.setattr(NodeHealth, "review", failing(NodeHealth.review, lambda _, name, now: name == "bad"))


def break_a_wake_condition(patch):
    patch.setattr(NodeFits, "is_met_by", failing(NodeFits.is_met_by, lambda self, *_: self.topics == ["bad"]))


def break_a_decision(patch):
    patch.setattr(planner, "decide", failing(planner.decide, lambda _, __, found, now: found.claims[0].name == "bad"))


def break_a_report(patch):
    report = REPORTS[kinds.CLASS]
    patch.setitem(REPORTS, kinds.CLASS, report._replace(plan=failing(report.plan, lambda _, name: name == "bad")))


def start(plant, patch):
    """The bad node comes first in the batch of changes, and the bad claim is the older."""
    classes = gpu_class("bad", "x.io/bad"), gpu_class("good", "x.io/good")
    cluster, errors = cluster_with(*classes, gpu_claim("bad", "bad"), gpu_claim("good", "good")), []
    cluster.cache.errors.handler = lambda activity, key, _: errors.append((activity, key))
    plant(patch)
    cluster.add(node("bad", {"x.io/bad": 3}), node("good", {"x.io/good": 3}))
    cluster.settle()
    return cluster, errors


@pytest.mark.parametrize(
    ("plant", "activity", "key"),
    [
        (break_a_reaction, Activity.REACTION, "bad"),
        (break_a_review, Activity.REVIEW, "bad"),
        (break_a_wake_condition, Activity.WAKING, "default/bad"),
        (break_a_decision, Activity.DECISION, "default/bad"),
        (break_a_report, Activity.REPORT, "bad"),
    ],
)
def test_the_others_go_on_and_a_second_look_makes_up_for_it(plant, activity, key):
    with pytest.MonkeyPatch.context() as patch:
        cluster, errors = start(plant, patch)
        assert (cluster.where("good"), set(errors)) == (["good"], {(activity, key)})
    cluster.wait(timedelta(seconds=3))
    assert cluster.where("bad") == ["bad"]
    assert [each["status"]["free"] for each in cluster.all("GPUClass")] == [2, 2]


def test_an_error_that_stays_brings_ever_fewer_second_looks(monkeypatch):
    cluster, errors = start(break_a_review, monkeypatch)
    cluster.wait(timedelta(hours=1))
    errors.clear()
    cluster.wait(timedelta(hours=1))
    assert 6 <= len(errors) <= 12
