"""What the watcher remembers of earlier revisions, for the invariants and for the report."""

import time
from collections import Counter, defaultdict
from datetime import timedelta

from chaos import reading
from lab.paper_cluster import stamp
from soak import facts, terms
from soak.timed import ends

# A bind answers to the limits that the binder could know. A silent watch hides a lower one for up to 35 s.
LATE_NEWS = 60
# Stored times have whole seconds, and so has the binder's source of time.
SURELY_LATER = timedelta(seconds=2)
BINDS = "binds and moves"


class Limit:
    def __init__(self):
        self._current = 0
        self._former = []

    def set(self, value):
        if value != self._current:
            self._former.append((time.monotonic(), self._current))
            self._current = value

    @property
    def highest_of_late(self):
        return max([self._current, *(value for until, value in self._former if until > time.monotonic() - LATE_NEWS)])


class History:
    def __init__(self, watcher):
        self._watcher = watcher
        # How often each thing has happened that the run is meant to cover.
        self.seen = Counter()
        # By a budget's name, or by node and resource name.
        self.limits = defaultdict(Limit)
        # By node and resource name: its cards, healthy or not.
        self.installed = defaultdict(Counter)
        # By UID: every claim, as it was last seen.
        self.claims = {}
        # The keys of the claims that a pod or VM has ever named.
        self.named = set()
        # UIDs: of the blocks that were granted, the pods that got a node, and those that have had no right to it.
        self.granted, self.landed, self.may_be_deleted = set(), set(), set()
        # By pod UID: the UIDs of its template claims whose start is stored.
        self.billed_claims = defaultdict(set)
        self._earmarks = {}

    def earmarks(self):
        """Those of waiting orders: (node, class, units), and a time by which the binder surely knew of it."""
        return [each for of_order in self._earmarks.values() for each in of_order.items()]

    def note(self, before, after):
        found = after or before
        match found["kind"]:
            case "Node":
                self._note_node(found)
            case "GPUBudget":
                self.limits[found["metadata"]["name"]].set(found["spec"]["limits"]["total"])
            case "GPUClaim":
                self._note_order(before, after)
                self._note_claim(before, after)
            case "GPUReservation":
                self._note_order(before, after)
                self._note_reservation(before, after)
            case "Pod":
                self._note_pod(found)
            case "VirtualMachine":
                self.named.update(facts.named(found))
            case "GPUUsageRecord":
                self.seen["usage records"] += 1

    def _note_node(self, node):
        name = node["metadata"]["name"]
        for resource, units in node["status"]["capacity"].items():
            if "/" in resource and not resource.startswith("gpuhold."):
                self.installed[name][resource] = max(self.installed[name][resource], int(units))
                self.limits[name, resource].set(facts.served(self._watcher.stored, name, resource))

    def _note_order(self, before, after):
        uid = (after or before)["metadata"]["uid"]
        known = self._earmarks.pop(uid, {})
        if not (before and after):
            return
        self.seen["expiries"] += ends.has_ended(after) and not ends.has_ended(before)
        marks = after.get("status", {}).get("earmarks", ())
        if marks and facts.phase(after) == "Pending" and not facts.is_deleted(after):
            keys = [(each["nodeName"], after["spec"]["className"], each["units"]) for each in marks]
            self._earmarks[uid] = {key: known.get(key, stamp(self._watcher.now + SURELY_LATER)) for key in keys}
            self.seen["earmarks"] += not known

    def _note_claim(self, before, after):
        claim = self.claims[(after or before)["metadata"]["uid"]] = after or before
        status = claim.get("status", {})
        if facts.is_on_demand(claim) and "heldSince" in status:
            self.billed_claims[facts.made_for(claim)].add(claim["metadata"]["uid"])
        if reading.takes_units(before, after) and not reading.is_spot(claim):
            self.seen[BINDS] += 1
        if before and after and facts.phase(after) == "Lost" != facts.phase(before):
            self.seen["losses"] += 1
        for node in {each.get("status", {}).get("nodeName") for each in (before, after) if each} - {None}:
            self._note_trespassers(node)

    def _note_reservation(self, before, after):
        if not (before and after):
            return
        self.seen["bookings"] += bool(facts.booked(after)) and not facts.booked(before)
        if reading.batches(after) > reading.batches(before):
            batch = f"{after['metadata']['uid']}/{reading.batches(after)}"
            holds = filter(facts.holds, self._watcher.all("GPUClaim"))
            blocks = (each for each in holds if batch in each["metadata"].get("annotations", {}).values())
            self.granted.update(each["metadata"]["uid"] for each in blocks)
            self.seen["batches of blocks"] += 1

    def _note_pod(self, pod):
        self.named.update(facts.named(pod))
        uid, node = pod["metadata"]["uid"], pod["spec"].get("nodeName")
        if node and uid not in self.landed:
            self.landed.add(uid)
            self.seen[_sort_of(pod)] += 1
            self._note_trespassers(node)
        if reading.is_spot(pod) or any(map(self._has_ended, filter(reading.is_held_share, facts.shares(pod)))):
            self.may_be_deleted.add(uid)

    def _note_trespassers(self, node):
        self.may_be_deleted.update(
            pod["metadata"]["uid"] for pod in reading.pods_beyond_their_shares(self._watcher, node)
        )

    def _has_ended(self, share):
        reservation = self._watcher.find("GPUReservation", reading.reservation_of_share(share))
        return reservation and terms.status_time(reservation, "expiresAt") <= self._watcher.now + SURELY_LATER


def _sort_of(pod):
    if reading.is_spot(pod):
        return "spot pods"
    if not facts.shares(pod):
        return "pinned pods"
    return "pods on reservations" if any(map(reading.is_held_share, facts.shares(pod))) else "on-demand pods"
