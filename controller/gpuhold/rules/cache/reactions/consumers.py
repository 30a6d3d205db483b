"""Pods, VMIs and VMs."""

from gpuhold.api.kubevirt import VM
from gpuhold.api.meta import ObjectRef
from gpuhold.api.pods import Consumer, Pod
from gpuhold.rules.cache.reactions.carriers import carrier_changed
from gpuhold.rules.cache.reactions.spot import spot_pod_changed, waiting_pod_changed
from gpuhold.rules.cache.reactions.update import Update, either
from gpuhold.rules.cache.rejections import rejection


def pod_changed(update: Update, old: Pod | None, new: Pod | None) -> None:
    store = update.store
    if old:
        store.ledger.count_pod(old, -1)
        store.pods_of_consumer.discard(old.consumer_uid, old.key)
        for key in old.constraints.volume_claims:
            store.pods_with_volume.discard(key, old.key)
    if new:
        store.ledger.count_pod(new, +1)
        store.pods_of_consumer.add(new.consumer_uid, new.key)
        for key in new.constraints.volume_claims:
            store.pods_with_volume.add(key, new.key)
    pod = either(old, new)
    if new and new.unschedulable:
        # The condition's own time is no use: it has been False since the pod was gated.
        store.unschedulable_since.setdefault(pod.uid, update.now)
    else:
        store.unschedulable_since.pop(pod.uid, None)
    if pod.shares:
        carrier_changed(update, old, new)
    else:
        _remember_refusal(update, old, new)
    if pod.is_spot:
        spot_pod_changed(update, old, new)
    elif pod.unschedulable or (old and old.unschedulable):
        waiting_pod_changed(update, old, new)
    if pod.vmi_uid:
        update.revisit_consumer(pod.vmi_uid)
    else:
        consumer_changed(update, old, new)


def _remember_refusal(update: Update, old: Pod | None, new: Pod | None) -> None:
    """A pod that kubelet failed, or that was given up while the scheduler refused it, leaves its node to be avoided."""
    store, view, _, now = update
    if new and new.kubelet_refusal and not (old and old.kubelet_refusal):
        pod, node, reason = new, new.node, new.kubelet_refusal
    elif old and old.unschedulable and not (old.node or old.deleted) and (not new or (new.deleted and not new.node)):
        claim = next((view.claims[key] for key in store.claims_of_consumer[old.consumer_uid]), None)
        home = view.nodes.get(claim.node) if claim else None
        # A node that is cordoned, down or short of GPUs was refused for that, which is known to end with it.
        if not (claim and home and home.schedulable and view.room(home.name, claim.resource) >= 0):
            return
        if store.reclaims.of(old.key):  # So was one whose spot pods had yet to leave.
            return
        pod, node, reason = old, home.name, "Unschedulable"
    else:
        return
    store.rejections_by_consumer.add(pod.consumer_uid, rejection(node, reason, now), now)
    # A pod that had already failed when it was first listed may have done so long ago.
    if old and (consumer := view.consumers.get(pod.consumer_uid)):
        store.rejections_by_workload.add(consumer.workload, rejection(node, reason, now), now)


def consumer_changed(update: Update, old: Consumer | None, new: Consumer | None) -> None:
    consumer = either(old, new)
    if new:
        update.store.consumers[new.uid] = new
    else:
        update.store.consumers.pop(consumer.uid, None)
    needs_claims = new is not None and (not new.finished or (isinstance(new, Pod) and new.awaits_billing))
    _set_named_claims(update, consumer.ref, consumer.claim_keys() if needs_claims else ())
    update.revisit_consumer(consumer.uid)


def vm_changed(update: Update, old: VM | None, new: VM | None) -> None:
    claim_keys = new.claim_keys if new else ()
    _set_named_claims(update, either(old, new).ref, claim_keys)
    update.changes.revisit_claims(claim_keys)


def _set_named_claims(update: Update, namer: ObjectRef, claim_keys: tuple[str, ...]) -> None:
    store, view, changes, _ = update
    before = store.named_claims.get(namer, ())
    if before == claim_keys:
        return
    for key in store.named_claims.pop(namer, ()):
        store.named_by.discard(key, namer)
    for key in claim_keys:
        store.named_by.add(key, namer)
    if claim_keys:
        store.named_claims[namer] = claim_keys
    changes.sets[namer] = None
    changes.revisit_claims(before + claim_keys)
    for key in before + claim_keys:
        if key in view.claims:
            # Who stays on an overfull node is decided by set.
            changes.review_node(view.claims[key].node)
