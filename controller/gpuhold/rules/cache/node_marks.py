"""What each Node should carry: its shares, and the annotations that keep autoscalers from removing it."""

from gpuhold.api import names
from gpuhold.api.claims import Claim
from gpuhold.api.nodes import Node
from gpuhold.api.shares import free_share, held_share, parse_share, spot_share
from gpuhold.rules.cache.earmarks import Purpose
from gpuhold.rules.cache.future_room import timeline
from gpuhold.rules.cache.ledger import add
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config


def wanted_shares(view: View, config: Config, node: str) -> dict[str, int]:
    """kubelet fails pods that exceed a share, but ignores an absent one. So a share that is too low is left out."""
    shares = _held_shares(view, node)
    if config.is_on_demand:
        for class_name, resource in view.serving.by_node.get(node, {}).items():
            shares[free_share(class_name, resource)] = _free_units(view, node, class_name, resource)
            # While a pod waits for spot pods to leave, no other may take their place.
            if view.classes[class_name].spec.spot and not view.reclaims.on(node):
                served = view.supply.served(node, resource)
                shares[spot_share(class_name, resource)] = served - view.renamed_units(node, resource)
    return {name: units for name, units in shares.items() if units >= max(view.carriers.requested(node, name), 1)}


def _held_shares(view: View, node: str) -> dict[str, int]:
    shares: dict[str, int] = {}
    for claim in view.claims_on(node):
        if claim.reservation and claim.holds and not claim.deleted and not view.is_leaving(claim):
            reservation = view.reservations.get(claim.reservation)
            is_open = reservation and not reservation.closed_at and not view.stopping_budgets(claim.namespace)
            if is_open and not view.is_tentative(claim):
                add(shares, held_share(claim.reservation, claim.resource), claim.count)
    for name in shares:
        # After a rename, pods that still have the old resource name use the same blocks.
        shares[name] -= view.carriers.drawn(node, parse_share(name).reservation) - view.carriers.requested(node, name)
    return shares


def _free_units(view: View, node: str, class_name: str, resource: str) -> int:
    """The scheduler takes off the pods that carry the share, so their units are given back here."""
    account, share = view.ledger.account(node, resource), free_share(class_name, resource)
    carriers = (pod for pod in view.carriers_on(node) if share in pod.shares)
    unattached = sum(max(account.balances.get(pod.uid, 0), 0) for pod in carriers)
    promised = view.set_aside.for_reservations(node, class_name)
    room = view.room(node, resource) - view.renamed_units(node, resource) - promised
    if view.calendar.on(node):  # An on-demand pod has no end, so it gets no booked units.
        beside = timeline(view, node, resource, promised=promised).room_beside_bookings(None)
        room = room if beside is None else min(room, beside)
    room -= _kept_from_the_scheduler(view, node, class_name, room)
    return room + account.on_demand_by_class.get(class_name, 0) + unattached


def _kept_from_the_scheduler(view: View, node: str, class_name: str, room: int) -> int:
    """An on-demand pod needs the share itself, so its earmark is offered once all its units are there.

    As at the gate, only a Lost claim's earmark on the same node then goes before it.
    """
    kept = for_lost_claims = offered = 0
    for each in view.earmarks_on(node, class_name):
        owner, units = view.get(each.owner), each.units[node]
        if isinstance(owner, Claim) and owner.on_demand and units <= room:
            offered = max(offered, units)
        else:
            kept += units
            for_lost_claims += units if each.purpose is Purpose.LOST else 0
    return max(min(kept, room - offered), for_lost_claims) if offered else kept


def annotation_changes(view: View, config: Config, node: Node) -> dict[str, str | None]:
    """As a merge patch. An annotation that somebody else has set is left alone."""
    own = node.annotations.get(names.OWN_ANNOTATIONS)
    ours = [key for key in names.KEEP_NODE_ANNOTATIONS if own and key in own.split(",")]
    accounts = view.ledger.accounts_on(node.name).values()
    has_holds = any(each.held > sum(each.on_demand_by_class.values()) for each in accounts)
    if config.protect_nodes and (has_holds or view.calendar.on(node.name)):
        missing = [key for key in names.KEEP_NODE_ANNOTATIONS if key not in node.annotations]
        if not missing:
            return {}
        return {**dict.fromkeys(missing, "true"), names.OWN_ANNOTATIONS: ",".join(sorted({*ours, *missing}))}
    return {} if own is None else dict.fromkeys([*ours, names.OWN_ANNOTATIONS])
