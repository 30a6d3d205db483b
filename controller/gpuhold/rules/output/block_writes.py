"""The writes that make a reservation's blocks."""

from collections.abc import Container, Iterator
from itertools import count

from gpuhold.api import kinds, names
from gpuhold.api.meta import object_key, short_hash
from gpuhold.api.reservations import Reservation
from gpuhold.rules.output.writes import Write, create


def create_blocks(reservation: Reservation, claim_keys: Container[str]) -> Iterator[Write]:
    """Without end. The names repeat, so that a create which lands late makes no second block."""
    spec: dict[str, object] = {"className": reservation.class_name, "count": reservation.count}
    if reservation.node_selector:
        spec["nodeSelector"] = reservation.node_selector
    prefix = f"{reservation.name}-{short_hash(reservation.next_batch)[:5]}"
    for number in count():
        if object_key(reservation.namespace, f"{prefix}-{number}") not in claim_keys:
            metadata = {
                "name": f"{prefix}-{number}",
                "namespace": reservation.namespace,
                "labels": {names.RESERVATION_LABEL: reservation.name},
                "annotations": {names.BATCH_ANNOTATION: reservation.next_batch},
                "finalizers": [names.CLAIM_FINALIZER],
            }
            yield create(kinds.CLAIM, metadata, {"spec": spec}, "created block")
