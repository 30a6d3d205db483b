"""The soak's account of each claim's holds, with the bounds of a bill that a real cluster lets a watcher know."""

from datetime import timedelta

from soak import facts
from soak.referee import Referee

# kube-apiserver's default --request-timeout.
_LONGEST_REQUEST = timedelta(seconds=60)


class HoldReferee(Referee):
    def __init__(self, watcher):
        super().__init__(watcher, knows_run_times=False)
        self._watcher = watcher
        # By claim UID, for one that was admitted while the webhooks were down: when it got its finalizer, if it has.
        self._protected_at = {}

    def _saw_claim(self, found, gone):
        metadata, status = found["metadata"], found.get("status")
        uid = metadata["uid"]
        if not metadata.get("finalizers"):
            self._protected_at[uid] = None
        elif uid in self._protected_at:
            self._protected_at[uid] = self._protected_at[uid] or self._watcher.now
            if gone and facts.holds(found) and self._raced_its_finalizer(metadata):
                # The hold has ended as its tenant asked, and must still get its usage record.
                deleted = metadata | {"deletionTimestamp": status["heldSince"]}
                found = found | {"metadata": deleted, "status": status | {"phase": "Pending"}}
        super()._saw_claim(found, gone)

    def _raced_its_finalizer(self, metadata):
        """A DELETE that has read an object without finalizers removes it, even if one has been added since.

        That is https://github.com/kubernetes/kubernetes/issues/77988, and no client can prevent it.
        """
        is_recent = self._watcher.now - self._protected_at[metadata["uid"]] <= _LONGEST_REQUEST
        return is_recent and "deletionTimestamp" not in metadata

    def _may_start_anew(self, claim):
        return facts.reservation_of(claim) and claim["metadata"]["uid"] not in self._watcher.history.granted

    def _bounds_of_the_bill(self, claim, hold):
        """A hold that was not lost is billed at least until it was deleted or expired."""
        if facts.phase(claim) == "Lost":
            return {"not before": min([hold["not before"], *self._ordered_ends(claim, hold)])}
        assert not self._running[hold["consumer"].get("uid")], f"{facts.key_of(claim)} has ended under a running pod"
        if facts.is_template(claim):
            return {"not before": hold["since"]}
        ends = self._ordered_ends(claim, hold)
        assert ends, f"{facts.key_of(claim)} has ended, though nobody ended it"
        return {"not before": min(ends)}

    def _ordered_ends(self, claim, hold):
        orders = filter(None, [claim, self._watcher.find("GPUReservation", facts.reservation_of(claim))])
        times = (
            time
            for each in orders
            for time in (each["metadata"].get("deletionTimestamp"), each.get("status", {}).get("expiresAt"))
        )
        return [max(time, hold["since"]) for time in times if time]
