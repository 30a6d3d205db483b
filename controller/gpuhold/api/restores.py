"""How to tell that an object comes from a backup or an export."""

from datetime import datetime

from gpuhold.api import names
from gpuhold.api.lifetimes import Ends
from gpuhold.api.meta import Metadata, Object


class Restorable(Ends, frozen=True, kw_only=True):
    """The part of a claim's or a reservation's status that is about restores."""

    # The namespace and UID of the object that the binder wrote this status to. A restored object has another UID.
    written_for: str | None = None
    # For an order that was waiting when it was restored. It stands in for the creation time, which is new.
    ordered_at: datetime | None = None


def identity_of(found: Object | Metadata) -> str:
    return f"{found.namespace}/{found.uid}"


def restore_name(metadata: Metadata) -> str:
    """Empty unless Velero or an import that is under way has marked it. Anybody can, so it must grant no units."""
    return metadata.labels.get(names.RESTORE_LABEL) or metadata.annotations.get(names.IMPORT_ANNOTATION, "")


def is_from_elsewhere(metadata: Metadata, status: Restorable, *, has_phase: bool) -> bool:
    """Release 0.1.0 did not say whose a status was, so there only Velero's label tells."""
    if status.written_for:
        return status.written_for != identity_of(metadata)
    return has_phase and names.RESTORE_LABEL in metadata.labels


def is_being_imported(metadata: Metadata) -> bool:
    return names.IMPORT_ANNOTATION in metadata.annotations
