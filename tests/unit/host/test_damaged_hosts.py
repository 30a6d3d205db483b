import json
import random

import pytest

from gpuhold_host.kubelet import Pod
from gpuhold_host.status import host_status
from lab.damage import damage
from lab.sysfs import AUDIO


@pytest.mark.parametrize("seed", range(10))
def test_no_damage_to_sysfs_breaks_the_facts_or_the_status(sysfs, facts_of, seed):
    chance = random.Random(seed)
    card = sysfs.add("0000:41:00.0", "10de:2236", group=1)
    sysfs.add("0000:41:00.1", "10de:10f7", AUDIO, group=1)
    sysfs.add_drm_card(card, 0)
    first, second = sysfs.add_vfs(card, 2, first_group=2)
    sysfs.set_vgpu_type(first, 1155, "A10-6Q")
    ids = [card, 1, 2, 4, "card0-0", sysfs.add_mdev(second, "A10-6Q", group=4), sysfs.load_nvidia_driver(card, "A10")]
    offered = {"a.io/gpu": ids, "a.io/odd": ["", "../..", "9" * 5000, "GPU-", "\0"]}
    for _ in range(25):
        damage(sysfs, chance)
        facts = json.loads(json.dumps(facts_of(offered, {"a/vm": offered})))
        status = host_status(facts, {Pod("a", "vm")}, None)
        assert status["resourceNames"] == facts["resource_names"] == ["a.io/gpu"]
        assert sum(each["allocatable"] for each in status["devices"] or []) <= len(ids)
        assert host_status(facts, {Pod("a", "vm")}, {"status": status}) == status
