"""Every hold leaves exactly one record, whatever ends it and wherever the binder stops."""

import time
from contextlib import nullcontext
from datetime import UTC, datetime

import pytest

from lab.binder import Binder
from lab.crash_gate import CrashGate
from lab.fleet import Fleet, throughout
from lab.objects import API_VERSION
from lab.waiting import wait_for

pytestmark = pytest.mark.usefixtures("binder")


@pytest.fixture(scope="module")
def control_plane_options():
    return {"controller_manager": True}


@pytest.fixture(scope="module")
def binder_flags():
    return ["--lost-capacity-grace=1s", "--leader-elect=false"]


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@pytest.mark.parametrize("ending", ["claim", "namespace", "crashes"])
def test_bind_move_loss_rebind_and_deletion_leave_two_records(api, control_plane, binder, ending):
    fleet = Fleet(api, ending, {"a": 2, "b": 2})

    with CrashGate(control_plane, binder) if ending == "crashes" else nullcontext() as gate:

        def step(action, done):
            """Returns the earliest and the latest time at which it can have taken effect."""
            # Times have whole seconds, and no two steps may share one.
            time.sleep(1.1)
            started = now()
            action()
            (gate.run_until if gate else wait_for)(done, "the step")
            return started, now()

        bind = step(lambda: fleet.order("held", 2), lambda: fleet.is_at("held", "Bound", "a"))
        uid = api.get("GPUClaim", "held", ending)["metadata"]["uid"]
        step(lambda: fleet.cordon("a"), lambda: fleet.is_at("held", "Bound", "b"))
        loss = step(lambda: fleet.serve("b", 1), lambda: fleet.status("held")["phase"] == "Lost")
        rebind = step(lambda: fleet.cordon("a", False), lambda: fleet.is_at("held", "Bound", "a"))
        assert len(fleet.records()) == 1
        doomed = ("Namespace", ending) if ending == "namespace" else ("GPUClaim", "held", ending)
        deletion = step(lambda: api.delete(*doomed), lambda: api.find(*doomed) is None)

    records = fleet.records()
    times = [record.pop(end) for record in records for end in ("from", "until")]
    record = {"namespace": ending, "claim": "held", "claimUID": uid, "className": ending, "count": 2, "type": "Held"}
    assert records == [record] * 2
    for recorded, (earliest, latest) in zip(times, (bind, loss, rebind, deletion), strict=True):
        assert earliest <= recorded <= latest
    if gate:
        assert gate.killed_after.count("create gpuusagerecords") == 2
        # Bind, move, loss, rebind, the end of the hold and the finalizer, besides the records.
        assert len(gate.killed_after) >= 8
        binder.wait_ready()


def test_with_gpus_disabled_nothing_is_placed_but_deletions_complete(
    api, installed, binder, binder_flags, webhook_port
):
    fleet = Fleet(api, "disabled", {"a": 2})
    held = fleet.hold("held", "a")
    binder.kill()
    deleted = api.delete("GPUClaim", "held", "disabled")["metadata"]["deletionTimestamp"]
    fleet.order("unplaced")
    time.sleep(1.1)

    with Binder(installed, *binder_flags, "--enable-gpu=false", webhook_port=webhook_port):
        api.wait_gone("GPUClaim", "held", "disabled")
        throughout(1, lambda: "nodeName" not in fleet.status("unplaced"))
        for doomed in ("GPUClaim", "unplaced", "disabled"), ("GPUClass", "disabled"):
            api.delete(*doomed)
            api.wait_gone(*doomed)
    binder.restart()
    # The time that the binder was away is not billed.
    assert [(record["from"], record["until"]) for record in fleet.records()] == [(held["heldSince"], deleted)]


def test_a_record_lasts_for_the_retention_period_after_its_hold_ended(
    api, installed, binder, binder_flags, webhook_port
):
    spec = {"namespace": "old", "claim": "old", "claimUID": "1", "className": "old", "count": 1}
    for name, until in ("kept", "2999-01-01T00:00:00Z"), ("expired", "2020-01-02T00:00:00Z"):
        record = {"metadata": {"name": name}, "spec": spec | {"from": "2020-01-01T00:00:00Z", "until": until}}
        api.create({"apiVersion": API_VERSION, "kind": "GPUUsageRecord"} | record)
    binder.kill()
    with Binder(installed, *binder_flags, "--usage-retention=0", webhook_port=webhook_port):
        throughout(3, lambda: api.find("GPUUsageRecord", "expired"))
    with Binder(installed, *binder_flags, "--usage-retention=2s", webhook_port=webhook_port):
        api.wait_gone("GPUUsageRecord", "expired")
        throughout(1, lambda: api.find("GPUUsageRecord", "kept"))
    binder.restart()
