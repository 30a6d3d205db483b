"""What blocks and on-demand pods should be billed, from when their pods really ran."""

from collections import defaultdict
from typing import NamedTuple

from lab.paper_cluster import stamp
from soak import facts, kubelets
from soak.aftermath import bills_by_claim, usage_has_no_gap_or_overlap
from soak.on_demand import units


class _Use(NamedTuple):
    """A reservation's pods used so many units of these holds, until one of the pods ended."""

    pod: dict
    until: str
    units: int
    holds: list
    # Their UIDs.
    pods: set


class Bills:
    def __init__(self, storm, referee):
        self._storm = storm
        self._referee = referee
        # By pod UID: each pod with a share that has reached a node, and when it ended there.
        self._pods, self._ends = {}, {}
        # By claim UID.
        self._blocks, self._on_demand = set(), {}
        self._uses = []
        # The on-demand pods whose claim was Lost for a while, and those whose end a binder can no longer look up.
        self._interrupted, self._untold = set(), set()

    def saw(self, found, gone):
        uid = found["metadata"]["uid"]
        if found["kind"] == "Pod" and uid in self._referee.landed_at:
            self._pods[uid] = found
            if (gone or not facts.is_live(found)) and uid not in self._ends:
                self._ends[uid] = stamp(self._storm.now)
                self._note_use(found)
            if gone and self._is_still_billed(uid):
                self._untold.add(uid)
        elif found["kind"] == "GPUClaim" and facts.reservation_of(found):
            self._blocks.add(uid)
        elif found["kind"] == "GPUClaim" and facts.is_on_demand(found):
            self._on_demand[uid] = facts.made_for(found)
            if facts.phase(found) == "Lost":
                self._interrupted.add(facts.made_for(found))

    def binder_forgot(self):
        """Only a pod that is still there, and tells its end, can lengthen the bill of a block."""
        self._uses = [use for use in self._uses if all("ended" in hold for hold in use.holds) or self._tells(use)]

    def block_released(self, block, heard_of):
        """The binder cannot bill for a pod that it had not heard of."""
        holds = self._referee.holds[block["metadata"]["uid"]]
        self._uses = [
            use for use in self._uses if use.pods <= heard_of or not any(each is holds[-1] for each in use.holds)
        ]

    def bounds_for_a_block(self, block, hold):
        reservation = self._storm.find("GPUReservation", facts.reservation_of(block)) or block
        deletions = [each["metadata"]["deletionTimestamp"] for each in (block, reservation) if facts.is_deleted(each)]
        deletions += filter(None, [reservation.get("status", {}).get("endedAt")])
        bounds = {"not before": max(min(deletions), hold["since"])}
        prefix = f"{units.HELD}{facts.reservation_of(block).replace('/', '.')}."
        users = [uid for uid, pod in self._pods.items() if any(each.startswith(prefix) for each in facts.shares(pod))]
        if self._storm.lags.binders_watches and all(self._ends.get(uid, "never") < hold["since"] for uid in users):
            bounds["not after"] = max(*deletions, hold["since"])
        return bounds

    def check(self):
        referee, records = self._referee, defaultdict(list)
        for uid, bills in bills_by_claim(self._storm).items():
            records[uid] = [bills[number] for number in sorted(bills)]
        for uid in self._blocks - referee.granted:
            assert not records[uid], f"block {records[uid][0]['claim']} is billed, but was never granted"
            del referee.holds[uid]
        self._check_on_demand_pods(records)
        for uid in self._on_demand:
            if not referee.holds[uid]:
                del referee.holds[uid]  # Its pod had ended before the binder came to it.
        usage_has_no_gap_or_overlap(self._storm)
        for uid in referee.granted:
            for hold, record in zip(referee.holds[uid], records[uid], strict=True):
                assert (record["type"], bool(record["reservation"])) == ("Held", True)
                hold["billed until"] = "ever" if hold.get("ran on unbilled") else record["until"]
        for use in self._uses:
            billed = sum(hold["count"] for hold in use.holds if hold.get("billed until", "") >= use.until)
            assert billed >= use.units, f"pod {facts.key_of(use.pod)} ran after the bill of its blocks had ended"

    def _check_on_demand_pods(self, records):
        by_pod = defaultdict(list)
        for claim_uid, pod_uid in self._on_demand.items():
            by_pod[pod_uid] += records[claim_uid]
        assert not any(by_pod[uid] for uid in by_pod.keys() - self._pods.keys()), "a pod is billed without a node"
        for uid, pod in self._pods.items():
            name, start, end = facts.key_of(pod), stamp(self._referee.landed_at[uid]), self._ends[uid]
            ordered = [item["claimTemplate"] for item in facts.items(pod["metadata"])]
            bills = [each for each in by_pod[uid] if uid not in self._interrupted or each["from"] == start]
            billed = sorted((each["className"], each["count"], each["from"], each["type"]) for each in bills)
            usage_type = "Spot" if facts.is_spot(pod) else "OnDemand"
            due = sorted((each["className"], each["count"], start, usage_type) for each in ordered)
            if uid in self._interrupted:
                assert set(billed) == set(due), f"pod {name} is billed {billed}, and not {due}"
                continue
            assert billed == due, f"pod {name} is billed {billed}, and not {due}"
            if uid not in self._untold and kubelets.tells_its_end(pod, end):
                ends = ((each["until"], max(end, each["last period"])) for each in bills)
                assert all(until == due or uid in self._referee.expired for until, due in ends), (
                    f"pod {name} is not billed until its end"
                )

    def _note_use(self, pod):
        storm, referee, node = self._storm, self._referee, pod["spec"]["nodeName"]
        pods = [pod, *facts.pods_on(storm.all("Pod"), node)]
        lawful = [each for each in pods if each["metadata"]["uid"] not in referee.trespassers]
        for share in facts.shares(pod) if facts.phase(pod) != "Failed" and pod in lawful else ():
            claims = filter(facts.reservation_of, units.claims_on(storm, node))
            blocks = [each for each in claims if facts.held_share(each) == share]
            if blocks and all(map(facts.holds, blocks)):
                holds = [referee.holds[each["metadata"]["uid"]][-1] for each in blocks]
                users = {each["metadata"]["uid"] for each in lawful if share in facts.shares(each)}
                self._uses.append(_Use(pod, stamp(storm.now), units.requested(lawful)[share], holds, users))

    def _tells(self, use):
        pod = self._storm.current(use.pod)
        return pod and kubelets.tells_its_end(pod, use.until)

    def _is_still_billed(self, pod_uid):
        return any(facts.made_for(each) == pod_uid and facts.holds(each) for each in self._storm.all("GPUClaim"))
