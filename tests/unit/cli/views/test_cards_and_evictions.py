import msgspec
import pytest

from gpuhold.api.meta import Owner
from gpuhold.api.pods import Pod
from gpuhold.cli.views.cards import HostStatus, card_health
from gpuhold.cli.views.evictions import EvictionRule, eviction_of


def card(address, **more):
    return {"pciAddress": address, "model": "L40S", "allocatable": 0} | more


UUID = "GPU-0a1b2c3d-0000-4000-8000-123456789012"
OFFERED = {"resourceName": "r", "allocatable": 1, "healthy": True}


@pytest.mark.parametrize(
    ("others", "missing", "lost", "expected"),
    [
        ([card("b")], [], 1, {"b": "unhealthy"}),
        ([card("b")], [], 0, {"b": "unoffered"}),
        ([card("b"), card("c", model="T4")], [], 1, {"b": "unhealthy", "c": "unoffered"}),
        ([card("b"), card("c")], [], 1, {"b": "unoffered", "c": "unoffered"}),
        ([card("b", allocatable=None), card("c", function="pf")], [], 1, {}),
        ([], ["GPU-1::0", "GPU-1::1"], 2, {"GPU-1": "gone"}),
        ([], [f"{UUID}-0", f"{UUID}-_-1", f"{UUID}::2", f"MIG-{UUID}/1/0"], 4, {UUID: "gone"}),
        ([], ["nvidia1/vgpu0", "nvidia1/gi3", "nvidia1/gi4/vgpu1"], 3, {"nvidia1": "gone"}),
        ([], ["0000:c1:00.0", "amdgpu_xcp_0", "amdgpu_xcp_1"], 3, {"0000:c1:00.0": "gone"}),
        ([card("b", **OFFERED | {"healthy": False})], ["GPU-1"], 1, {"b": "unhealthy"}),
    ],
)
def test_a_cards_health(others, missing, lost, expected):
    degraded = [{"resourceName": "r", "usable": 1, "missing": missing}] if missing else []
    status = msgspec.convert({"devices": [card("a", **OFFERED), *others], "degraded": degraded}, HostStatus)
    assert card_health(status, {"r": lost} if lost else {}) == {"a": "healthy", **expected}


@pytest.mark.parametrize(
    ("strategy", "can_migrate", "without_claims", "with_claims"),
    [
        ("None", True, "evicted", "evicted"),
        ("LiveMigrate", False, "blocks", "blocks"),
        ("LiveMigrate", True, "migrates", "blocks"),
        ("LiveMigrateIfPossible", False, "evicted", "evicted"),
        ("LiveMigrateIfPossible", True, "migrates", "blocks"),
        ("External", False, "blocks", "blocks"),
    ],
)
def test_what_an_eviction_does_to_a_vm(strategy, can_migrate, without_claims, with_claims):
    rules, owner = {"n/v": EvictionRule(strategy, can_migrate)}, Owner("VirtualMachineInstance", "v")
    pods = [Pod(key="n/p", name="p", namespace="n", controller=owner, vmi_uid=uid) for uid in ("", "uid")]
    assert [eviction_of(each, rules)[0] for each in pods] == [without_claims, with_claims]
