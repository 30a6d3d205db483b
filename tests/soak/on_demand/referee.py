"""What must hold after every step in on-demand mode, besides what holds in any mode."""

from datetime import timedelta

from lab.paper_cluster import stamp
from soak import facts
from soak.on_demand import units
from soak.on_demand.bills import Bills
from soak.referee import Referee

# A pod that the scheduler has had for less may be unknown to the binder, and one that it has had for longer delays
# nobody.
_WAITED_FOR = timedelta(seconds=1), timedelta(seconds=30)


class ShareReferee(Referee):
    def __init__(self, storm):
        super().__init__(storm)
        # By node and resource name: its cards, healthy or not.
        self.installed = {}
        self.bills = Bills(storm, self)
        # By pod UID: when the scheduler got it, and when it was bound to its node.
        self.released, self.landed_at = {}, {}
        # The UIDs of the pods that may be deleted because their share had no room, and of the blocks that were granted.
        self.trespassers, self.granted = set(), set()
        self._unsent = {}

    def saw(self, found, gone):
        super().saw(found, gone)
        uid = found["metadata"]["uid"]
        if found["kind"] == "Pod" and facts.shares(found):
            if not facts.is_gated(found):
                self.released.setdefault(uid, self._storm.now)
            if "nodeName" in found["spec"] and uid not in self.landed_at:
                self.landed_at[uid] = self._storm.now
                self._find_trespassers(found["spec"]["nodeName"], lambda each: each == uid)
        self.bills.saw(found, gone)

    def check(self):
        """A drift lasts, and the rebuild that shows it is most of a step's cost."""
        self.released_pods_have_their_claims()
        if self._storm.random.random() < 0.1:
            super().check()

    def binder_forgot(self):
        self.bills.binder_forgot()

    def kubelet_refused(self, pod, name, offered):
        """The binder never writes a 0, and cannot help it if a card fails."""
        if name in facts.shares(pod):
            self.seen["(kubelet refused a share)"] += 1
            assert not (offered and self._storm.lags.binders_watches), f"pod {facts.key_of(pod)} fails with OutOf{name}"

    def planned(self, write):
        """A write that waits for a handover answers to the budgets since it was planned, and not since it was sent."""
        if write.booking or write.summary == "ungated pod":
            self._raise_budget_ceilings(self._unsent.setdefault(write, {}))

    def binder_learnt(self, kind):
        super().binder_learnt(kind)
        for ceilings in self._unsent.values() if kind in ("GPUBudget", "Namespace") else ():
            self._raise_budget_ceilings(ceilings)
            if kind == "Namespace":
                ceilings["relabelled"] = True

    def raise_ceilings(self, flight):
        flight.ceilings |= self._unsent.pop(flight.write, {})
        super().raise_ceilings(flight)
        if flight.write.summary == "ungated pod":
            self._raise_budget_ceilings(flight.ceilings)
        if flight.write.booking and "placed" not in flight.ceilings:
            pods = (found for (kind, _), found in self._storm.known.items() if kind == "Pod")
            flight.ceilings["placed"] = {pod["metadata"]["uid"] for pod in pods if "nodeName" in pod["spec"]}

    def landed(self, flight, before, after):
        super().landed(flight, before, after)
        write = flight.write
        if write.kind.name == "Pod" and facts.shares(before):
            self._wrote_to_pod(flight, before, after)
        elif write.kind.name == "GPUClaim" and write.booking:
            for node in sorted({each.get("status", {}).get("nodeName", "") for each in (before, after)} - {""}):
                self._find_trespassers(node, lambda uid: uid not in flight.ceilings["placed"])
        elif write.kind.name == "GPUReservation" and _batches(after) > _batches(before):
            self._granted(after)
        elif write.kind.name == "Node":
            self._published(before, after)

    def _wrote_to_pod(self, flight, before, after):
        if flight.write.verb == "DELETE" and "nodeName" in before["spec"]:
            assert before["metadata"]["uid"] in self.trespassers, f"pod {facts.key_of(before)} is deleted, but had room"
        if facts.is_gated(before) and not facts.is_gated(after):
            self._budgets_hold(flight, {item["claimTemplate"]["className"] for item in facts.items(after["metadata"])})

    def _find_trespassers(self, node, is_new):
        """Only a pod that the binder could not know of may lose its room. Kubernetes tells time in whole seconds."""
        pods = facts.pods_on(self._storm.all("Pod"), node)
        for share in sorted(units.overdrawn_shares(self._storm, node, pods)):
            uids = [pod["metadata"]["uid"] for pod in pods if share in facts.shares(pod)]
            if new := [uid for uid in uids if is_new(uid) and uid not in self.trespassers]:
                self._was_not_waited_for(max(new, key=self.landed_at.get), share)
                first = min(stamp(self.landed_at[uid]) for uid in new)
                self.trespassers.update(uid for uid in uids if stamp(self.landed_at[uid]) >= first)

    def _was_not_waited_for(self, uid, share):
        """The binder ungates a pod for a free share itself, so it always knows of that."""
        self.seen["(pod landed without room)"] += 1
        age, (unknown, given_up) = self.landed_at[uid] - self.released[uid], _WAITED_FOR
        is_excused = age >= given_up or (age < unknown and share.startswith(units.HELD))
        assert is_excused or not self._storm.lags.binders_watches, f"units were handed on while {share} offered them"

    def _granted(self, reservation):
        key, batch = facts.key_of(reservation), f"{reservation['metadata']['uid']}/{_batches(reservation)}"
        blocks = [each for each in self._storm.all("GPUClaim") if facts.reservation_of(each) == key]
        new = [each for each in blocks if facts.holds(each) and batch in each["metadata"]["annotations"].values()]
        early = [each for each in new if each["status"]["heldSince"] < stamp(self._storm.restarted)]
        assert all(map(facts.is_deleted, early)), f"{key} pays for a time in which no binder could grant its blocks"
        self.granted.update(each["metadata"]["uid"] for each in new)
        granted = sum(each["metadata"]["uid"] in self.granted for each in blocks)
        assert granted >= reservation["spec"]["replicas"], f"{key} is granted only a part of its blocks"

    def _published(self, before, after):
        for share, value in facts.published(after).items() - facts.published(before).items():
            assert value > 0, f"{share} is published as 0"

    def _may_start_anew(self, claim):
        return facts.reservation_of(claim) and claim["metadata"]["uid"] not in self.granted

    def _bounds_of_the_bill(self, claim, hold):
        if facts.reservation_of(claim):
            return self.bills.bounds_for_a_block(claim, hold)
        return super()._bounds_of_the_bill(claim, hold)


def _batches(reservation):
    return reservation.get("status", {}).get("grantedBatches", 0)
