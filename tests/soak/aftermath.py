"""What must hold once the faults have stopped."""

from collections import defaultdict
from datetime import timedelta
from itertools import pairwise

from lab import objects
from lab.paper_cluster import GRACE
from soak import facts, terms
from soak.line import earmarks

CALM = GRACE + timedelta(minutes=11)


def check_aftermath(storm, people):
    storm.wait(CALM)
    assert not storm.view.bookings, "units are booked for ever"
    every_order_that_fits_is_bound(storm, people.free_units)
    no_work_was_missed(storm)

    _repair_everything(storm, people)
    storm.wait(CALM)
    every_pod_that_can_start_has(storm)
    for kind in ("Pod", "VirtualMachineInstance"):
        for found in storm.all(kind):
            storm.delete(kind, facts.key_of(found))
    storm.wait(CALM)
    every_set_is_on_one_node(storm)

    for claim in storm.all("GPUClaim"):
        storm.delete("GPUClaim", facts.key_of(claim))
    storm.wait(CALM)
    assert storm.all("GPUClaim") == storm.all("Workload") == [], "a deletion hangs"
    usage_has_no_gap_or_overlap(storm)


def no_work_was_missed(storm):
    """A new binder looks at everything, so whatever it does, the old one had missed."""
    storm.restart()
    missed = [(write.name, write.summary) for write in storm.settle() if write.kind.name in ("GPUClaim", "Pod")]
    assert not [each for each in missed if each[1] not in ("waiting", "updated")], f"work was missed: {missed}"


def every_order_that_fits_is_bound(storm, free_units, open_to=lambda claim, node, free: free):
    """`open_to` says how many of a node's free units are not kept for others."""
    claims, classes = storm.all("GPUClaim"), storm.all("GPUClass")
    namers = (found for kind in ("Pod", "VirtualMachine", "VirtualMachineInstance") for found in storm.all(kind))
    in_sets = {key for found in namers for key in facts.named(found)}
    for claim in claims:
        spec, gpu_class = claim["spec"], storm.find("GPUClass", claim["spec"]["className"])
        if facts.holds(claim) or facts.key_of(claim) in in_sets or facts.is_template(claim) or not gpu_class:
            continue
        if facts.phase(claim) == "Expired":
            continue
        if facts.reservation_of(claim) and facts.drawn_on(claim, storm.all("Pod")):
            continue
        if facts.phase(claim) == "Pending" and (
            "deletionTimestamp" in gpu_class["metadata"] or is_refused(storm, claim, spec["count"])
        ):
            continue
        resource = facts.resource_of(gpu_class)
        for node in storm.all("Node"):
            name = node["metadata"]["name"]
            suits = spec.get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
            if suits and facts.takes_new_holds(storm.stored, node, gpu_class, classes, storm.now):
                free = free_units(name, resource)
                free = min(open_to(claim, name, free), free - earmarks.kept_from(storm.stored, claim, name))
                assert free < spec["count"], f"{facts.key_of(claim)} waits although {name} has room"


def is_refused(storm, order, units):
    """By a budget."""
    is_new = "startedAt" not in order.get("status", {})
    if is_new and terms.end_of_order(storm.stored, order, storm.now) > terms.latest_end(storm.stored, order, storm.now):
        return True
    return bool(terms.stopping_budgets(storm.stored, order["metadata"]["namespace"])) or over_budget(
        storm, order, units
    )


def over_budget(storm, claim, units):
    return units > 0 and any(
        facts.used(storm.all("GPUClaim"), spaces, key, storm.all("Pod"), storm.all("GPUReservation")) + units > limit
        for budget in storm.all("GPUBudget")
        if (spaces := facts.sharing(storm.stored, budget, claim["metadata"]["namespace"]))
        for key, limit in budget["spec"]["limits"].items()
        if key in ("total", claim["spec"]["className"])
    )


def _repair_everything(storm, people):
    for kind, name in (("GPUBudget", "x"), ("GPUClass", "twin")):
        if storm.find(kind, name):
            storm.delete(kind, name)
    for name in people.classes:
        if storm.find("GPUClass", name):
            storm.patch("GPUClass", name, {"spec": objects.gpu_class(name, **people.classes[name])["spec"]})
    people.repair_nodes()


def _is_easy(storm, claim):
    """With room everywhere, only selectors and a withdrawn class can stand in a claim's way."""
    gpu_class = claim and storm.find("GPUClass", claim["spec"]["className"])
    is_open = gpu_class and "deletionTimestamp" not in gpu_class["metadata"]
    return is_open and "nodeSelector" not in claim["spec"] and "deletionTimestamp" not in claim["metadata"]


def _share_hardware(storm, claims):
    """No host has two sorts of card."""
    classes = [storm.find("GPUClass", claim["spec"]["className"]) for claim in claims]
    return len({each["spec"].get("hardware", {}).get("model") for each in classes if each}) <= 1


def every_pod_that_can_start_has(storm):
    for pod in storm.all("Pod"):
        claims = [storm.find("GPUClaim", key) for key in facts.named(pod)]
        plain = facts.consumer_uid(pod) == pod["metadata"]["uid"] and not pod["spec"].get("nodeSelector")
        if facts.is_gated(pod) and plain and len(claims) == len(facts.items(pod["metadata"])):
            idle = all(_is_easy(storm, claim) and facts.phase(claim) == "Bound" for claim in claims)
            asked = {(claim["status"]["nodeName"], name) for claim in claims for name in facts.requests(pod) if idle}
            unchanged = idle and facts.held(claims) == {each: facts.requests(pod)[each[1]] for each in asked}
            # A VM can tie its claims to one that stays on other hardware.
            keys = set(facts.named(pod)).union(*(each for each in _sets_of_vms(storm) if each & {*facts.named(pod)}))
            tied = filter(None, (storm.find("GPUClaim", key) for key in keys))
            assert not (unchanged and _share_hardware(storm, tied)), f"pod {facts.key_of(pod)} is still gated"


def _sets_of_vms(storm):
    sets = []
    for machine in storm.all("VirtualMachine"):
        members = set(facts.named(machine))
        sets = [each for each in sets if not each & members] + [
            members.union(*(each for each in sets if each & members))
        ]
    return sets


def every_set_is_on_one_node(storm):
    sets = _sets_of_vms(storm)
    for members in sets + [
        {facts.key_of(claim)}
        for claim in storm.all("GPUClaim")
        if not any(facts.key_of(claim) in each for each in sets)
    ]:
        claims = [claim for key in members if (claim := storm.find("GPUClaim", key))]
        if all(_is_easy(storm, claim) for claim in claims) and _share_hardware(storm, claims):
            assert all(map(facts.holds, claims)), f"{members} are not all held"
            assert len({claim["status"]["nodeName"] for claim in claims}) <= 1, f"{members} are split"


def bills_by_claim(storm):
    """By claim UID and hold number: one record that stands for those of all its periods."""
    records = defaultdict(dict)
    for (uid, number), parts in facts.records_by_hold(storm.all("GPUUsageRecord")).items():
        assert all(one["until"] == other["from"] for one, other in pairwise(parts)), "periods have a gap or overlap"
        records[uid][number] = parts[-1] | {"from": parts[0]["from"], "last period": parts[-1]["from"]}
    return records


def usage_has_no_gap_or_overlap(storm):
    records = bills_by_claim(storm)
    for uid, holds in storm.referee.holds.items():
        assert sorted(records[uid]) == list(range(1, len(holds) + 1)), (
            f"{len(holds)} holds, records {sorted(records[uid])}"
        )
        last_end = ""
        for number, hold in enumerate(holds, 1):
            record = records[uid][number]
            assert (record["from"], record["count"]) == (hold["since"], hold["count"])
            assert last_end <= record["from"] <= hold["began"], "a record starts at the wrong time"
            assert hold["not before"] <= record["until"] <= hold["ended"], "a record ends at the wrong time"
            assert hold.get("used until", "") <= record["until"], "GPU containers ran after the bill's end"
            # A period can be closed before the binder hears that the use has ended.
            latest = max(hold.get("not after", record["until"]), record["last period"])
            assert record["until"] <= latest, "a bill outlasts its use"
            last_end = record["until"]
