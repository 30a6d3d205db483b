import threading

import pytest

from gpuhold_host import blocked_reads
from lab.damage import blocking

CARDS = ["0000:41:00.0", "0000:42:00.0", "0000:43:00.0"]
NAME = "nvidia.com/gpu"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(blocked_reads, "LOOK_INTERVAL", 0.004)
    monkeypatch.setattr(blocked_reads, "LOOKS_NEARBY", blocked_reads.LOOKS)


@pytest.mark.parametrize("name", ["config", "vendor", "information"])
def test_a_card_that_blocks_is_lost_and_the_others_are_read_as_usual(sysfs, facts_of, name):
    uuids = [sysfs.load_nvidia_driver(sysfs.add(card, "10de:1eb8"), "Tesla T4") for card in CARDS]
    folder = sysfs.proc / "driver/nvidia/gpus" / CARDS[0] if name == "information" else sysfs.path(CARDS[0])

    def missing():
        return {each for entry in facts_of({NAME: uuids})["degraded"] for each in entry["missing"]}

    with blocking(folder / name):
        assert missing() == {uuids[0]}
        stuck = set(threading.enumerate())
        sysfs.stop_answering(CARDS[1])
        assert missing() == set(uuids[:2])
        assert set(threading.enumerate()) <= stuck
    assert missing() == {uuids[1]}


def test_a_vf_that_blocks_takes_its_card_and_its_vgpus_along(sysfs, facts_of, column):
    vfs = sysfs.add_vfs(sysfs.add(CARDS[0], "10de:26b9", driver="nvidia"), 2, first_group=50)
    for vf in vfs:
        sysfs.set_vgpu_type(vf, 1155)
    with blocking(sysfs.path(vfs[0]) / "nvidia/current_vgpu_type"):
        assert facts_of({NAME: [50, 51]})["degraded"][0]["usable"] == 0
        assert column("responding") == [False] * 3
