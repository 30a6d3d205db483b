"""Backing up a paper cluster, and restoring it through the real webhooks."""

import copy
import itertools
from datetime import timedelta

from gpuhold.admission.claims import admit_claim
from gpuhold.admission.reservations import admit_reservation
from gpuhold.admission.review import Request
from lab.api import Object, Objects
from lab.backups import as_velero_creates
from lab.paper_shares import SharesCluster

_ORDER_WEBHOOKS = {"GPUClaim": admit_claim, "GPUReservation": admit_reservation}
_FIRST_UIDS = itertools.count(10**6, 10**6)


def back_up(cluster: SharesCluster) -> Objects:
    return copy.deepcopy(list(cluster.stored.values()))


def rebuilt(old: SharesCluster, after: timedelta) -> SharesCluster:
    """A new control plane with the same nodes and settings, whose UIDs are all new."""
    cluster = SharesCluster(**vars(old.config))
    cluster.now, cluster._versions = old.now + after, itertools.count(next(_FIRST_UIDS))
    for node in old.all("Node"):
        cluster.create(node | {"metadata": {key: node["metadata"][key] for key in ("name", "labels")}})
    cluster.restart()
    cluster.settle()
    return cluster


def restore(
    cluster: SharesCluster, backup: Objects, *, with_status: bool = True, as_the_manual_says: bool = True
) -> None:
    """The binder gets a turn after each write, and no time passes. The manual has it disabled meanwhile."""
    if as_the_manual_says:
        cluster.reconfigure(enabled=False)
    for body, status in as_velero_creates(backup):
        kind, metadata = body["kind"], body["metadata"]
        key = "/".join(filter(None, [metadata.get("namespace"), metadata["name"]]))
        if cluster.find(kind, key):
            continue
        cluster.create(_admitted(cluster, body))
        cluster.settle()
        if status and with_status:
            cluster.patch(kind, key, {"status": dict.fromkeys(cluster.find(kind, key).get("status", {})) | status})
            cluster.settle()
    if as_the_manual_says:
        cluster.reconfigure(enabled=True)
    cluster.settle()


def _admitted(cluster: SharesCluster, body: Object) -> Object:
    if webhook := _ORDER_WEBHOOKS.get(body["kind"]):
        request = Request(body, "CREATE", body["metadata"]["namespace"], now=cluster.now)
        return webhook(cluster.view, cluster.config, request).object
    return cluster.admit(body).object if body["kind"] == "Pod" else body
