"""What must hold in on-demand mode whenever the faults pause, and once they have stopped."""

from functools import partial

from soak import aftermath, facts
from soak.on_demand import units


def check_at_rest(storm):
    assert not storm.view.bookings, "units are booked for ever"
    for node in storm.all("Node"):
        name = node["metadata"]["name"]
        assert not units.overdrawn_shares(storm, name, facts.pods_on(storm.all("Pod"), name)), (
            f"a pod stays on units of {name} that are not its own"
        )
        found, due = facts.published(node), units.settled_shares(storm, node)
        assert found == due == facts.published(node, "capacity"), f"{name} has the shares {found}, and not {due}"
    for block in filter(facts.reservation_of, storm.all("GPUClaim")):
        assert block["metadata"]["uid"] in storm.referee.granted, f"block {facts.key_of(block)} stays ungranted"
    for reservation in storm.all("GPUReservation"):
        _has_all_its_blocks_that_fit(storm, reservation)
    for pod in filter(facts.shares, storm.all("Pod")):
        _is_served_if_it_fits(storm, pod)
    aftermath.every_order_that_fits_is_bound(storm, partial(units.free, storm))


def check_aftermath(storm, people):
    storm.wait(aftermath.CALM)
    check_at_rest(storm)
    aftermath.no_work_was_missed(storm)
    if storm.find("GPUBudget", "x"):
        storm.delete("GPUBudget", "x")
    people.repair_nodes()
    for kind in (None, *storm.random.sample(["Pod", "GPUReservation"], 2), "GPUClaim"):
        for found in storm.all(kind):
            if not facts.reservation_of(found) or kind != "GPUClaim":
                storm.delete(kind, facts.key_of(found))
        storm.wait(aftermath.CALM)
        check_at_rest(storm)
    assert not [each for kind in ("Pod", "GPUReservation", "GPUClaim") for each in storm.all(kind)], "a deletion hangs"
    storm.referee.bills.check()


def _has_all_its_blocks_that_fit(storm, reservation):
    key, spec = facts.key_of(reservation), reservation["spec"]
    blocks = [each for each in storm.all("GPUClaim") if facts.reservation_of(each) == key]
    kept = [each for each in blocks if not facts.is_deleted(each)]
    missing = (0 if facts.is_deleted(reservation) else spec["replicas"]) - len(kept)
    assert missing >= 0, f"{key} keeps too many blocks"
    assert reservation["status"]["replicas"] == sum(map(facts.holds, kept)), f"{key} miscounts its blocks"
    room = _room(storm, spec["className"], spec.get("nodeSelector", {}))
    if missing and sum(free // spec["count"] for free in room.values()) >= missing:
        assert aftermath.over_budget(storm, reservation, missing * spec["count"]), f"{key} waits although it fits"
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
        is_gone = not reservation or facts.is_deleted(reservation)
        assert not is_gone, f"pod {key} waits for a share that is gone"
    claims = [each for each in storm.all("GPUClaim") if facts.made_for(each) == metadata["uid"]]
    if facts.is_gated(pod):
        assert len(claims) == len(facts.items(metadata)), f"pod {key} lacks its claims"
        total, selector = sum(each["spec"]["count"] for each in claims), pod["spec"].get("nodeSelector", {})
        rooms = [(_room(storm, each["spec"]["className"], selector), each["spec"]["count"]) for each in claims]
        if any(all(room.get(node, 0) >= count for room, count in rooms) for node in rooms[0][0]):
            assert any(aftermath.over_budget(storm, each, total) for each in claims), (
                f"pod {key} waits although it fits"
            )


def _room(storm, class_name, selector):
    """By node that takes new holds of the class: its free units."""
    gpu_class, classes = storm.find("GPUClass", class_name), storm.all("GPUClass")
    return {
        node["metadata"]["name"]: max(units.free(storm, node["metadata"]["name"], facts.resource_of(gpu_class)), 0)
        for node in storm.all("Node")
        if facts.takes_new_holds(storm.stored, node, gpu_class, classes)
        and selector.items() <= node["metadata"]["labels"].items()
    }
