"""Units that are kept for one order go to no other."""

from chaos.reading import firm_claims, takes_units
from soak import facts
from soak.timed import calendar


def booked_units_go_to_nobody_else(watcher, before, after):
    """A Lost claim whose pod has kept the units is only given back what it has."""
    if not (before and after) or facts.is_on_demand(after):
        return
    if after["kind"] == "GPUReservation":
        nodes = facts.booked(after) - facts.booked(before)
    else:
        is_new = takes_units(before, after) and before.get("status", {}).get("nodeName") != after["status"]["nodeName"]
        nodes = [after["status"]["nodeName"]] if is_new else []
    for node in nodes:
        resource = facts.resource_of(watcher.find("GPUClass", after["spec"]["className"]))
        worlds = watcher.stored | {(after["kind"], facts.key_of(after)): before}, watcher.stored
        cards = watcher.history.installed[node][resource]
        old, new = (calendar.excess(each, node, resource, cards, ()) for each in worlds)
        assert not new - old, f"{facts.key_of(after)} is given units of {node} that are booked: {dict(new)}"


def earmarked_units_go_to_no_other_order(watcher, before, after):
    """Writes overtake each other, so only the holds and earmarks count that are older than the decision to bind."""
    if not takes_units(before, after) or not _is_lone_order(watcher, before):
        return
    (node, resource), decided = facts.place(after), after["status"]["boundAt"]
    holds = (each for each in firm_claims(watcher) if facts.holds(each) and not facts.is_on_demand(each))
    held = facts.held(each for each in holds if each["status"]["boundAt"] < decided)
    limits = watcher.history.limits
    free = {name: limits[name, resource].highest_of_late - held[name, resource] for name in watcher.history.installed}
    left = free.pop(node) - after["spec"]["count"]
    # An order that fits elsewhere may have given up its earmark in a write that is still under way.
    earmarked = sum(
        units
        for (where, class_name, units), since in watcher.history.earmarks()
        if (where, class_name) == (node, after["spec"]["className"]) and since < decided
        if units > max(free.values(), default=0)
    )
    assert not earmarked or left >= earmarked, f"{facts.key_of(after)} is given units of {node} that are earmarked"


def _is_lone_order(watcher, claim):
    """Others may share the earmarks of their set or reservation."""
    is_in_company = (
        facts.reservation_of(claim) or facts.is_template(claim) or facts.key_of(claim) in watcher.history.named
    )
    return facts.phase(claim) == "Pending" and not (is_in_company or claim.get("status", {}).get("earmarks"))
