"""Pods that carry a share."""

from gpuhold.api import kinds
from gpuhold.api.pods import Pod
from gpuhold.api.shares import parse_share
from gpuhold.rules.cache.reactions.update import Update, either


def carrier_changed(update: Update, old: Pod | None, new: Pod | None) -> None:
    """Also for a change to one of its volume claims, with the same pod as `old` and `new`."""
    store, _, changes, now = update
    pod, carriers = either(old, new), store.carriers
    before = carriers.places.get(pod.key, "")
    if old:
        carriers.remove(old)
    if new and not (new.node or new.finished or new.constraints.gates):
        ungated = store.ungated_since.setdefault(new.uid, now)
    else:
        ungated = store.ungated_since.pop(pod.uid, now)
    if new:
        carriers.add(new, _volume_node(update, new, before), store.unschedulable_since.get(new.uid, ungated))
    if not new or new.node or new.finished:
        update.set_aside(pod.ref, {})
    count_against_budgets(update, pod)

    after = carriers.places.get(pod.key, "")
    if before != after:
        for node in filter(None, (before, after)):
            _revisit_blocks(update, pod, node, has_left=node == before)
    if new and not new.finished and not (old and old.node):
        changes.report(kinds.POD_WITH_SHARE, pod.key)


def count_against_budgets(update: Update, pod: Pod) -> None:
    """An on-demand pod's claims count from its ungating, although they have no node yet."""
    store, ledger = update.store, update.store.ledger
    current = update.view.pods.get(pod.key)
    is_live = current is not None and current.uid == pod.uid and not current.finished
    is_admitted = is_live and (pod.awaits_billing or pod.ref in store.set_aside.owners)
    for key in pod.claim_keys():
        if is_admitted != (key in ledger.admitted):
            claim = update.view.claims.get(key)
            if claim:
                ledger.count_claim(claim, store.bookings.get(key), -1)
            ledger.admitted ^= {key}
            if claim:
                ledger.count_claim(claim, store.bookings.get(key), +1)
                update.changes.report(kinds.CLASS, claim.class_name)
                update.changes.report_accounts([claim.namespace])


def _volume_node(update: Update, pod: Pod, before: str) -> str:
    """The scheduler has chosen this node, and waits for a volume. Once that is bound, nothing shows the node."""
    claims = [found for key in pod.constraints.volume_claims if (found := update.view.volume_claims.get(key))]
    selected = next((each.selected_node for each in claims if each.selected_node), "")
    return selected or (before if not pod.unschedulable and all(each.volume for each in claims) else "")


def _revisit_blocks(update: Update, pod: Pod, name: str, *, has_left: bool) -> None:
    store, view, changes, now = update
    reservations = {parse_share(share).reservation for share in pod.shares} - {""}
    changes.report(kinds.RESERVATION_USE, *sorted(reservations))
    for key in sorted(reservations.intersection(view.reservations)):
        reservation = view.reservations[key]
        if reservation.status.ended_at or (
            reservation.lifetime.idle_timeout is not None and store.carriers.used(key) <= sum(pod.shares.values())
        ):
            changes.revisit_reservations([key])
    store.ledger.touched_nodes[name] = None
    is_open = name in view.nodes and view.nodes[name].schedulable
    for block in view.claims_on(name) if reservations else ():
        if block.reservation in reservations:
            if has_left:
                store.last_used[block.uid] = min(pod.finished_at or now, now)
            # Whether a block is in use matters only if it would otherwise move or end.
            if block.deleted or block.lost or block.waiting or view.hold_problem(block) or not is_open:
                changes.revisit_claims([block.key])
