"""`make chaos` in short, and proof that its watcher is awake."""

from random import Random

import pytest

from chaos.churn import RESOURCES, Churn
from chaos.pair import Pair
from chaos.run import BINDER_FLAGS, storm
from chaos.watcher import APISERVER_FLAGS, Watcher
from lab.objects import gpu_budget, gpu_claim, namespace, node
from lab.waiting import wait_for


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True, "apiserver_flags": APISERVER_FLAGS}


@pytest.fixture(scope="module")
def watcher(control_plane):
    with Watcher(control_plane) as running:
        yield running


def test_one_fault_of_each_kind_breaks_no_invariant(watcher, installed, webhook_port):
    churn = Churn(installed.api, watcher, Random(1))
    churn.set_up()
    with Pair(installed, webhook_port, *BINDER_FLAGS) as pair:
        struck = storm(installed, pair, watcher, churn, seed=1, rounds=1, repeats=1)
    assert list(struck.values()) == [1] * 11
    assert watcher.binds
    assert watcher.all("GPUUsageRecord")


@pytest.mark.parametrize(
    ("name", "units", "limit", "complaint"),
    [("full", 1, 2, "is promised 2 units"), ("poor", 2, 1, "budget poor is exceeded")],
)
def test_the_watcher_notices_a_forged_bind(watcher, installed, name, units, limit, complaint):
    api, resource = installed.api, RESOURCES["move"]
    api.create(namespace(name, {"tenant": name}))
    api.create(node(name, {resource: units}))
    api.create(gpu_budget(name, {"total": limit}, {"tenant": name}))
    watcher.violations.clear()
    for claim in ("fits", "too-much"):
        watcher.catch_up()
        assert watcher.violations == []
        api.create(gpu_claim(claim, "move", namespace=name))
        status = {"phase": "Bound", "nodeName": name, "resourceName": resource, "heldSince": "2026-01-01T00:00:00Z"}
        api.patch_status("GPUClaim", claim, status, name)
    assert complaint in wait_for(lambda: watcher.violations)[0]
