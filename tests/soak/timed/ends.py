"""A claim or reservation ends when its tenant or a budget says so: no sooner, and no later."""

from lab.paper_cluster import stamp
from soak import facts, terms
from soak.terms import NEVER, moment, status_time
from soak.timed import calendar


def start_of(order):
    status = order.get("status", {})
    return moment(status.get("startedAt") or status.get("heldSince"))


def has_ended(order):
    return facts.phase(order) == "Expired" or "endedAt" in order.get("status", {})


def is_order_with_an_end(found):
    return found["kind"] == "GPUReservation" or (found["kind"] == "GPUClaim" and not facts.reservation_of(found))


def due(order):
    """By its stored status and spec."""
    status, start = order.get("status", {}), start_of(order)
    if start == NEVER:
        spec = order["spec"]
        return terms.wanted_end(order, moment(spec["startAt"])) if "startAt" in spec else moment(spec.get("endAt"))
    idle = (
        terms.after(moment(status["idleSince"]), order["spec"].get("idleTimeout")) if "idleSince" in status else NEVER
    )
    return min(status_time(order, "grantedUntil"), terms.wanted_end(order, start), idle)


def is_cut_short(objects, namespace):
    return any(each["spec"].get("onExhausted") == "Expire" for each in terms.stopping_budgets(objects, namespace))


def check_write(storm, known, before, after):
    """`known` is what the binder knew when it planned the write."""
    key, now, namespace = facts.key_of(after), storm.now, after["metadata"]["namespace"]
    assert facts.phase(after) == "Expired" or facts.phase(before) != "Expired", f"{key} is no longer Expired"
    # The binder writes the accounts, so it may know a newer one than its watch has brought.
    accounts = {slot: found for slot, found in storm.stored.items() if slot[0] == "GPUAccount"}
    if any(is_cut_short(objects, namespace) for objects in (known, {**known, **accounts}, storm.stored)):
        return
    if has_ended(after) and not has_ended(before):
        assert min(due(before), due(after)) <= now, f"{key} ends before its time"
    was, granted, start = status_time(before, "grantedUntil"), status_time(after, "grantedUntil"), start_of(after)
    if granted != was:
        wanted = terms.wanted_end(after, start)
        asked = terms.end_of_order(known, after, start) if start_of(before) == NEVER else wanted
        assert granted == asked or asked <= granted <= now, f"{key} is granted an end that nobody asked for"
        if start_of(before) == NEVER or granted > was:
            assert granted <= max(terms.latest_end(known, after, start if was < NEVER else max(start, now)), now), (
                f"{key} outlasts its budget's maxDuration"
            )


def check_closed_period(known, claim):
    boundary = status_time(claim, "billedFrom")
    order = (
        known.get(("GPUReservation", facts.reservation_of(claim)), {"metadata": {}})
        if facts.reservation_of(claim)
        else claim
    )
    pods = [found for (kind, _), found in known.items() if kind == "Pod"]
    if not (claim["status"].get("attachedTo") or (facts.reservation_of(claim) and facts.drawn_on(claim, pods))):
        end = min(status_time(order, "expiresAt"), moment(order["metadata"].get("deletionTimestamp")))
        assert boundary <= end or claim["status"].get("heldUntil"), f"{facts.key_of(claim)} is billed past its end"


def time_is_up(storm, known, pod):
    """Of the claim or the reservation that it runs on, by what is stored or what the binder knew."""
    reservations = {".".join(share.split(".")[2:4]) for share in facts.shares(pod) if share.startswith("gpuhold.held.")}
    return any(
        facts.key_of(order).replace("/", ".") in reservations and has_ended(order)
        if order["kind"] == "GPUReservation"
        else order.get("status", {}).get("attachedTo", {}).get("uid") == pod["metadata"]["uid"]
        and due(order) <= storm.now
        for order in filter(is_order_with_an_end, [*storm.stored.values(), *known.values()])
    )


def bounds_of_the_bill(storm, claim, hold):
    """What an end changes in them. The time past it is not billed if no binder was there to stop the pods."""
    order = storm.find("GPUReservation", facts.reservation_of(claim) or "") or claim
    if (end := status_time(order, "expiresAt")) > storm.now:
        return hold
    end = max(stamp(end), hold["since"])
    bounds = hold | {"not before": min(hold["not before"], end)}
    if facts.phase(claim) == "Expired" and not (facts.is_deleted(claim) or facts.is_template(claim)):
        bounds |= {"not before": end} | ({} if hold["consumer"] else {"not after": end})
    if end < stamp(storm.restarted):
        bounds |= {"not after": end, "used until": "", "ran on unbilled": True}
    return bounds


def check_at_rest(storm):
    for order in filter(is_order_with_an_end, storm.stored.values()):
        key, namespace = facts.key_of(order), order["metadata"]["namespace"]
        if facts.is_deleted(order) or facts.is_on_demand(order):
            continue
        if facts.phase(order) == "Expired":
            assert not _holds_of(storm, order), f"{key} is Expired, and has blocks"
            continue
        assert due(order) > storm.now, f"{key} outlasts its end"
        if (start := start_of(order)) == NEVER:
            continue
        assert not is_cut_short(storm.stored, namespace), f"{key} outlasts its budget"
        _idles_if_unused(storm, order)
        wanted, granted = terms.wanted_end(order, start), status_time(order, "grantedUntil")
        assert granted <= wanted, f"{key} is not shortened"
        if granted < wanted <= terms.latest_end(storm.stored, order, start):
            is_refused = terms.stopping_budgets(storm.stored, namespace) or _meets_a_booking(storm, order, wanted)
            assert is_refused, f"{key} is not extended although nothing is in the way"


def _holds_of(storm, order):
    if order["kind"] == "GPUClaim":
        return [order] * facts.holds(order)
    blocks = (each for each in storm.all("GPUClaim") if facts.reservation_of(each) == facts.key_of(order))
    return list(filter(facts.holds, blocks))


def _idles_if_unused(storm, order):
    held = _holds_of(storm, order)
    if held and "idleTimeout" in order["spec"]:
        is_used = order["status"].get("attachedTo") or order["status"].get("usedUnits")
        assert bool(is_used) != ("idleSince" in order["status"]), f"{facts.key_of(order)} is wrong about being idle"


def _meets_a_booking(storm, order, wanted):
    resource = facts.resource_of(storm.find("GPUClass", order["spec"]["className"]))
    granted, units = status_time(order, "grantedUntil"), facts.booked(order)
    units.update({node: count for (node, _), count in facts.held(_holds_of(storm, order)).items()})
    for node, count in units.items():
        booked = calendar.bookings(storm.stored, node, resource)
        free = storm.referee.free(node, resource)
        for later in (each for each in booked if granted <= each.start - calendar.MARGIN < wanted):
            if (
                calendar.room(storm.stored, node, resource, free, later.start, later.start - calendar.MARGIN, booked)
                < count
            ):
                return True
    return False
