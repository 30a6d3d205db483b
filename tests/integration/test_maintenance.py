"""kubectl gpu maintenance against a real binder, whose grace period is short."""

import asyncio
from datetime import timedelta

import pytest

from gpuhold.api import kinds
from gpuhold.cli.session import SOURCES
from gpuhold.cluster.watcher import Watcher
from gpuhold.kube.client import connect
from lab import objects
from lab.fleet import Fleet, throughout
from lab.paper_cluster import stamp
from lab.plugin import Plugin
from lab.waiting import wait_for

UNTIL = "gpu.cozystack.io/maintenance-until"

pytestmark = pytest.mark.usefixtures("binder")


@pytest.fixture(scope="module")
def binder_flags():
    return ["--lost-capacity-grace=1s"]


@pytest.fixture(scope="module")
def admin(control_plane):
    return Plugin(control_plane.kubeconfig)


def state(api, name):
    """Whether the Node is cordoned, and the annotations of its maintenance."""
    found = api.get("Node", name)
    annotations = [key for key in found["metadata"].get("annotations", {}) if "maintenance" in key]
    return found["spec"].get("unschedulable", False), annotations


def test_a_stay_claim_outlasts_its_nodes_outage_and_the_end_undoes_it_all(api, admin):
    fleet = Fleet(api, "stay", {"a": 2}, onCordon="Stay")
    before = fleet.hold("c", "a")
    assert "would be cordoned" in admin("maintenance stay-a --for 2h --dry-run").out
    assert state(api, "stay-a") == (False, [])

    begun = admin("maintenance node/Stay-A --for 2H")
    assert ("1 claim would stay" in begun.out, state(api, "stay-a")) == (True, (True, [UNTIL]))
    fleet.take_down("a")
    throughout(2, lambda: fleet.status("c") == before)
    shown = admin.json("nodes stay-a")
    assert shown["status"] == "NotReady,Cordoned,Maintenance"
    assert f"under maintenance until {shown['maintenanceUntil']}" in admin("explain stay/c").out
    assert "But it is not Ready" in admin("maintenance stay-a --end --dry-run").out

    # A second time only moves the end. The cordon is still the maintenance's own.
    assert admin.json("maintenance stay-a --for 3h")["maintenanceUntil"]["stay-a"] > shown["maintenanceUntil"]
    fleet.bring_up("a")
    assert admin("maintenance stay-a --end").rows == ["Node stay-a is out of maintenance, and uncordoned."]
    fleet.wait_free(1)
    assert (state(api, "stay-a"), fleet.status("c"), fleet.records()) == ((False, []), before, [])


def test_a_cordon_that_came_first_stays(api, admin):
    api.create(objects.node("retired", unschedulable=True))
    assert admin("maintenance retired --end").rows == ["Node retired is not under maintenance."]
    for _ in range(2):
        assert admin("maintenance retired --for 1h").status == 0
    assert "cordoned, as it was before" in admin("maintenance retired --end").out
    assert state(api, "retired") == (True, [])


def test_a_mistake_changes_nothing(api, admin, control_plane):
    api.create(objects.node("plain"))
    for flags, cause in (
        ("plain", "--for --until --end is required"),
        ("plain --for 2", "without a unit"),
        ("plain --until 2020-01-01", "is in the past"),
        ("plian --for 2h", "There is no node plian"),
    ):
        assert cause in admin(f"maintenance {flags}").error
    assert "Ask an administrator" in Plugin(control_plane.kubeconfig_for("tenant"))("maintenance plain --for 2h").error
    assert state(api, "plain") == (False, [])


async def test_a_replica_that_only_watches_learns_that_the_time_has_passed(api, control_plane):
    api.create(objects.node("brief"))
    async with connect(str(control_plane.kubeconfig), None, agent="test") as client, asyncio.timeout(60):
        watcher = Watcher(client, [SOURCES[kinds.NODE]])
        watching = asyncio.create_task(watcher.run())
        await watcher.ready.wait()
        until = stamp(watcher.clock() + timedelta(seconds=3))
        api.patch("Node", "brief", {"metadata": {"annotations": {UNTIL: until}}})
        view = watcher.cache.view
        await asyncio.to_thread(
            wait_for, lambda: view.nodes["brief"].maintenance and not view.is_under_maintenance("brief")
        )
        assert stamp(watcher.clock()) >= until
        watching.cancel()
