"""What is promised of a node's units at later times, worked out from the stored objects."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from soak import facts
from soak.terms import NEVER, moment, status_time

MARGIN = timedelta(minutes=5)
# Before the soak's clock and the real one, by which the chaos run uses these functions.
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


class Promise(NamedTuple):
    # A reservation's key, a claim's or a pod's UID.
    owner: str
    units: int
    start: datetime
    end: datetime


def _all(objects, kind):
    return [found for (found_kind, _), found in objects.items() if found_kind == kind]


def age(reservation):
    return reservation["metadata"]["creationTimestamp"], facts.key_of(reservation)


def bookings(objects, node, resource):
    """Oldest first."""
    return [
        Promise(facts.key_of(each), units, moment(each["spec"]["startAt"]), status_time(each, "grantedUntil"))
        for each in sorted(_all(objects, "GPUReservation"), key=age)
        if (units := facts.booked(each)[node])
        and facts.resource_of(objects["GPUClass", each["spec"]["className"]]) == resource
    ]


def holds(objects, node, resource):
    """Without on-demand claims, and the first blocks of a reservation until they are granted."""
    found = []
    for claim in _all(objects, "GPUClaim"):
        if facts.place(claim) == (node, resource) and not facts.is_on_demand(claim):
            key = facts.reservation_of(claim)
            order = objects.get(("GPUReservation", key), claim)
            if not facts.booked(order) and (not key or "startedAt" in order.get("status", {})):
                owner = key or claim["status"].get("attachedTo", claim["metadata"])["uid"]
                found.append(Promise(owner, claim["spec"]["count"], LONG_AGO, status_time(order, "grantedUntil")))
    return found


def promised_at(when, promises):
    return sum(each.units for each in promises if each.start <= when < each.end + MARGIN)


def excess(objects, node, resource, cards, pods):
    """By booking: how many units too many are promised at its start. `pods` run on demand, and have no end."""
    booked = bookings(objects, node, resource)
    promises = booked and booked + holds(objects, node, resource)
    lasting = sum(facts.requests(pod).get(resource, 0) for pod in pods)
    return +Counter({each.owner: promised_at(each.start, promises) + lasting - cards for each in booked})


def room(objects, node, resource, free, start, end, others):
    """For a use in that time, beside the bookings in `others`. `free` is what is free now."""
    ending = [each for each in holds(objects, node, resource) if each.end != NEVER]
    moments = [each.start for each in others if (start or LONG_AGO) <= each.start < end + MARGIN]
    lasting = free + sum(each.units for each in ending)
    rooms = [lasting - promised_at(when, ending + others) for when in [*moments, *filter(None, [start])]]
    return min(rooms if start else [free, *rooms])


def room_now(objects, node, resource, free, end=NEVER, own=None):
    others = [each for each in bookings(objects, node, resource) if each.owner != own]
    return room(objects, node, resource, free, None, end, others)
