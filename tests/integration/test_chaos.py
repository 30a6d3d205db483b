"""`make chaos` in short, and proof that its watcher is awake."""

from random import Random

import pytest

from chaos.aftermath import check_aftermath
from chaos.churn import RESOURCES, Churn
from chaos.faults import Faults
from chaos.kubelets import kubelets
from chaos.pair import Pair
from chaos.run import BINDER_FLAGS, churning, storm
from chaos.upgrade import ON_DEMAND_FLAG, ON_DEMAND_VARIABLES
from chaos.watcher import APISERVER_FLAGS, Watcher
from lab.install import install
from lab.objects import gpu_budget, gpu_claim, namespace, node
from lab.waiting import wait_for


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True, "apiserver_flags": APISERVER_FLAGS}


@pytest.fixture(scope="module")
def installed(control_plane, ansible):
    ansible.variables |= ON_DEMAND_VARIABLES
    install(control_plane, ansible)
    return control_plane


@pytest.fixture(scope="module")
def watcher(control_plane):
    with Watcher(control_plane) as running:
        yield running


def test_one_fault_of_each_kind_breaks_no_invariant(watcher, installed, webhook_port):
    api = installed.api
    churn = Churn(api, watcher, Random(1), step_seconds=0.2)
    churn.set_up()
    with Pair(installed, webhook_port, *BINDER_FLAGS, ON_DEMAND_FLAG) as pair, kubelets(api, watcher):
        churn.use_everything()
        with churning(churn):
            struck = storm(Faults(installed, pair, watcher), watcher, seed=1, rounds=1, repeats=1, binds_per_fault=1)
        check_aftermath(api, watcher, churn, pair)
    watcher.check()
    assert list(struck.values()) == [1] * 15
    assert watcher.binds
    assert watcher.all("GPUUsageRecord")


@pytest.mark.parametrize(
    ("name", "units", "limit", "complaint"),
    [("full", 1, 2, "has sold 2 units"), ("poor", 2, 1, "budget poor is exceeded")],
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
        status = {"phase": "Bound", "nodeName": name, "resourceName": resource}
        status |= dict.fromkeys(["heldSince", "boundAt"], "2026-01-01T00:00:00Z")
        api.patch_status("GPUClaim", claim, status, name)
    assert complaint in wait_for(lambda: watcher.violations)[0]
