"""The reservation webhook: refuse one whose blocks do not all fit now, and add the finalizer."""

from msgspec.json import encode
from msgspec.structs import replace

from gpuhold.admission.orders import asks_to_wait, queue_or_refuse, with_finalizer
from gpuhold.admission.review import Admitted, Request
from gpuhold.api import names
from gpuhold.api.meta import object_key
from gpuhold.api.reservations import MAX_REPLICAS, Reservation, decode_reservation
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.fit.blocks import check_blocks, place_blocks
from gpuhold.rules.fit.order_checks import Failure

_NOT_FIRM = (
    "this cluster allows raw GPU requests, so other pods can take reserved GPUs; "
    "ask your administrator for binder_raw_resource_names: on-demand"
)


def admit_reservation(view: View, config: Config, request: Request) -> Admitted:
    reservation = _order(request)
    if not reservation:
        return Admitted(request.object)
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
    blocks = reservation.replicas
    result = check_blocks(view, config, reservation, blocks) or (blocks and place_blocks(view, reservation, blocks))
    if isinstance(result, Failure):
        return queue_or_refuse(order, title, result.refusal, waits=waits)
    # Budgets find a namespace by its labels.
    return Admitted(order, provisional=reservation.namespace not in view.namespaces)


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
