"""A backup tool tries each object once, and brings pods before their claims, classes and reservations.

So what it brings is never refused for what is missing or taken. It waits, and the binder checks it like any other.
"""

from gpuhold.admission.consumers import read_references
from gpuhold.admission.copies import drop_earlier_decisions
from gpuhold.admission.launchers import launcher_mark
from gpuhold.admission.pod_spec import add_share, all_containers, gate
from gpuhold.admission.review import Admitted, Json, Request, copied, section
from gpuhold.api import names, shares
from gpuhold.api.meta import object_key
from gpuhold.api.restores import restore_name
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.claimed import UnusableError, find_claimed


def admit_early_consumer(view: View, request: Request) -> Admitted | None:
    """It has its GPU limits and tolerations from the original. None if it can be decided afresh."""
    metadata = request.metadata
    if not restore_name(metadata) or launcher_mark(metadata):
        return None
    is_on_demand = view.cluster_settings.is_on_demand
    was_unmodified = names.ADDED_CLAIMS_ANNOTATION in metadata.annotations
    if not (is_on_demand if was_unmodified else _lacks_something(view, request)):
        return None
    pod = copied(request.object)
    drop_earlier_decisions(pod, metadata)
    if was_unmodified:
        section(pod, "metadata", "labels")[names.REFERENCE_LABEL] = "true"
        for key in metadata.annotations.keys() & {names.CLAIMS_ANNOTATION, names.ADDED_CLAIMS_ANNOTATION}:
            section(pod, "metadata", "annotations")[key] = metadata.annotations[key]
    spec = section(pod, "spec")
    for name in _shares_of(request.object) if is_on_demand else ():
        if (share := shares.parse_share(name)).class_name:
            add_share(spec, share.resource, name)
    gate(spec)
    return Admitted(pod)


def admit_pod_of_reservation(view: View, request: Request) -> Admitted | None:
    """It stays with its reservation, or it would be billed on demand beside it. None if it can be decided afresh."""
    metadata = request.metadata
    if not restore_name(metadata) or not view.cluster_settings.publishes_shares:
        return None
    brought = [shares.parse_share(name) for name in _shares_of(request.object)]
    if not brought or not all(share.reservation for share in brought):
        return None
    pod = copied(request.object)
    drop_earlier_decisions(pod, metadata)
    for share in brought:
        # The tool may be restoring into another namespace.
        key = object_key(request.namespace, share.reservation.partition("/")[2])
        if (reservation := view.reservations.get(key)) and reservation.closed_at:
            return None
        add_share(section(pod, "spec"), share.resource, shares.held_share(key, share.resource))
    return Admitted(pod)


def _lacks_something(view: View, request: Request) -> bool:
    try:
        find_claimed(view, request.namespace, read_references(request.metadata))
    except UnusableError as error:
        return error.provisional
    return False


def _shares_of(pod: Json) -> list[str]:
    limits = ((each.get("resources") or {}).get("limits") or {} for each in all_containers(pod.get("spec") or {}))
    return sorted({name for each in limits for name in each if name.startswith(shares.PREFIX)})
