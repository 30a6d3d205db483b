"""What must come true once the faults have stopped. The binder is not restarted for it."""

import time
from contextlib import suppress

from chaos import at_rest
from chaos.churn import NODES
from chaos.faults import strip_shares
from chaos.pair import PATIENCE
from lab.api import ApiError
from lab.waiting import eventually
from soak import aftermath, facts


def check_aftermath(api, watcher, churn, pair):
    def delete_all(kind):
        for found in watcher.all(kind):
            if not (kind == "GPUClaim" and facts.reservation_of(found)):
                with suppress(ApiError):  # A template claim may have gone by itself.
                    churn.delete(found)

    settles(watcher, *at_rest.ALWAYS)
    churn.make_room()
    settles(watcher, *at_rest.ALWAYS, *at_rest.WITH_ROOM)
    for name in NODES:
        strip_shares(api, name, None)
    settles(watcher, *at_rest.ALWAYS)
    delete_all("Pod")
    delete_all("GPUReservation")
    settles(watcher, *at_rest.ALWAYS, _only_idle_claims_are_left, _every_set_is_on_one_node)
    delete_all("GPUClaim")
    settles(watcher, *at_rest.ALWAYS, _no_claim_is_left)
    _every_hold_is_billed_once(watcher)
    pair.check_running()
    for replica in pair.replicas:
        crashes = [record for record in replica.records() if "traceback" in record]
        assert not crashes, f"a replica logged {crashes[0]}"


def settles(watcher, *checks, timeout=PATIENCE):
    def check_all():
        time.sleep(0.2)
        watcher.catch_up()
        with watcher.lock:
            for check in checks:
                check(watcher)
        return True

    eventually(check_all, timeout)


def _only_idle_claims_are_left(watcher):
    assert not [facts.key_of(each) for each in watcher.all("Pod") + watcher.all("GPUReservation")], "a deletion hangs"
    for claim in watcher.all("GPUClaim"):
        assert "labels" not in claim["metadata"], f"{facts.key_of(claim)} has outlived its pod or reservation"
        assert "attachedTo" not in claim.get("status", {}) or not facts.holds(claim), f"{facts.key_of(claim)} is in use"


def _every_set_is_on_one_node(watcher):
    for machine in watcher.all("VirtualMachine"):
        claims = [claim for key in facts.named(machine) if (claim := watcher.find("GPUClaim", key))]
        assert all(map(facts.holds, claims)), f"the claims of {facts.key_of(machine)} are not all held"
        assert len({each["status"]["nodeName"] for each in claims}) <= 1, f"{facts.key_of(machine)} has a split set"


def _no_claim_is_left(watcher):
    assert not [facts.key_of(claim) for claim in watcher.all("GPUClaim")], "a deletion hangs"


def _every_hold_is_billed_once(watcher):
    holds, history, bills = watcher.referee.holds, watcher.history, aftermath.bills_by_claim(watcher)
    for uid, claim in history.claims.items():
        if facts.reservation_of(claim) and uid not in history.granted:
            del holds[uid]
        elif uid in history.billed_claims[facts.made_for(claim)] and not holds[uid]:
            # Its pod had ended before the binder came to it, so one write began and ended the hold.
            assert list(bills[uid]) == [1], f"{facts.key_of(claim)} has run, and has the records {list(bills[uid])}"
            del holds[uid]
    aftermath.usage_has_no_gap_or_overlap(watcher)
