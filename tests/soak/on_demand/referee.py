"""What must hold after every step in on-demand mode, besides what holds in any mode."""

from datetime import datetime, timedelta
from typing import NamedTuple

from lab.paper_cluster import stamp
from soak import facts, terms
from soak.line import fairness, maintenance
from soak.line.moves import Moves
from soak.on_demand import units
from soak.on_demand.bills import Bills
from soak.referee import Referee
from soak.spot.reclaims import Reclaims
from soak.timed import bookings, ends
from soak.timed.money import Money

# A pod that the scheduler has had for less may be unknown to the binder, and one that it has had for longer delays
# nobody.
_WAITED_FOR = timedelta(seconds=1), timedelta(seconds=30)


class Decision(NamedTuple):
    """When the binder planned a write, and what it knew then."""

    time: datetime
    known: dict
    # The UIDs of all the pods that it had ever seen on a node.
    heard_of: frozenset
    # What was really stored, and the keys of the orders to which it had a write under way.
    stored: dict
    changing: set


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
        # The UIDs of the consumers whose claim's time ran out.
        self.expired = set()
        self.money = Money(storm)
        self.moves = Moves(storm)
        self._reclaims = Reclaims(storm)
        self._unsent, self._decisions, self._heard_of = {}, {}, frozenset()

    def free(self, node, resource):
        return units.free(self._storm, node, resource)

    def saw(self, found, gone):
        super().saw(found, gone)
        uid = found["metadata"]["uid"]
        if found["kind"] == "Pod" and facts.shares(found):
            if not facts.is_gated(found):
                self.released.setdefault(uid, self._storm.now)
            if "nodeName" in found["spec"] and uid not in self.landed_at:
                self.landed_at[uid] = self._storm.now
                self._find_trespassers(found["spec"]["nodeName"], lambda each: each == uid)
                if uid not in self.trespassers and bookings.takes_booked_units(self._storm, found):
                    self._was_not_waited_for(uid, "a free share")
        elif found["kind"] == "GPUClaim" and terms.status_time(found, "expiresAt") < terms.NEVER:
            self.expired.add(facts.made_for(found))
        self.bills.saw(found, gone)
        self._reclaims.saw(found)

    def check(self):
        """A drift lasts, and the rebuild that shows it is most of a step's cost."""
        self.released_pods_have_their_claims()
        if self._storm.random.random() < 0.1:
            super().check()

    def binder_forgot(self):
        self.bills.binder_forgot()
        self._heard_of = frozenset()
        self.binder_learnt("Pod")

    def kubelet_refused(self, pod, name, offered):
        """The binder never writes a 0, and cannot help it if a card fails."""
        if name in facts.shares(pod):
            self.seen["(kubelet refused a share)"] += 1
            assert not (offered and self._storm.lags.binders_watches), f"pod {facts.key_of(pod)} fails with OutOf{name}"

    def planned(self, write):
        """A write that waits for a handover answers to the budgets since it was planned, and not since it was sent."""
        if not write.is_report:
            storm = self._storm
            changing = {*storm.view.bookings, *(f"{each.namespace}/{each.name}" for each in self._planned_statuses())}
            self._decisions[write] = Decision(
                storm.now, dict(storm.known), self._heard_of, dict(storm.stored), changing
            )
        if write.booking or write.reservation_status or write.summary == "ungated pod":
            self._raise_budget_ceilings(self._unsent.setdefault(write, {}))

    def binder_learnt(self, kind):
        super().binder_learnt(kind)
        if kind == "Pod":
            self._heard_of |= _placed(self._storm.known)
        for ceilings in self._unsent.values() if kind in ("GPUBudget", "Namespace") else ():
            self._raise_budget_ceilings(ceilings)
            if kind == "Namespace":
                ceilings["relabelled"] = True

    def raise_ceilings(self, flight):
        flight.ceilings |= self._unsent.pop(flight.write, {})
        super().raise_ceilings(flight)
        if flight.write.summary == "ungated pod" or flight.write.reservation_status:
            self._raise_budget_ceilings(flight.ceilings)
        if flight.write.booking and "placed" not in flight.ceilings:
            flight.ceilings["placed"] = _placed(self._storm.known)

    def landed(self, flight, before, after):
        super().landed(flight, before, after)
        write = flight.write
        if write.kind.name in ("GPUClaim", "GPUReservation") and write.subresource and not write.is_report:
            self._wrote_to_order(flight, before, after)
        if write.kind.name == "Pod" and facts.shares(before):
            self._wrote_to_pod(flight, before, after)
        elif write.kind.name == "GPUClaim" and write.booking:
            for node in sorted({each.get("status", {}).get("nodeName", "") for each in (before, after)} - {""}):
                self._find_trespassers(node, lambda uid: uid not in flight.ceilings["placed"])
        elif write.kind.name == "GPUReservation" and _batches(after) > _batches(before):
            self._granted(after)
        elif write.kind.name == "Node":
            self._published(before, after)

    def _wrote_to_order(self, flight, before, after):
        storm, decision = self._storm, self._decisions[flight.write]
        if ends.is_order_with_an_end(after):
            ends.check_write(storm, decision.known, before, after)
        if flight.write.summary != "returned" and not facts.is_on_demand(after):
            bookings.check_write(storm, decision.heard_of, before, after)
        if facts.booked(after).total() > facts.booked(before).total():
            self._budgets_hold(flight, {after["spec"]["className"]})
        if after["kind"] == "GPUClaim":
            maintenance.check_write(decision, flight.write, before, after)
            self.moves.claim_written(decision, before, after)
            if facts.phase(before) == "Pending" and facts.phase(after) == "Bound" and not facts.reservation_of(after):
                fairness.check_bind(decision, flight.ceilings["node"], after)
            self.money.claim_written(decision.known, decision.time, before, after)
            if after["status"].get("billedFrom", "") > before.get("status", {}).get("billedFrom", ""):
                ends.check_closed_period(decision.known, after)
            if facts.reservation_of(after) and facts.holds(before) and not facts.holds(after):
                self.bills.block_released(after, decision.heard_of)

    def _was_booked(self, flight, claim):
        reservation = self._storm.find("GPUReservation", facts.reservation_of(claim) or "")
        return reservation and reservation.get("status", {}).get("bookedNodes")

    def _budgets_hold(self, flight, classes):
        super()._budgets_hold(flight, classes)
        self._no_budget_has_stopped(flight)

    def _no_budget_has_stopped(self, flight):
        worlds, namespace = (self._decisions[flight.write].known, self._storm.stored), flight.write.namespace
        assert not all(terms.stopping_budgets(each, namespace) for each in worlds), "a stopped budget allows an order"

    def _planned_statuses(self):
        is_unsettled = self._storm.planner.in_flight.is_unsettled
        return [write for write in self._decisions if write.reservation_status and is_unsettled(write)]

    def _wrote_to_pod(self, flight, before, after):
        decision, key = self._decisions[flight.write], facts.key_of(before)
        is_evicted = flight.write.verb == "DELETE" and "nodeName" in before["spec"]
        if is_evicted and not ends.time_is_up(self._storm, decision.known, before):
            if facts.is_spot(before):
                self._reclaims.check_deletion(decision, before)
            else:
                assert before["metadata"]["uid"] in self.trespassers, f"pod {key} is deleted, but had room"
        if facts.is_gated(before) and not facts.is_gated(after):
            if facts.is_spot(after):
                self._no_budget_has_stopped(flight)
            else:
                self._budgets_hold(
                    flight, {item["claimTemplate"]["className"] for item in facts.items(after["metadata"])}
                )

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
        if facts.reservation_of(claim) and facts.phase(claim) == "Pending":
            bounds = self.bills.bounds_for_a_block(claim, hold)
        else:
            bounds = super()._bounds_of_the_bill(claim, hold)
        if facts.phase(claim) == "Expired":
            assert not self._running[hold["consumer"].get("uid")], "a hold ended under a running pod"
        return ends.bounds_of_the_bill(self._storm, claim, hold | bounds)


def _placed(objects):
    pods = (found for (kind, _), found in objects.items() if kind == "Pod")
    return {pod["metadata"]["uid"] for pod in pods if "nodeName" in pod["spec"]}


def _batches(reservation):
    return reservation.get("status", {}).get("grantedBatches", 0)
