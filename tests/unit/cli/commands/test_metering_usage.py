"""Worked examples. The holds are made by the binder's own rules, from 2030-01-01."""

from datetime import timedelta

import msgspec
import pytest

from gpuhold.api.usage import UsageRecord
from gpuhold.cli.billing.records import RecordReader
from gpuhold.cli.billing.tally import Tally, Window
from gpuhold.cli.commands.usage import grouping, window_of
from gpuhold.cli.parser import parse_options
from gpuhold.cli.session import CommandError
from gpuhold.cli.times import moment
from lab.objects import gpu_claim, gpu_class, namespace, node
from lab.paper_cluster import PaperCluster


@pytest.fixture
def cluster():
    """Claim acme/train holds 2 units on node a from 18:00 on 31 January."""
    cluster = PaperCluster()
    cluster.add(namespace("acme"), node("a", 4), gpu_class("l40s"), gpu_claim("train", "l40s", 2, namespace="acme"))
    cluster.now = moment("2030-01-31T18:00:00Z")
    cluster.settle()
    return cluster


def go_to(cluster, time):
    cluster.wait(moment(time) - cluster.now)


def meter(cluster, start, end):
    tally = Tally(Window(moment(start), moment(end)), ["namespace"])
    return tally, RecordReader(tally, cluster.view, cluster.now)


def read(cluster, started):
    tally, reader = started
    for record in cluster.all("GPUUsageRecord"):
        reader.add(msgspec.convert(record, UsageRecord))
    reader.finish()
    return {row.group[0]: row.hours for row in tally.rows()}


def hours(cluster, start="2030-01", end="2031-01"):
    return read(cluster, meter(cluster, start, end))


@pytest.mark.parametrize("released", [False, True])
def test_a_hold_is_cut_at_the_months_edge(cluster, released):
    go_to(cluster, "2030-02-01T10:30:00Z")
    if released:
        cluster.delete("GPUClaim", "acme/train")
        go_to(cluster, "2030-02-20")
    assert hours(cluster, "2030-01", "2030-02") == {"acme": 2 * 6}
    assert hours(cluster, "2030-02", "2030-03") == {"acme": 2 * 10.5}
    assert hours(cluster, "2030-01-31T23:59:51Z", "2030-02-01T01:00:09+01:00") == {"acme": 2 * 18 / 3600}
    assert hours(cluster, "2030-03", "2030-04") == {}


def test_a_move_neither_interrupts_nor_doubles_it(cluster):
    cluster.add(node("b", 4))
    go_to(cluster, "2030-01-31T20:00:00Z")
    cluster.patch("Node", "a", {"spec": {"unschedulable": True}})
    go_to(cluster, "2030-01-31T23:00:00Z")
    assert (cluster.where("acme/train"), hours(cluster)) == (["b"], {"acme": 2 * 5})


def test_a_lost_spell_is_free_and_its_finished_hold_counts_once(cluster):
    go_to(cluster, "2030-01-31T20:00:00Z")
    cluster.delete("Node", "a")
    go_to(cluster, "2030-02-01T06:00:00Z")
    assert (cluster.where("acme/train"), hours(cluster)) == (["Lost:Capacity"], {"acme": 2 * 2})
    cluster.now -= timedelta(seconds=1)
    cluster.add(node("b", 4))
    go_to(cluster, "2030-02-01T09:00:00Z")
    assert hours(cluster) == {"acme": 2 * (2 + 3)}


def test_a_deleted_namespace_is_still_billed(cluster):
    go_to(cluster, "2030-01-31T22:00:00Z")
    cluster.delete("GPUClaim", "acme/train")
    cluster.delete("Namespace", "acme")
    go_to(cluster, "2030-03")
    assert (cluster.all("GPUClaim"), hours(cluster)) == ([], {"acme": 2 * 4})


def test_it_counts_once_whichever_writes_fall_between_the_two_lists(cluster):
    go_to(cluster, "2030-01-31T22:00:00Z")
    meters = [meter(cluster, "2030-01", "2031-01")]
    cluster.delete("GPUClaim", "acme/train")
    cluster.now += timedelta(hours=1)  # The binder is late.
    while cluster.all("GPUClaim"):
        assert hours(cluster) == {"acme": 2 * 4}
        meters.append(meter(cluster, "2030-01", "2031-01"))
        for write in cluster.step():
            cluster.send(write)
    assert len(meters) >= 4
    assert [read(cluster, each) for each in meters] == [{"acme": 2 * 4}] * len(meters)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_it_counts_once_whichever_periods_are_closed_between_the_two_lists(cluster, is_deleted):
    cluster.now = moment("2030-02-02T06:00:00Z")
    if is_deleted:
        cluster.delete("GPUClaim", "acme/train")
    cluster.reconfigure(usage_period="day")
    meters = [meter(cluster, "2030-01", "2031-01")]
    while (writes := cluster.step()) or cluster.planner.has_work:
        for write in writes:
            cluster.send(write)
            assert hours(cluster) == {"acme": 2 * 36}
            meters.append(meter(cluster, "2030-01", "2031-01"))
    assert len(cluster.usage()) == 2 + is_deleted
    assert [read(cluster, each) for each in meters] == [{"acme": 2 * 36}] * len(meters)


def test_a_lease_is_metered_until_its_end_also_while_the_binder_is_down(cluster):
    cluster.patch("GPUClaim", "acme/train", {"spec": {"duration": "3h"}})
    cluster.wait()
    cluster.now += timedelta(days=1)
    foretold = hours(cluster)
    cluster.restart()
    cluster.wait()
    assert (foretold, hours(cluster), cluster.where("acme/train")) == ({"acme": 2 * 3}, foretold, ["Expired"])


def window(flags):
    return window_of(parse_options(["usage", *flags.split()]), moment("2026-12-25T10:00:00Z"))


@pytest.mark.parametrize(
    ("flags", "start", "end"),
    [
        ("", "2026-12-01", "2026-12-25T10:00:00Z"),
        ("--from 2026-10", "2026-10-01", "2026-12-25T10:00:00Z"),
        ("--to 2026-12", "2026-11-01", "2026-12-01"),
        ("--to 2026-11-15", "2026-11-01", "2026-11-15"),
        ("--month 2026-12", "2026-12-01", "2027-01-01"),
        ("--month 2026-2", "2026-02-01", "2026-03-01"),
    ],
)
def test_the_window(flags, start, end):
    assert window(flags) == (moment(start), moment(end))


@pytest.mark.parametrize("flags", ["--from 2026-11 --to 2026-11", "--from 2027-01", "--month 2026-11 --to 2026-12"])
def test_an_empty_or_doubly_given_window_is_refused(flags):
    with pytest.raises(CommandError, match="--month"):
        window(flags)


def test_claims_of_one_name_in_two_namespaces_are_kept_apart():
    assert grouping(["claim", "class", "claim"]) == ["namespace", "claim", "class"]
