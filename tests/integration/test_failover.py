"""One replica takes over from the other, and the old one can do no harm."""

import pytest

from chaos.pair import Pair
from chaos.proxy import HeldWrite, Trap, is_claim_write
from lab.binder import NAMESPACE, USER
from lab.objects import condition, gpu_claim, gpu_class, node
from lab.waiting import eventually, wait_for

CLASS_METRIC = 'cozystack_gpu_class_bound_units{class="l40s"}'
NO_FENCE = "is not in force"


@pytest.fixture(scope="module")
def pair(installed, api, webhook_port):
    api.create(node("gpu-1", 8, labels={"rack": "1"}))
    api.create(gpu_class("l40s"))
    with Pair(installed, webhook_port) as running:
        yield running


def order(api, name):
    api.create(gpu_claim(name, "l40s"))
    return api.wait_for_phase("GPUClaim", name, "Bound")


def lease(api):
    return api.get("Lease", "gpu-binder", NAMESPACE)["spec"]


def assert_only_the_leader_reports(api, leader, follower):
    held = sum(claim.get("status", {}).get("phase") == "Bound" for claim in api.list("GPUClaim"))
    assert {"gpuhold_leader 1.0", f"{CLASS_METRIC} {held}.0"} <= set(leader.metrics().splitlines())
    assert "gpuhold_leader 0.0" in follower.metrics()
    assert CLASS_METRIC not in follower.metrics()
    return True


def test_after_kill_9_the_other_replica_binds_and_holds_are_untouched(api, pair):
    old, before = pair.leader(), order(api, "before")
    new, holder = pair.other(old), lease(api)["holderIdentity"]
    eventually(lambda: assert_only_the_leader_reports(api, old, new))
    pair.withdraw(old)
    old.kill()
    order(api, "after-kill")
    assert lease(api)["holderIdentity"] != holder
    assert api.get("GPUClaim", "before") == before
    pair.revive(old)
    eventually(lambda: assert_only_the_leader_reports(api, new, old))


def test_sigterm_releases_the_lease(api, pair):
    old = pair.leader()
    new = pair.other(old)
    pair.withdraw(old)
    new.freeze()  # Or the Lease would be free too briefly to be seen.
    try:
        assert old.terminate() == 0
        assert "holderIdentity" not in lease(api)
        # Were a released Lease waited out, that would now take an hour.
        api.patch("Lease", "gpu-binder", {"spec": {"leaseDurationSeconds": 3600}}, NAMESPACE)
    finally:
        new.thaw()
    order(api, "after-sigterm")
    pair.revive(old)


def test_a_thawed_leaders_write_is_refused_and_it_follows_again(api, pair):
    old, held = pair.leader(), HeldWrite(sender_waits=True)
    api.create(gpu_claim("late", "l40s", wait=True, nodeSelector={"rack": "2"}))
    waiting = api.wait_for("GPUClaim", "late", lambda claim: condition(claim, "Waiting")["reason"] == "Capacity")
    trap = Trap(is_claim_write, held)
    old.proxy.traps.append(trap)
    api.create(node("gpu-2", 1, labels={"rack": "2"}))
    wait_for(lambda: trap.sprung_at, "the bind to leave")
    pair.withdraw(old)
    old.freeze()
    try:
        # The successor has no reason to touch the claim, so its resourceVersion is no protection.
        api.delete("Node", "gpu-2")
        new = pair.leader()
    finally:
        old.thaw()
    held.release.set()
    wait_for(lambda: held.answer is not None, "the answer")
    assert (held.answer.status, b"not the leader's term" in held.answer.body) == (403, True)
    assert api.get("GPUClaim", "late") == waiting

    pair.revive(old)
    eventually(lambda: assert_only_the_leader_reports(api, new, old))
    assert old.said("lost the Lease")
    pair.withdraw(new)
    new.terminate()
    order(api, "after-thaw")
    pair.revive(new)
    assert not any(replica.said(NO_FENCE) for replica in pair.replicas)


def test_a_leader_that_finds_another_term_does_not_take_its_own_back(api, pair):
    """As one whose machine was paused does: by its clock, the Lease is still good."""
    pair.leader()
    deposed, successor = api.get("GPUSettings", "cluster")["spec"]["term"], "gpu-binder-successor"
    api.patch("GPUSettings", "cluster", {"spec": {"term": successor}})
    # Here the Lease really is still its own, so it may begin afresh.
    assert (
        api.wait_for("GPUSettings", "cluster", lambda now: now["spec"]["term"] != successor)["spec"]["term"] != deposed
    )
    order(api, "after-new-term")


def test_without_the_policy_a_leader_warns_and_goes_on(control_plane, api, pair):
    old = pair.leader()
    api.delete("ValidatingAdmissionPolicy", "gpuhold-leader-fence")
    probe = ["patch", "gpusettings", "cluster", "--type=merge", '-p={"spec":{"term":"x"}}', "--dry-run=server"]
    wait_for(lambda: control_plane.kubectl(f"--as={USER}", *probe).returncode == 0, "the policy to be gone")
    pair.withdraw(old)
    old.terminate()
    order(api, "unfenced")
    assert pair.other(old).said(NO_FENCE) == 1
