"""The reservation webhook: refuse one whose blocks do not all fit now, and add the finalizer."""

from datetime import datetime

from msgspec.json import encode
from msgspec.structs import replace

from gpuhold.admission.orders import (
    asks_to_wait,
    judge_new_end,
    queue_or_refuse,
    refuse_times_in_the_past,
    with_finalizer,
)
from gpuhold.admission.review import Admitted, Request
from gpuhold.api import names
from gpuhold.api.meta import object_key
from gpuhold.api.reservations import MAX_REPLICAS, Reservation, decode_reservation
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.fit.blocks import check_blocks, place_blocks
from gpuhold.rules.fit.bookings import Window, check_advance, place_booking
from gpuhold.rules.fit.order_checks import Failure, check_end

_NOT_FIRM = (
    "this cluster allows raw GPU requests, so other pods can take reserved GPUs; "
    "ask your administrator for binder_raw_resource_names: on-demand"
)


def admit_reservation(view: View, config: Config, request: Request) -> Admitted:
    reservation = _order(request)
    if not reservation:
        return Admitted(request.object)
    if request.operation != "CREATE":
        title, stored = f"reservation {reservation.name}", view.reservations.get(reservation.key)
        return Admitted(request.object, judge_new_end(view, request, title, stored, reservation))
    if reservation.from_backup:
        # A backup tool would not try again. It waits instead.
        return Admitted(with_finalizer(request.object, names.RESERVATION_FINALIZER))
    admitted = _judge(view, config, request, reservation)
    if view.cluster_settings.raw_requests == names.ALLOWED:
        return admitted._replace(warnings=(*admitted.warnings, _NOT_FIRM))
    return admitted


def _judge(view: View, config: Config, request: Request, reservation: Reservation) -> Admitted:
    title = f"reservation {reservation.name or request.object['metadata'].get('generateName', '')}"
    waits, order = asks_to_wait(request, title), with_finalizer(request.object, names.RESERVATION_FINALIZER)
    if reservation.key in view.reservations:
        # "Already exists" is the answer to give, not that its own units are taken.
        return Admitted(order, provisional=not waits)
    refuse_times_in_the_past(title, reservation.lifetime, request.now)
    if failure := _failure(view, config, reservation, request.now):
        return queue_or_refuse(order, title, failure.refusal, waits=waits)
    # Budgets find a namespace by its labels.
    return Admitted(order, provisional=reservation.namespace not in view.namespaces)


def _failure(view: View, config: Config, reservation: Reservation, now: datetime) -> Failure | None:
    blocks, start = reservation.replicas, max(reservation.lifetime.start_at or now, now)
    failure = check_advance(view, reservation, start, now) if start > now else None
    failure = failure or check_end(view, reservation, start) or check_blocks(view, config, reservation, blocks)
    if failure or not blocks:
        return failure
    if start == now:
        found = place_blocks(view, reservation, blocks, now)
    elif (end := reservation.lifetime.end(start)) and end > start:
        found = place_booking(view, reservation, Window(reservation.class_name, reservation.count, start, end), blocks)
    else:
        return None  # The schema refuses it.
    return found if isinstance(found, Failure) else None


def _order(request: Request) -> Reservation | None:
    """None if it breaks the schema, which is checked after us and has the better messages."""
    try:
        found = decode_reservation(encode(request.object | {"status": {}}))
    except ValueError:
        return None
    is_in_range = 1 <= found.count <= names.MAX_UNITS and 0 <= found.replicas <= MAX_REPLICAS
    if not is_in_range or found.class_name != found.class_name.strip().lower():
        return None
    return replace(found, namespace=request.namespace, key=object_key(request.namespace, found.name))
