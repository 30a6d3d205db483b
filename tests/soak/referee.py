"""What must hold after every step."""

import math
from collections import Counter, defaultdict

from gpuhold.api.meta import EPOCH
from gpuhold.rules.cache.cache import Cache
from lab.paper_cluster import stamp
from soak import facts, kubelets


class Referee:
    def __init__(self, storm, knows_run_times=True):
        """A watcher of a real cluster hears of a pod's end too late to check a bill to the second."""
        self._storm = storm
        self._knows_run_times = knows_run_times
        # By claim UID: its holds, as the stored claim showed them.
        self.holds = defaultdict(list)
        self.seen = Counter()
        # By node, for hosts with physical cards.
        self.cards = {}
        # By consumer UID: the pods that run now, and when the last one really ended.
        self._running = defaultdict(set)
        self._ran_until = {}
        self._inputs = self._rebuilt = None

    def saw(self, found, gone):
        if found["kind"] == "Pod":
            self._saw_pod(found, gone)
        elif found["kind"] == "GPUClaim":
            self._saw_claim(found, gone)

    def _saw_pod(self, pod, gone):
        uid, consumer = pod["metadata"]["uid"], facts.consumer_uid(pod)
        if facts.phase(pod) == "Running" and facts.is_live(pod) and not gone:
            self._running[consumer].add(uid)
        elif uid in self._running[consumer]:
            self._running[consumer].remove(uid)
            self._ran_until[consumer] = stamp(self._storm.now)

    def _saw_claim(self, found, gone):
        holds, now = self.holds[found["metadata"]["uid"]], stamp(self._storm.now)
        is_open = bool(holds) and "ended" not in holds[-1]
        if facts.holds(found):
            assert not gone, f"{facts.key_of(found)} vanished with its hold"
            if is_open and self._may_start_anew(found):
                holds[-1] |= {"began": now, "since": found["status"]["heldSince"]}
            elif is_open:
                assert found["status"]["heldSince"] == holds[-1]["since"], "an unbroken hold changed its start"
                holds[-1]["moved"] = found["status"]["boundAt"]
            else:
                holds.append({"began": now, "since": found["status"]["heldSince"], "count": found["spec"]["count"]})
            holds[-1]["consumer"] = found["status"].get("attachedTo", {})
        elif is_open:
            hold = holds[-1]
            hold |= {"ended": now, "not before": hold.get("moved", hold["since"])}
            hold |= self._bounds_of_the_bill(found, hold)

    def _may_start_anew(self, claim):
        return False

    def _bounds_of_the_bill(self, claim, hold):
        """For a hold that was given back, from when its GPU containers really ran."""
        if facts.phase(claim) != "Pending":
            return {}
        deleted, uid = claim["metadata"].get("deletionTimestamp"), hold["consumer"].get("uid")
        assert not self._running[uid], "a hold ended under a running pod"
        due = hold["since"] if facts.is_template(claim) else max(deleted, hold["since"])
        bounds = {"not before": due}
        if self._knows_run_times and (ran_until := self._ran_until.get(uid)):
            # A template claim's deletion passes for its pod's, unless the binder had time to note otherwise.
            mistaken = deleted and facts.is_template(claim) and not claim["status"].get("deletedInUse")
            bounds["used until"] = min(ran_until, deleted) if mistaken else ran_until
            pod = self._storm.find("Pod", f"{claim['metadata']['namespace']}/{hold['consumer'].get('pod')}")
            if pod and pod["metadata"]["uid"] == uid and kubelets.tells_its_end(pod, ran_until):
                bounds["not after"] = max(ran_until, due)
        return bounds

    def binder_learnt(self, kind):
        if kind in ("Node", "GPUNode", "GPUClass", "GPUBudget", "Namespace"):
            for flight in self._storm.flights + self._storm.strays:
                self.raise_ceilings(flight)
                if kind == "Namespace":
                    flight.ceilings["relabelled"] = True

    def raise_ceilings(self, flight):
        """A bind answers to the limits that the binder could know, since any watch can be late."""
        booking, known, ceilings = flight.write.booking, self._storm.known, flight.ceilings
        if booking and booking.holds:
            served = facts.served(known, booking.node_name, booking.resource_name)
            ceilings["node"] = max(ceilings.get("node", 0), served)
            # Raw pods that it knew of when it planned the write.
            ceilings.setdefault(
                "pods",
                {
                    found["metadata"]["uid"]
                    for (kind, _), found in known.items()
                    if kind == "Pod" and "nodeName" in found["spec"]
                },
            )
            for (kind, name), found in known.items() if self.cards else ():
                if kind == "GPUClass" and facts.has_hardware(known, booking.node_name, found):
                    ceilings.setdefault("classes", set()).add(name)
            self._raise_budget_ceilings(ceilings)

    def _raise_budget_ceilings(self, ceilings):
        limits = {
            (name, key): limit
            for (kind, name), budget in self._storm.known.items()
            if kind == "GPUBudget"
            for key, limit in budget["spec"]["limits"].items()
        }
        earlier = ceilings.get("budgets", limits)
        ceilings["budgets"] = {key: max(limit, limits.get(key, math.inf)) for key, limit in earlier.items()}

    def landed(self, flight, before, after):
        write, storm = flight.write, self._storm
        self.seen[write.summary] += 1
        if write.summary == "deleted pinned pod":
            assert "nodeName" not in before["spec"], "a pod on a node was deleted"
        if write.kind.name != "GPUClaim" or not write.subresource or facts.is_on_demand(after):
            return
        claims = storm.all("GPUClaim")
        if facts.holds(after) and facts.place(after) != facts.place(before):
            # The scheduler, and not the binder, has chosen where an on-demand claim is.
            units = facts.held(each for each in claims if not facts.is_on_demand(each))[facts.place(after)]
            assert units <= flight.ceilings["node"], f"{facts.place(after)} is promised {units} units"
            if after["status"]["nodeName"] in self.cards and write.summary in ("bound", "moved"):
                self._one_card_one_sale(flight, after, claims)
        if facts.phase(before) == "Pending" and facts.holds(after) and not self._was_booked(flight, after):
            self._budgets_hold(flight, {after["spec"]["className"]})

    def _was_booked(self, flight, claim):
        return False

    def _budgets_hold(self, flight, classes):
        storm = self._storm
        for (name, key), limit in flight.ceilings["budgets"].items() if "relabelled" not in flight.ceilings else ():
            spaces = limit < math.inf and facts.sharing(
                storm.known, storm.known["GPUBudget", name], flight.write.namespace
            )
            if spaces and key in ("total", *classes):
                used = facts.used(storm.all("GPUClaim"), spaces, key, storm.all("Pod"), storm.all("GPUReservation"))
                assert used <= limit, f"budget {name} is exceeded for {key}"

    def _one_card_one_sale(self, flight, claim, claims):
        node = claim["status"]["nodeName"]
        pods = [pod for pod in self._storm.all("Pod") if pod["metadata"]["uid"] in flight.ceilings["pods"]]
        sold = facts.cards_taken(claims, pods, node)
        assert sold <= self.cards[node], f"{node} has {self.cards[node]} cards, and {sold} are sold"
        assert claim["spec"]["className"] in flight.ceilings.get("classes", ()), f"{node} is sold as other hardware"

    def check(self):
        self.released_pods_have_their_claims()
        view = self._storm.view
        summary = _summary(view)
        inputs = [dict(table) for table in (view.bookings, view.calendar.bookings, _set_aside(view), *_tables(view))]
        inputs.append(dict(view.maintenances))
        inputs.append({write.ref.key: write.reservation_status for write in self._planned_statuses()})
        # The rebuild is most of a step's cost, and gives the same ledger for the same objects.
        if inputs != self._inputs:
            self._inputs, self._rebuilt = inputs, _summary(_rebuild(view, self._planned_statuses(), self._storm.now))
        assert summary == self._rebuilt, "the ledger has drifted"

    def _planned_statuses(self):
        return []

    def released_pods_have_their_claims(self):
        """A claim names one consumer, so this also shows that none has two."""
        storm = self._storm
        claims = storm.all("GPUClaim")
        for pod in storm.all("Pod"):
            items = facts.items(pod["metadata"])
            if items and facts.is_live(pod) and not facts.is_gated(pod) and not facts.shares(pod):
                uid, key = facts.consumer_uid(pod), facts.key_of(pod)
                own = [each for each in claims if each.get("status", {}).get("attachedTo", {}).get("uid") == uid]
                assert len(own) == len(items), f"pod {key} is released without its claims"
                assert set(facts.named(pod)) <= set(map(facts.key_of, own)), f"pod {key} has the wrong claims"
                assert {each["status"]["nodeName"] for each in own} == {storm.pin(key)}, f"pod {key} lost its node"


def _tables(view):
    return (
        view.namespaces,
        view.budgets,
        view.classes,
        view.gpu_nodes,
        view.reservations,
        view.claims,
        view.pods,
        view.nodes,
    )


def _set_aside(view):
    return {owner: view.set_aside.of(owner) for owner in view.set_aside.owners}


def _rebuild(view, reservation_writes, now):
    """A maintenance that has just run out lasts until the binder next looks at the clock, which no event prompts."""
    rebuilt = Cache()
    for table in _tables(view):
        for found in table.values():
            rebuilt.put(found, EPOCH if table is view.nodes and found.key in view.maintenances else now)
    for key, booking in view.bookings.items():
        rebuilt.book(key, booking)
    for write in reservation_writes:
        rebuilt.write_started(write, now)
    for owner, units in _set_aside(view).items():
        rebuilt.set_aside(owner, units, now)
    return rebuilt.view


def _summary(view):
    free = {name: _free_units(view.free_units(name)) for name in view.classes}
    conflicts = {node: sorted(groups) for node, groups in view.serving.conflicts.items()}
    uses = view.ledger.use_by_scope, view.ledger.use_by_namespace
    totals = view.claim_totals.units, view.claim_totals.blocks, view.claim_totals.waiting
    totals += view.node_totals.working, view.node_totals.troubled
    return view.ledger.accounts, *uses, *totals, free, conflicts, view.calendar.room_at_starts


def _free_units(free):
    return free.by_node, free.total, list(free.nodes_with(1))
