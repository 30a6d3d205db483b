"""The soak's account of each claim's holds, with the bounds of a bill that a real cluster lets a watcher know."""

from soak import facts
from soak.referee import Referee


class HoldReferee(Referee):
    def __init__(self, watcher):
        super().__init__(watcher, knows_run_times=False)
        self._watcher = watcher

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
