"""What must hold in on-demand mode whenever the faults pause, and once they have stopped."""

from functools import partial

from lab.paper_cluster import stamp
from soak import aftermath, facts, terms
from soak.line import earmarks, fairness
from soak.on_demand import units
from soak.spot import reclaims
from soak.timed import bookings, calendar, ends


def check_at_rest(storm):
    assert not storm.view.bookings, "units are booked for ever"
    # First, because a pod that waits behind spot pods also leaves its node with the wrong shares.
    reclaims.check_at_rest(storm)
    for node in storm.all("Node"):
        name = node["metadata"]["name"]
        assert not units.overdrawn_shares(storm, name, facts.pods_on(storm.all("Pod"), name)), (
            f"a pod stays on units of {name} that are not its own"
        )
        found, due = facts.published(node), units.settled_shares(storm, node)
        assert found == due == facts.published(node, "capacity"), f"{name} has the shares {found}, and not {due}"
    for block in filter(facts.reservation_of, storm.all("GPUClaim")):
        assert block["metadata"]["uid"] in storm.referee.granted, f"block {facts.key_of(block)} stays ungranted"
    ends.check_at_rest(storm)
    for reservation in storm.all("GPUReservation"):
        _has_all_its_blocks_that_fit(storm, reservation)
    for pod in filter(facts.shares, storm.all("Pod")):
        _is_served_if_it_fits(storm, pod)
    fairness.check_at_rest(storm)
    storm.referee.moves.check_at_rest()
    aftermath.every_order_that_fits_is_bound(storm, partial(units.free, storm), partial(_open_to, storm))
    storm.referee.money.check_at_rest()


def check_aftermath(storm, people):
    storm.rest(aftermath.CALM)
    check_at_rest(storm)
    aftermath.no_work_was_missed(storm)
    for budget in storm.all("GPUBudget"):
        storm.delete("GPUBudget", budget["metadata"]["name"])
    people.repair_nodes()
    for kind in (None, *storm.random.sample(["Pod", "GPUReservation"], 2), "GPUClaim"):
        for found in storm.all(kind):
            if not facts.reservation_of(found) or kind != "GPUClaim":
                storm.delete(kind, facts.key_of(found))
        storm.rest(aftermath.CALM)
        check_at_rest(storm)
    people.at_last()
    storm.rest(aftermath.CALM)
    assert not [each for kind in ("Pod", "GPUReservation", "GPUClaim") for each in storm.all(kind)], "a deletion hangs"
    storm.referee.bills.check()
    storm.referee.money.check_records()


def _has_all_its_blocks_that_fit(storm, reservation):
    key, spec = facts.key_of(reservation), reservation["spec"]
    blocks = [each for each in storm.all("GPUClaim") if facts.reservation_of(each) == key]
    kept = [each for each in blocks if not facts.is_deleted(each)]
    missing = (0 if facts.is_deleted(reservation) or ends.has_ended(reservation) else spec["replicas"]) - len(kept)
    assert missing >= 0, f"{key} keeps too many blocks"
    assert reservation["status"]["replicas"] == sum(map(facts.holds, kept)), f"{key} miscounts its blocks"
    room = _room(storm, reservation, spec.get("nodeSelector", {}))
    if "startAt" in spec and not reservation["status"].get("grantedBatches") and (missing or facts.booked(reservation)):
        bookings.check_at_rest(storm, reservation, room.keys())
    has_started = spec.get("startAt", "") <= stamp(storm.now)
    if missing and has_started and sum(free // spec["count"] for free in room.values()) >= missing:
        unbooked = missing * spec["count"] - facts.booked(reservation).total()
        assert aftermath.is_refused(storm, reservation, unbooked), f"{key} waits although it fits"
    for block in blocks:
        if facts.is_deleted(block):
            node = block["status"]["nodeName"]
            drawn = facts.drawn_on(block, storm.all("Pod"))
            there = [each for each in blocks if each["status"].get("nodeName") == node]
            assert drawn > (len(there) - 1) * spec["count"], f"{key} keeps a deleted block that no pod needs"


def _is_served_if_it_fits(storm, pod):
    key, metadata = facts.key_of(pod), pod["metadata"]
    if "nodeName" in pod["spec"] or not facts.is_live(pod):
        is_stranded = facts.is_live(pod) and not storm.find("Node", pod["spec"]["nodeName"])
        assert is_stranded or not metadata.get("finalizers"), f"pod {key} keeps its finalizer"
        return
    for name in filter(None, map(units.reservation_of_share, facts.shares(pod))):
        reservation = storm.find("GPUReservation", name)
        is_gone = not reservation or facts.is_deleted(reservation) or ends.has_ended(reservation)
        assert not is_gone, f"pod {key} waits for a share that is gone"
    claims = [each for each in storm.all("GPUClaim") if facts.made_for(each) == metadata["uid"]]
    if facts.is_gated(pod) and not terms.stopping_budgets(storm.stored, metadata["namespace"]):
        assert len(claims) == len(facts.items(metadata)), f"pod {key} lacks its claims"
        assert not facts.is_spot(pod), f"spot pod {key} stays gated"
        total, selector = sum(each["spec"]["count"] for each in claims), pod["spec"].get("nodeSelector", {})
        rooms = [(_room(storm, each, selector), each["spec"]["count"]) for each in claims]
        if any(all(room.get(node, 0) >= count for room, count in rooms) for node in rooms[0][0]):
            assert any(aftermath.over_budget(storm, each, total) for each in claims), (
                f"pod {key} waits although it fits"
            )


def _open_to(storm, order, node, free):
    """The free units that are not earmarked, and that no booking needs before the order would have ended."""
    owner = storm.find("GPUReservation", facts.reservation_of(order) or "") or order
    if facts.is_on_demand(order):
        end = terms.NEVER
    elif ends.start_of(owner) == terms.NEVER:
        end = terms.end_of_order(storm.stored, owner, storm.now)
    else:
        end = terms.status_time(owner, "grantedUntil")
    resource = facts.resource_of(storm.find("GPUClass", order["spec"]["className"]))
    unbooked = calendar.room_now(storm.stored, node, resource, free, end, own=facts.key_of(order))
    return max(min(unbooked, free - earmarks.kept_from(storm.stored, order, node)), 0)


def _room(storm, order, selector):
    """By node that takes new holds of its class: the units that the order could have."""
    gpu_class, classes = storm.find("GPUClass", order["spec"]["className"]), storm.all("GPUClass")
    return {
        (name := node["metadata"]["name"]): _open_to(
            storm, order, name, units.free(storm, name, facts.resource_of(gpu_class))
        )
        for node in storm.all("Node")
        if facts.takes_new_holds(storm.stored, node, gpu_class, classes, storm.now)
        and selector.items() <= node["metadata"]["labels"].items()
    }
