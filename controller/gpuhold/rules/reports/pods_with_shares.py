"""Delete a pod whose share will never come, or that has landed where its share had no room for it."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from gpuhold.api import kinds
from gpuhold.api.pods import Pod
from gpuhold.api.shares import Share, parse_share
from gpuhold.rules.fit.trespassers import is_trespassing
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.writes import Write, delete
from gpuhold.rules.reports.context import ReportContext

# The replica whose webhook gave a pod its share may have known of a new reservation before the leader does.
_WATCH_LAG = timedelta(seconds=10)


def delete_pod_without_room(context: ReportContext, key: str) -> Iterator[Write | datetime]:
    view = context.view
    pod = view.pods.get(key)
    if not pod or pod.deleted or pod.finished:
        return
    if pod.node:
        if context.config.enabled and is_trespassing(view, pod):
            yield _delete(pod, f"it reached node {pod.node} when its GPUs were no longer available to it")
        return
    for share in map(parse_share, pod.shares):
        if cause := _why_gone(context, share):
            yield _delete(pod, f"it had not started, and {cause}")
        # A disabled binder may be waiting for a restore, which brings pods before their reservations.
        elif share.reservation and share.reservation not in view.reservations and context.config.enabled:
            certain = pod.created + _WATCH_LAG
            yield certain if certain > context.now else _delete(pod, f"it had not started, and {_deleted(share)}")


def _why_gone(context: ReportContext, share: Share) -> str:
    view, config, _ = context
    if not config.publish_shares:
        return "the binder no longer publishes shares"
    if share.class_name and not config.is_on_demand:
        return "the cluster is no longer in on-demand mode"
    reservation = view.reservations.get(share.reservation)
    if reservation and reservation.deleted:
        return _deleted(share)
    if reservation and reservation.closed_at:
        return f"its {kinds.RESERVATION.name} {reservation.name} has expired"
    gpu_class = view.classes.get(reservation.class_name if reservation else share.class_name)
    if gpu_class and gpu_class.resource != share.resource:
        return f"the GPUs of class {gpu_class.name} are now called {gpu_class.resource}"
    return ""


def _deleted(share: Share) -> str:
    return f"its {kinds.RESERVATION.name} {share.reservation.partition('/')[2]} has been deleted"


def _delete(pod: Pod, cause: str) -> Write:
    return delete(pod, "deleted pod without room", Event(pod, "PodDeleted", f"deleted pod {pod.name}: {cause}"))
