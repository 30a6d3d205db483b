"""What a GPUNode says one unit is: it follows real changes, and nothing else."""

import pytest

from gpuhold_host import models
from gpuhold_host.status import host_status
from lab.hosts import mig_ids
from lab.sysfs import ACCELERATOR

GPU = "nvidia.com/gpu"
CARDS = ["0000:41:00.0", "0000:42:00.0"]
H100, T4 = ("10de:2330", "NVIDIA H100 80GB HBM3"), ("10de:1eb8", "Tesla T4")
RTX_6000, RTX_8000 = ("10de:1e30", "Quadro RTX 6000"), ("10de:1e30", "Quadro RTX 8000")


@pytest.fixture
def fit(sysfs):
    """Put these cards in the host, in place of any that are there, and return their UUIDs."""

    def fit(*cards):
        for address, (ids, _) in zip(CARDS, cards, strict=False):
            sysfs.add(address, ids)
        return [sysfs.load_nvidia_driver(address, card[1]) for address, card in zip(CARDS, cards, strict=False)]

    return fit


@pytest.fixture
def sync(facts_of):
    """Each call starts from the status of the one before, and returns the offers."""
    stored = {}

    def sync(offered, unhealthy=0):
        offered = offered if isinstance(offered, dict) else {GPU: offered}
        facts, capacity = facts_of(offered), {name: len(ids) + unhealthy for name, ids in offered.items()}
        stored["status"] = host_status(facts, (), stored, capacity)
        assert host_status(facts, (), stored, capacity) == stored["status"]
        return stored["status"]["offers"] or []

    return sync


def brief(offers):
    return [(each.get("model"), each.get("unit"), each.get("perCard")) for each in offers]


def sliced(uuids, replicas):
    return [f"{each}::{replica}" for each in uuids for replica in range(replicas)]


def test_a_card_goes_by_the_drivers_name_and_answers_to_the_others(fit, sync):
    aliases = ["10de-2330", "10de:2330", "H100 SXM5 80GB"]
    assert sync(fit(H100, H100)) == [
        {"resourceName": GPU, "model": H100[1], "aliases": aliases, "unit": "card", "perCard": 1}
    ]


def test_each_change_of_layout_shows(fit, sync):
    uuids = fit(H100, H100)
    layouts = [
        (uuids, "card", 1),
        (mig_ids(14), "mig", 7),
        (mig_ids(4), "mig", 2),
        (mig_ids(8), "mig", 4),
        (sliced(mig_ids(8), 2), "slice", 8),
        (sliced(uuids, 4), "slice", 4),
        (sliced(uuids, 2), "slice", 2),
        ([f"MIG-{each}/{instance}/0" for each in uuids for instance in range(3)], "mig", 3),
        (uuids, "card", 1),
    ]
    for ids, unit, per_card in layouts:
        assert brief(sync(ids)) == [(H100[1], unit, per_card)]


@pytest.mark.parametrize(("old", "new"), [(H100, T4), (RTX_6000, RTX_8000)])
def test_swapped_cards_keep_no_name_of_the_old_ones(fit, sync, old, new):
    sync(fit(old, old))
    sync([])
    (offer,) = sync(fit(new, new))
    assert offer["model"] == new[1]
    assert old[1] not in offer["aliases"]


def test_different_sorts_under_one_name_give_an_entry_each(fit, sync):
    first, second = fit(H100, T4)
    assert set(brief(sync([first, second]))) == {(H100[1], "card", 1), (T4[1], "card", 1)}
    assert set(brief(sync([first], unhealthy=1))) == {(H100[1], "card", 1), (T4[1], "card", 1)}
    assert brief(sync([first])) == [(H100[1], "card", 1)]
    first, second = fit(H100, H100)
    assert set(brief(sync([*sliced([first], 2), *mig_ids(7)]))) == {(H100[1], "slice", 2), (H100[1], "mig", 7)}
    assert [each["perCard"] for each in sync(sliced([first], 2) + sliced([second], 4))] == [2, 4]


@pytest.mark.parametrize("cards", [(H100, H100), (H100, T4), (RTX_6000, RTX_8000)])
@pytest.mark.parametrize("layout", [list, lambda uuids: sliced(uuids, 3), lambda _: mig_ids(6)])
def test_a_restart_or_an_unloaded_driver_changes_nothing(sysfs, fit, sync, cards, layout):
    ids = layout(fit(*cards))
    offers = sync(ids)
    assert sync([]) == sync(ids) == offers
    sysfs.unload_nvidia_driver()
    assert brief(sync(ids)) == brief(sync([], unhealthy=len(ids))) == brief(offers)


@pytest.mark.parametrize("failure", ["remove", "stop_answering"])
@pytest.mark.parametrize("layout", [list, lambda uuids: sliced(uuids, 3), lambda _: mig_ids(4)])
def test_a_dead_card_changes_nothing(sysfs, fit, sync, failure, layout):
    ids = layout(fit(H100, H100))
    offers, half = sync(ids), len(ids) // 2
    getattr(sysfs, failure)(CARDS[1])
    assert sync(ids) == sync(ids[:half], unhealthy=half) == sync(ids[:half]) == offers


@pytest.mark.parametrize("layout", [lambda uuids: sliced(uuids, 4), lambda _: mig_ids(8)])
@pytest.mark.parametrize("healthy", [[0, 1, 2, 3, 4, 5, 6], [0, 1, 4, 5], [0]])
def test_unhealthy_slices_change_nothing(fit, sync, layout, healthy):
    ids = layout(fit(H100, H100))
    offers = sync(ids)
    assert sync([ids[index] for index in healthy], unhealthy=8 - len(healthy)) == offers


def test_a_new_layout_shows_even_beside_an_unhealthy_card(fit, sync):
    uuids = fit(H100, H100)
    for replicas in (4, 2, 8):
        assert brief(sync(sliced(uuids[:1], replicas), unhealthy=replicas)) == [(H100[1], "slice", replicas)]


def test_mig_instances_beside_another_idle_model_are_of_the_model_that_they_were(fit, sync):
    fit(H100)
    offers = sync(mig_ids(7))
    fit(H100, T4)
    assert sync(mig_ids(7)) == offers
    fit(RTX_6000, T4)
    assert [each.get("model") for each in sync(mig_ids(7))] == [None]


def test_a_resource_keeps_its_offer_while_only_its_own_plugin_restarts(fit, sync):
    first, second = fit(H100, T4)
    offers = sync({GPU: [first], "a.io/t4": [second]})
    assert sync({GPU: [first]}) == offers
    assert [each["resourceName"] for each in sync({GPU: [first], "b.io/t4": [second]})] == ["b.io/t4", GPU]


def test_a_better_reading_keeps_the_earlier_names(sysfs, fit, sync, monkeypatch):
    earlier = set()
    for product in ("Unknown", "NVIDIA Graphics Device", "B300-SXM6", "NVIDIA B300 SXM6"):
        (offer,) = sync(fit(("10de:3fff", product)))
        earlier.add(offer["model"])
        assert earlier <= {offer["model"], *offer["aliases"]}
    monkeypatch.setitem(models.MODELS["10de"], "3fff", "B300")
    (offer,) = sync({"a.io/renamed": fit(("10de:3fff", "NVIDIA B300 SXM6"))})
    assert earlier == {"10de-3fff", "B300-SXM6", "NVIDIA B300 SXM6"}
    assert (offer["model"], offer["aliases"]) == ("NVIDIA B300 SXM6", ["10de-3fff", "10de:3fff", "B300", "B300-SXM6"])


def test_what_was_never_read_is_left_out(sysfs, fit, sync):
    uuids = fit(H100, H100)
    assert brief(sync(sliced(uuids[:1], 3), unhealthy=5)) == [(H100[1], "slice", None)]
    profiles = {"nvidia.com/mig-1g.10gb": mig_ids(6)[:4], "nvidia.com/mig-3g.40gb": mig_ids(6)[4:]}
    assert brief(sync(profiles)) == [(H100[1], "mig", None)] * 2
    uuids = fit(T4, T4)
    sysfs.unload_nvidia_driver()
    assert brief(sync(uuids)) == [(None, "card", 1)]


def test_ids_of_an_unknown_form_may_be_parts_of_the_card(sysfs, sync):
    card = sysfs.add(CARDS[0], "1002:74a1", ACCELERATOR, driver="amdgpu")
    assert brief(sync([card])) == [("MI300X", "card", 1)]
    assert brief(sync([card, *(f"part_{number}" for number in range(7))])) == [("MI300X", None, None)]


def test_virtual_functions_are_partitions(sysfs, sync):
    vfs = sysfs.add_vfs(sysfs.add(CARDS[0], "1002:74a1", ACCELERATOR, driver="gim"), 4, driver="vfio-pci")
    assert brief(sync(vfs[:3])) == [("MI300X", "partition", 4)]


def test_a_vgpu_has_the_memory_of_its_type_also_when_a_full_card_stops_naming_it(sysfs, fit, sync):
    fit(("10de:26b9", "NVIDIA L40S"))
    vfs = sysfs.add_vfs(CARDS[0], 2)
    for vgpu_type, memory in [((1155, "NVIDIA L40S-24Q"), "24Gi"), ((1155,), "24Gi"), ((1152, "L40S-8Q"), "8Gi")]:
        for vf in vfs:
            sysfs.set_vgpu_type(vf, *vgpu_type)
        (offer,) = sync(vfs)
        assert (*brief([offer])[0], offer["memory"]) == ("NVIDIA L40S", "vgpu", 2, memory)
