import pytest

from gpuhold_host.kubelet import Pod
from gpuhold_host.status import host_status
from lab.hosts import mig_ids

GPU = "nvidia.com/gpu"
CARDS = ["0000:41:00.0", "0000:42:00.0"]
LIVE = {Pod("a", name) for name in ("first", "second", "third")}


@pytest.fixture
def uuids(sysfs):
    return [sysfs.load_nvidia_driver(sysfs.add(card, "10de:2330"), "H100") for card in CARDS]


@pytest.fixture
def status(facts_of, uuids):
    def status(offered, held, name=GPU):
        facts = facts_of({name: offered}, {f"a/{pod}": {GPU: [device]} for pod, device in held.items()})
        return host_status(facts, LIVE, {"status": {"resourceNames": [GPU]}})

    return status


def affected(status):
    on_devices = [each["usedBy"] for each in status["devices"] or () if each.get("healthy") is False]
    return {user["pod"] for user in on_devices + [pod for each in status["degraded"] or () for pod in each["usedBy"]]}


@pytest.mark.parametrize("failure", ["remove", "stop_answering"])
@pytest.mark.parametrize("plugin_notices", [False, True])
def test_the_live_pod_on_a_dead_card_is_named(sysfs, status, failure, plugin_notices):
    getattr(sysfs, failure)(CARDS[1])
    after = status(CARDS[:1] if plugin_notices else CARDS, {"first": CARDS[0], "second": CARDS[1], "done": CARDS[1]})
    assert affected(after) == {"second"}
    assert [each["usable"] for each in after["degraded"]] == [1]


def test_every_pod_on_an_unhealthy_slice_is_named_and_no_other(status, uuids):
    slices = [f"{uuids[0]}::{replica}" for replica in range(3)]
    held = dict(zip(("first", "second", "third"), slices, strict=True))
    assert affected(status(slices[:2], held)) == {"third"}
    assert affected(status(slices[:1], held)) == {"second", "third"}


def test_the_pod_on_an_unhealthy_mig_instance_is_named_but_a_restart_names_none(status):
    held = dict(zip(("first", "second"), mig_ids(2), strict=True))
    assert affected(status(mig_ids(1), held)) == {"second"}
    assert status([], held)["degraded"] is None


@pytest.mark.parametrize("name", ["a.io/gpu", "z.io/gpu"])
def test_a_card_that_is_held_under_its_former_name_is_healthy_under_the_new_one(status, uuids, name):
    after = status(uuids, {"first": uuids[0]}, name)
    assert [(each["resourceName"], each["healthy"]) for each in after["devices"]] == [(name, True)] * 2
    assert (after["devices"][0]["usedBy"]["pod"], after["degraded"]) == ("first", None)
