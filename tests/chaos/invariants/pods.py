"""A pod runs only on units that are its own, and keeps them."""

from soak import facts


def pinned_pods_have_their_claims(watcher, before, after):
    watcher.referee.released_pods_have_their_claims()


def no_pod_is_admitted_raw(watcher, before, after):
    """Not even while no webhook answers."""
    if after and not before and facts.requests(after):
        assert facts.shares(after) or facts.is_gated(after), f"pod {facts.key_of(after)} is admitted raw"


def no_pod_that_has_room_is_deleted(watcher, before, after):
    """The churn's tenants give no grace, so a pod that has one was deleted by the binder, or preempted."""
    if not (before and after and "nodeName" in after["spec"]) or facts.is_deleted(before):
        return
    if after["metadata"].get("deletionGracePeriodSeconds") and facts.shares(after):
        is_excused = after["metadata"]["uid"] in watcher.history.may_be_deleted
        assert is_excused, f"pod {facts.key_of(after)} is deleted, but had room"
