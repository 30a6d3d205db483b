"""What must come true once the faults have stopped. The binder is not restarted for it."""

import time
from contextlib import suppress
from functools import partial

from chaos.pair import PATIENCE
from lab.api import ApiError
from lab.waiting import eventually
from soak import aftermath, facts


def check_aftermath(watcher, churn, pair):
    def settles(*checks):
        def check_all():
            time.sleep(0.2)
            watcher.catch_up()
            with watcher.lock:
                for check in checks:
                    check(watcher)
            return True

        eventually(check_all, PATIENCE)

    def delete_all(kind):
        for found in watcher.all(kind):
            with suppress(ApiError):  # A template claim may have gone by itself.
                churn.delete(found)

    settles(_every_order_that_fits_is_bound, _reports_equal_a_recount)
    churn.make_room()
    settles(aftermath.every_pod_that_can_start_has)
    delete_all("Pod")
    settles(_no_claim_has_a_consumer, aftermath.every_set_is_on_one_node, _reports_equal_a_recount)
    delete_all("GPUClaim")
    settles(_no_claim_is_left, _reports_equal_a_recount)
    aftermath.usage_has_no_gap_or_overlap(watcher)
    pair.check_running()
    for replica in pair.replicas:
        crashes = [record for record in replica.records() if "traceback" in record]
        assert not crashes, f"a replica logged {crashes[0]}"


def _free_units(watcher, node, resource):
    claims = watcher.all("GPUClaim")
    taken = facts.held(claims) + facts.raw(claims, watcher.all("Pod"))
    return max(facts.served(watcher.stored, node, resource) - taken[node, resource], 0)


def _every_order_that_fits_is_bound(watcher):
    aftermath.every_order_that_fits_is_bound(watcher, partial(_free_units, watcher))


def _reports_equal_a_recount(watcher):
    """The leader's ledger, as far as it shows from outside."""
    claims, classes = watcher.all("GPUClaim"), watcher.all("GPUClass")
    for gpu_class in classes:
        resource = facts.resource_of(gpu_class)
        serving = (
            node for node in watcher.all("Node") if facts.takes_new_holds(watcher.stored, node, gpu_class, classes)
        )
        nodes = [node["metadata"]["name"] for node in serving]
        free = sum(_free_units(watcher, node, resource) for node in nodes)
        assert gpu_class["status"]["free"] == free, f"{resource} has {free} free, not {gpu_class['status']['free']}"
    for budget in watcher.all("GPUBudget"):
        used = facts.used(claims, facts.covered(watcher.stored, budget), "total")
        assert budget["status"]["used"]["total"] == used, f"{budget['metadata']['name']} should report {used} used"


def _no_claim_has_a_consumer(watcher):
    for claim in watcher.all("GPUClaim"):
        assert "attachedTo" not in claim.get("status", {}), f"{facts.key_of(claim)} is still attached"
        assert "labels" not in claim["metadata"], f"template claim {facts.key_of(claim)} has outlived its pod"


def _no_claim_is_left(watcher):
    assert not [facts.key_of(claim) for claim in watcher.all("GPUClaim")], "a deletion hangs"
