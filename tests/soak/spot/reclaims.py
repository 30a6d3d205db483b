"""Spot pods give way to any pod that needs their units, and the binder deletes none without a cause."""

from datetime import timedelta

from soak import facts
from soak.on_demand.scheduler import fits

# How long the scheduler gets to preempt.
_PATIENCE = timedelta(seconds=30)


class Reclaims:
    def __init__(self, storm):
        self._storm = storm
        # By pod UID: when the scheduler first found no node for it.
        self._refused = {}

    def saw(self, found):
        if found["kind"] == "Pod" and facts.waits_for_the_scheduler(found) and "status" in found:
            self._refused.setdefault(found["metadata"]["uid"], self._storm.now)

    def check_deletion(self, decision, victim):
        pods = (found for (kind, _), found in decision.known.items() if kind == "Pod")
        is_needed = any(
            self._refused.get(pod["metadata"]["uid"], decision.time) + _PATIENCE <= decision.time
            and facts.requests(pod).keys() & facts.requests(victim).keys()
            for pod in pods
            if facts.waits_for_the_scheduler(pod) and not facts.is_spot(pod)
        )
        assert is_needed or _is_protected(decision.known, victim), (
            f"spot pod {facts.key_of(victim)} is deleted, but nobody has waited for it"
        )


def check_at_rest(storm):
    pods = storm.all("Pod")
    for pod in filter(facts.is_live, pods):
        key = facts.key_of(pod)
        if facts.is_spot(pod):
            assert not _is_protected(storm.stored, pod), f"spot pod {key} stays under a PodDisruptionBudget"
        elif facts.waits_for_the_scheduler(pod):
            for node in storm.all("Node"):
                others = [each for each in facts.pods_on(pods, node["metadata"]["name"]) if not facts.is_spot(each)]
                assert not fits(pod, node, others), f"pod {key} waits for ever behind spot pods"


def _is_protected(objects, pod):
    """The soak's PodDisruptionBudget selects all the pods of its namespace."""
    return ("PodDisruptionBudget", f"{pod['metadata']['namespace']}/keep") in objects
