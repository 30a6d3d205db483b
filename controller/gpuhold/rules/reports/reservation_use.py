"""The numbers in a reservation's status. They change with its pods, so they are written at most every few seconds."""

from collections.abc import Iterator
from datetime import timedelta

from msgspec.structs import replace

from gpuhold.api import kinds
from gpuhold.api.meta import ObjectRef
from gpuhold.rules.cache.blocks import figures, sort_blocks
from gpuhold.rules.output.writes import Write, report_status
from gpuhold.rules.reports.context import ReportContext

USE_INTERVAL = timedelta(seconds=2)


def report_reservation_use(context: ReportContext, key: str) -> Iterator[Write]:
    view = context.view
    reservation = view.reservations.get(key)
    if reservation and reservation.status.phase and not reservation.restored:
        status = replace(reservation.status, **figures(view, key, sort_blocks(view, key)))
        if status != reservation.status:
            # Under this name the interval applies to it, and the reservation's own writes do not wait for it.
            yield replace(report_status(reservation, status), ref=ObjectRef(kinds.RESERVATION_USE, key))
