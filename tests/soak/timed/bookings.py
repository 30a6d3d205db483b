"""Booked units go to nobody else, and a booking that can be kept is."""

from collections import Counter

from lab.objects import condition
from soak import aftermath, facts, terms
from soak.line import earmarks
from soak.terms import NEVER, moment, status_time
from soak.timed import calendar


def check_write(storm, known_pods, before, after):
    """Cards can fail under a booking, so the limit is the cards that are installed."""
    if not any(map(facts.booked, storm.all("GPUReservation"))):
        return
    earlier = storm.stored | {(before["kind"], facts.key_of(before)): before}
    resource = facts.resource_of(storm.find("GPUClass", after["spec"]["className"]))
    for node, cards in storm.referee.installed.items():
        pods = [pod for pod in _on_demand(storm, node, resource) if pod["metadata"]["uid"] in known_pods]
        old, new = (calendar.excess(each, node, resource, cards[resource], pods) for each in (earlier, storm.stored))
        assert not new - old, f"{facts.key_of(after)} is given units of {node} that are booked: {dict(new)}"


def takes_booked_units(storm, pod):
    """For an on-demand pod that has just reached its node."""
    node = pod["spec"]["nodeName"]
    for resource, cards in storm.referee.installed[node].items():
        pods = _on_demand(storm, node, resource)
        if pod in pods and calendar.excess(storm.stored, node, resource, cards, pods):
            return True
    return False


def _on_demand(storm, node, resource):
    pods = facts.pods_on(storm.all("Pod"), node)
    return [pod for pod in pods if any(facts.is_free_share(each, resource) for each in facts.shares(pod))]


def check_at_rest(storm, reservation, nodes):
    """For one that has a start of its own, and no blocks yet. `nodes` take new holds of it."""
    key, spec, start = facts.key_of(reservation), reservation["spec"], moment(reservation["spec"]["startAt"])
    booked, wanted = facts.booked(reservation), spec["replicas"] * spec["count"]
    safe = Counter(
        {node: min(units, _room(storm, reservation, node)) for node, units in booked.items() if node in nodes}
    )
    safe.update({node: units for node, units in booked.items() if _is_back_in_time(storm, node, start)})
    safe = Counter({node: units - units % spec["count"] for node, units in safe.items() if units > 0})
    is_stopped = terms.stopping_budgets(storm.stored, reservation["metadata"]["namespace"])
    if start <= storm.now:
        free = {node: storm.referee.free(node, _resource(storm, reservation)) for node in safe}
        is_there = wanted and sum(min(units, free[node]) for node, units in safe.items()) >= wanted == safe.total()
        assert is_stopped or not is_there, f"{key} does not get the units that it has booked"
        return
    if safe.total() < min(booked.total(), wanted):
        assert condition(reservation, "Waiting").get("reason") == "BookingAtRisk", f"{key} is not told of its risk"
        missing = min(booked.total(), wanted) - safe.total()
    elif (missing := wanted - booked.total()) <= 0:
        assert not missing, f"{key} has booked too much"
        return
    elif is_stopped or not _may_book(storm, reservation, missing):
        return
    rooms = (_room(storm, reservation, node, beside_all=True) for node in nodes)
    fitting = sum(max(room, 0) // spec["count"] for room in rooms)
    assert fitting * spec["count"] < missing, f"{key} is not booked although it fits"


def _is_back_in_time(storm, name, start):
    """A booking stays on a node whose maintenance ends well before its start."""
    node = storm.find("Node", name)
    is_away = node and facts.is_under_maintenance(node, storm.now)
    return is_away and not facts.is_under_maintenance(node, start - calendar.MARGIN)


def _may_book(storm, reservation, units):
    metadata, start = reservation["metadata"], moment(reservation["spec"]["startAt"])
    advances = (each["spec"].get("maxAdvance") for each in terms.budgets_over(storm.stored, metadata["namespace"]))
    horizon = min((terms.after(moment(metadata["creationTimestamp"]), each) for each in advances), default=NEVER)
    is_too_long = terms.wanted_end(reservation, start) > terms.latest_end(storm.stored, reservation, start)
    return start <= horizon < NEVER and not is_too_long and not aftermath.over_budget(storm, reservation, units)


def _resource(storm, reservation):
    return facts.resource_of(storm.find("GPUClass", reservation["spec"]["className"]))


def _room(storm, reservation, node, beside_all=False):
    """Where a node is short, older bookings go first."""
    resource, start = _resource(storm, reservation), moment(reservation["spec"]["startAt"])
    end = status_time(reservation, "grantedUntil")
    others = calendar.bookings(storm.stored, node, resource)
    if not beside_all:
        others = others[: [each.owner for each in others].index(facts.key_of(reservation))]
    end = terms.wanted_end(reservation, start) if end == NEVER else end
    free = storm.referee.free(node, resource)
    if beside_all:
        marks = earmarks.marks_on(storm.stored, node, reservation["spec"]["className"])
        free -= min(sum(each.units for each in marks), max(free, 0))
    return calendar.room(storm.stored, node, resource, free, start, end, others)
