"""The first order in line collects units, nobody else gets them, and none are kept in vain."""

from datetime import timedelta

from lab.objects import condition
from soak import aftermath, facts, terms
from soak.line import earmarks
from soak.on_demand import units
from soak.timed import calendar

# A collector looks again this often.
_SECOND_LOOK = timedelta(minutes=1)


def check_bind(decision, served, order):
    """Of a new order that is in no set. `served` is the most that the binder has known the node to serve."""
    node, name = order["status"]["nodeName"], order["spec"]["className"]
    known, stored = (earmarks.marks_on(each, node, name) for each in (decision.known, decision.stored))
    certain = [each for each in stored if each in known and facts.key_of(each.owner) not in decision.changing]
    owners = {facts.key_of(each.owner) for each in known + stored}
    if facts.key_of(order) not in owners and (kept := sum(each.units for each in certain if not each.is_for_a_loss)):
        claims = (found for (kind, _), found in decision.stored.items() if kind == "GPUClaim")
        held = facts.held(each for each in claims if not facts.is_on_demand(each))[facts.place(order)]
        assert held + kept + order["spec"]["count"] <= served, f"{facts.key_of(order)} is given earmarked units"


def check_at_rest(storm):
    for gpu_class in storm.all("GPUClass"):
        name = gpu_class["metadata"]["name"]
        collecting = [each for each in earmarks.marks(storm.stored, name) if not each.is_for_a_loss]
        for mark in collecting:
            _is_not_in_vain(storm, gpu_class, mark)
        alone = {facts.key_of(each.owner) for each in collecting if not _is_in_a_set(storm, each.owner)}
        assert len(alone) <= 1, f"{alone} all collect units of {name}"
        for order in storm.all("GPUClaim") + storm.all("GPUReservation"):
            if order["spec"]["className"] == name and _is_due_to_collect(storm, gpu_class, order):
                assert any(_rank(storm, each.owner) <= _rank(storm, order) for each in collecting), (
                    f"{facts.key_of(order)} is passed over: neither it nor an order ahead of it collects units"
                )


def _is_not_in_vain(storm, gpu_class, mark):
    order, key = mark.owner, facts.key_of(mark.owner)
    assert not mark.making_room, f"{key} never finishes making room"
    assert _collects_from(storm, gpu_class, order) <= storm.now, f"{key} collects before its time"
    assert _blocks_missing(storm, order), f"{key} collects, but lacks nothing"
    assert mark.units <= _most_it_could_get(storm, gpu_class, order, mark.node), (
        f"{key} collects on {mark.node}, where it can never fit"
    )
    if not facts.is_template(order):
        wanted = _blocks_missing(storm, order) * order["spec"]["count"] - facts.booked(order).total()
        assert not aftermath.is_refused(storm, order, wanted), f"{key} collects although it waits for a budget"


def _is_due_to_collect(storm, gpu_class, order):
    spec, blocks = order["spec"], _blocks_missing(storm, order)
    if not blocks or "startAt" in spec or facts.reservation_of(order) or _is_in_a_set(storm, order):
        return False
    if _collects_from(storm, gpu_class, order) + _SECOND_LOOK > storm.now:
        return False
    nodes = [
        name
        for node in storm.all("Node")
        if not calendar.bookings(storm.stored, name := node["metadata"]["name"], facts.resource_of(gpu_class))
        and not any(each.is_for_a_loss for each in earmarks.marks_on(storm.stored, name, spec["className"]))
    ]
    fitting = sum(_most_it_could_get(storm, gpu_class, order, node) // spec["count"] for node in nodes)
    return fitting >= blocks and not aftermath.is_refused(storm, order, blocks * spec["count"])


def _is_in_a_set(storm, order):
    return facts.is_template(order) or any(facts.key_of(order) in facts.named(pod) for pod in storm.all("Pod"))


def _blocks_missing(storm, order):
    if facts.is_deleted(order) or facts.phase(order) == "Expired":
        return 0
    if order["kind"] == "GPUClaim":
        return int(facts.phase(order) == "Pending")
    blocks = [each for each in storm.all("GPUClaim") if facts.reservation_of(each) == facts.key_of(order)]
    return max(order["spec"]["replicas"] - sum(not facts.is_deleted(each) for each in blocks), 0)


def _most_it_could_get(storm, gpu_class, order, name):
    """If everybody else left the node. The blocks that it already has stay."""
    node, resource = storm.find("Node", name), facts.resource_of(gpu_class)
    if not (node and facts.takes_new_holds(storm.stored, node, gpu_class, storm.all("GPUClass"), storm.now)):
        return 0
    if not order["spec"].get("nodeSelector", {}).items() <= node["metadata"]["labels"].items():
        return 0
    blocks = (each for each in units.claims_on(storm, name) if facts.reservation_of(each) == facts.key_of(order))
    own = facts.held(each for each in blocks if not facts.is_deleted(each))[name, resource]
    return facts.served(storm.stored, name, resource) - own


def _collects_from(storm, gpu_class, order):
    return terms.after(_rank(storm, order)[1], gpu_class["spec"].get("earmarkAfter"))


def _rank(storm, order):
    """By priority, then by age. A reservation's increase is as old as its wait."""
    budgets = terms.budgets_over(storm.stored, order["metadata"]["namespace"])
    priority = max((each["spec"]["priority"] for each in budgets if "priority" in each["spec"]), default=0)
    since = order.get("status", {}).get("grantedBatches") and condition(order, "Waiting").get("lastTransitionTime")
    return -priority, terms.moment(since or order["metadata"]["creationTimestamp"])
