"""What runs on a node's units, for people and dashboards.

The ledger counts every request beyond a hold as raw, since nobody else can have those units. But a pod with a share
has passed our checks: its claim is about to be attached, or its block has been lost under it.
"""

from typing import NamedTuple

from gpuhold.rules.cache.view import View


class UnitsInUse(NamedTuple):
    # By the pods of claims and reservations, and by on-demand pods.
    running: int
    # The part of that which no claim holds.
    unheld: int
    raw: int


def units_in_use(view: View, node: str, resource: str) -> UnitsInUse:
    account = view.ledger.account(node, resource)
    claims = (claim for claim in view.claims_on(node) if claim.holds and claim.resource == resource)
    running = sum(claim.count for claim in claims if not claim.reservation and view.is_running(claim))
    reservations, on_demand = set(), set()
    for pod in view.carriers_on(node):
        for user, name, units in pod.requests_by_user():
            if name == resource and user != pod.consumer_uid:
                reservations.add(user)
                running += units
            elif name == resource and pod.class_shares:
                on_demand.add(user)
    beyond_blocks, unattached = (
        sum(max(account.balances.get(user, 0), 0) for user in users) for users in (reservations, on_demand)
    )
    unheld = beyond_blocks + unattached
    return UnitsInUse(running + unattached, unheld, account.raw - unheld)
