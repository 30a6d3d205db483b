import pytest

from gpuhold_host.status import host_status
from lab.sysfs import AUDIO, BRIDGE

CARD, OTHER = "0000:41:00.0", "0000:42:00.0"
NAME = "example.com/gpu"
LISTED = {"status": {"resourceNames": [NAME]}}


@pytest.fixture(autouse=True)
def two_cards(sysfs):
    sysfs.add(CARD, "10de:26b9", driver="vfio-pci", group=41)
    sysfs.add(OTHER, "10de:26b9", driver="vfio-pci", group=42)


def degraded(usable, *missing):
    return [{"resource_name": NAME, "usable": usable, "missing": list(missing)}]


@pytest.mark.parametrize("ids", [[CARD, OTHER], ["41", "42"]])
def test_a_card_that_is_gone_and_still_offered_is_named(sysfs, facts_of, column, ids):
    sysfs.remove(OTHER)
    assert facts_of({NAME: ids})["degraded"] == degraded(1, ids[1])
    assert column("healthy", {NAME: ids}) == [True]


@pytest.mark.parametrize("leftover", [("0000:42:00.1", "10de:10f7", AUDIO), ("0000:40:01.0", "8086:347a", BRIDGE)])
def test_what_a_lost_card_leaves_in_its_group_hides_nothing(sysfs, facts_of, leftover):
    sysfs.add(*leftover, group=42)
    sysfs.remove(OTHER)
    assert facts_of({NAME: [41, 42]})["degraded"] == degraded(1, "42")


def test_an_mdev_that_is_gone_is_named(sysfs, facts_of):
    mdevs = [sysfs.add_mdev(card, "GRID T4-4Q") for card in (CARD, OTHER)]
    sysfs.remove(OTHER)
    assert facts_of({NAME: mdevs})["degraded"] == degraded(1, mdevs[1])


def test_a_card_that_kubelet_no_longer_offers_is_not_subtracted_twice(sysfs, facts_of):
    sysfs.remove(OTHER)
    assert facts_of({NAME: [41]}, {"a/vm": {NAME: [42]}})["degraded"] == []


def test_a_card_that_stops_answering_is_lost_and_unhealthy(sysfs, facts_of, column):
    sysfs.stop_answering(OTHER)
    assert facts_of({NAME: [41, 42]})["degraded"] == degraded(1, "42")
    assert column("healthy", {NAME: [41, 42]}) == column("responding") == [True, False]


def test_every_replica_of_a_silent_card_is_lost(sysfs, facts_of):
    uuid = sysfs.load_nvidia_driver(OTHER, "L40S")
    sysfs.stop_answering(OTHER)
    replicas = [f"{uuid}::0", f"{uuid}::1"]
    assert facts_of({NAME: replicas})["degraded"] == degraded(0, *replicas)


def test_a_sleeping_card_is_not_lost(sysfs, facts_of):
    sysfs.stop_answering(OTHER)
    sysfs.write(OTHER, "power/runtime_status", "suspended")
    assert facts_of({NAME: [41, 42]})["degraded"] == []


def test_vfs_are_lost_only_with_their_card(sysfs, facts_of):
    vfs = sysfs.add_vfs(CARD, 2, driver="vfio-pci")
    assert facts_of({NAME: vfs})["degraded"] == []
    sysfs.stop_answering(CARD)
    assert facts_of({NAME: vfs})["degraded"] == degraded(0, *vfs)


@pytest.mark.parametrize("ids", [[CARD, OTHER], ["41", "42"]])
def test_the_last_cards_are_missed_because_the_gpu_node_lists_their_resource(sysfs, facts_of, ids):
    sysfs.remove(CARD)
    sysfs.remove(OTHER)
    facts = facts_of({NAME: ids})
    assert host_status(facts, (), None) == {"devices": None, "resourceNames": None, "offers": None, "degraded": None}
    assert host_status(facts, (), LISTED) == {
        "devices": None,
        "resourceNames": [NAME],
        "offers": None,
        "degraded": [{"resourceName": NAME, "usable": 0, "missing": ids}],
    }


def test_a_listed_resource_is_dropped_once_kubelet_offers_another_instead(facts_of):
    facts = facts_of({"example.com/renamed": [41, 42]}, {"a/done": {NAME: [41]}})
    assert host_status(facts, (), LISTED)["resourceNames"] == ["example.com/renamed"]


def test_vfs_that_were_turned_off_are_no_loss(sysfs, facts_of):
    vfs = sysfs.add_vfs(CARD, 2, driver="vfio-pci")
    status = host_status(facts_of({NAME: vfs}), (), None)
    for vf in vfs:
        sysfs.remove(vf)
    assert host_status(facts_of({}), (), {"status": status})["degraded"] is None


@pytest.mark.parametrize("ids", [["0", "1"], ["amdgpu_xcp_1"], ["AM12345678"]])
def test_indexes_and_other_opaque_ids_are_never_missing(facts_of, ids):
    status = host_status(facts_of({NAME: ids}), (), LISTED)
    assert (status["resourceNames"], status["degraded"]) == ([NAME], None)


@pytest.mark.parametrize("ids", [[CARD, OTHER], ["41", "42"]])
@pytest.mark.parametrize("lost", [[OTHER], [CARD, OTHER]])
@pytest.mark.parametrize(
    "story", ["lose sync restart sync sync", "lose restart sync sync", "restart sync lose", "restart sync lose sync"]
)
def test_a_kubelet_restart_hides_no_loss(sysfs, facts_of, ids, lost, story):
    offered = {NAME: ids}
    status = host_status(facts_of(offered), (), None)
    for step in story.split():
        if step == "lose":
            for card in lost:
                sysfs.remove(card)
        elif step == "restart":
            offered = {}
        else:
            status = host_status(facts_of(offered), (), {"status": status})
    usable = 2 - len(lost)
    if story.startswith("lose"):
        assert [each["usable"] for each in status["degraded"]] == [usable]
    status = host_status(facts_of({NAME: ids}), (), {"status": status})
    assert status["degraded"] == [{"resourceName": NAME, "usable": usable, "missing": ids[usable:]}]


def test_a_loss_ends_when_the_card_is_offered_and_back(sysfs, facts_of):
    stored = {"resourceNames": [NAME], "degraded": [{"resourceName": NAME, "usable": 0, "missing": ["41", "42"]}]}
    assert host_status(facts_of({NAME: [41, 42]}), (), {"status": stored})["degraded"] is None
