"""PersistentVolumes and their claims, which can tie a waiting pod, a VM and their GPU claims to some nodes."""

from gpuhold.api.volumes import Volume, VolumeClaim
from gpuhold.rules.cache.reactions.carriers import carrier_changed
from gpuhold.rules.cache.reactions.update import Update, either


def volume_claim_changed(update: Update, old: VolumeClaim | None, new: VolumeClaim | None) -> None:
    if old:
        update.store.claims_of_volume.discard(old.volume, old.key)
    if new:
        update.store.claims_of_volume.add(new.volume, new.key)
    _revisit_users(update, either(old, new).key)


def volume_changed(update: Update, old: Volume | None, new: Volume | None) -> None:
    for key in update.store.claims_of_volume[either(old, new).name]:
        _revisit_users(update, key)


def _revisit_users(update: Update, volume_claim: str) -> None:
    for key in update.store.pods_with_volume[volume_claim]:
        pod = update.view.pods[key]
        if pod.shares:
            carrier_changed(update, pod, pod)
        update.revisit_consumer(pod.consumer_uid)
    for ref in update.store.vms_with_volume[volume_claim]:
        update.changes.revisit_claims(update.view.named_claims.get(ref, ()))
