"""No node and no budget is promised more than it has."""

from chaos.reading import firm_claims, is_spot, takes_units
from soak import facts


def a_bind_fits_its_node(watcher, before, after):
    """The scheduler may have placed an on-demand pod before a card failed, so those answer to the installed cards."""
    if not takes_units(before, after) or is_spot(after):
        return
    claims, (node, resource) = firm_claims(watcher), facts.place(after)
    units = facts.held(claims)[node, resource]
    assert units <= watcher.history.installed[node][resource], f"{node} has sold {units} units of {resource}"
    if not facts.is_on_demand(after):
        units = facts.held(each for each in claims if not facts.is_on_demand(each))[node, resource]
        assert units <= watcher.history.limits[node, resource].highest_of_late, f"{node} is promised {units} units"


def an_order_fits_its_budgets(watcher, before, after):
    """On-demand pods and bookings were counted before their claims got a node."""
    if takes_units(before, after) and facts.phase(before) == "Pending" and not facts.is_on_demand(after):
        reservation = watcher.find("GPUReservation", facts.reservation_of(after))
        if not (reservation and facts.booked(reservation)):
            _check_budgets(watcher, after, "a bind")


def a_booking_fits_its_budgets(watcher, before, after):
    if before and after and facts.booked(after).total() > facts.booked(before).total():
        _check_budgets(watcher, after, "a booking")


def an_ungated_pod_fits_its_budgets(watcher, before, after):
    if before and after and facts.is_gated(before) and not facts.is_gated(after) and facts.shares(after):
        _check_budgets(watcher, after, "an ungating")


def _check_budgets(watcher, order, cause):
    pods = [pod for pod in watcher.all("Pod") if not is_spot(pod)]
    for budget in () if is_spot(order) else watcher.all("GPUBudget"):
        name, spaces = budget["metadata"]["name"], facts.sharing(watcher.stored, budget, order["metadata"]["namespace"])
        used = facts.used(firm_claims(watcher), spaces, "total", pods, watcher.all("GPUReservation"))
        assert used <= watcher.history.limits[name].highest_of_late, f"budget {name} is exceeded by {cause}"
