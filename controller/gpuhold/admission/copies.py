"""A copied or restored pod brings along what was decided for the original. That is dropped, and decided afresh."""

from gpuhold.admission.pod_spec import all_containers, drop_pin, node_terms
from gpuhold.admission.review import Json
from gpuhold.api import names, shares
from gpuhold.api.meta import Metadata
from gpuhold.api.resources import is_extended

_GATE = {"name": names.SCHEDULING_GATE}


def drop_earlier_decisions(pod: Json, original: Metadata) -> None:
    metadata, spec = pod.get("metadata") or {}, pod.get("spec") or {}
    annotations = metadata.get("annotations") or {}
    if annotations.pop(names.PINNED_ANNOTATION, None) is not None or _has_unmarked_pin(spec, original):
        drop_pin(spec)
    if annotations.pop(names.ADDED_CLAIMS_ANNOTATION, None) is not None:
        annotations.pop(names.CLAIMS_ANNOTATION, None)
        (metadata.get("labels") or {}).pop(names.REFERENCE_LABEL, None)
    if names.BILLING_FINALIZER in original.finalizers:
        metadata["finalizers"].remove(names.BILLING_FINALIZER)
    if _GATE in (spec.get("schedulingGates") or ()):
        spec["schedulingGates"].remove(_GATE)
    drop_shares(spec)


def drop_shares(spec: Json) -> None:
    for container in all_containers(spec):
        for side in ("limits", "requests"):
            amounts = (container.get("resources") or {}).get(side) or {}
            for name in [name for name in amounts if name.startswith(shares.PREFIX)]:
                del amounts[name]


def _has_unmarked_pin(spec: Json, metadata: Metadata) -> bool:
    """Release 0.1.0 did not mark its pins. Its pinned pods have our label, GPU limits, and no gate any more."""
    if names.REFERENCE_LABEL not in metadata.labels or names.ADDED_CLAIMS_ANNOTATION in metadata.annotations:
        return False
    if _GATE in (spec.get("schedulingGates") or ()) or (
        metadata.controller and metadata.controller.kind == "DaemonSet"
    ):
        return False
    limits = [name for each in all_containers(spec) for name in (each.get("resources") or {}).get("limits") or ()]
    if any(name.startswith(shares.PREFIX) for name in limits) or not any(map(is_extended, limits)):
        return False
    last_fields = [(term.get("matchFields") or [{}])[-1] for term in node_terms(spec) if term]
    return bool(last_fields) and all(each == last_fields[0] and each.get("operator") == "In" for each in last_fields)
