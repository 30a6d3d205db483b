"""Kubernetes Events. One that cannot be sent is dropped."""

import logging
from datetime import datetime

from gpuhold.api import kinds
from gpuhold.api.meta import short_hash, shorten, whole_seconds
from gpuhold.binder import metrics
from gpuhold.kube.client import Client
from gpuhold.kube.errors import ApiError, KubeError
from gpuhold.rules.output.events import Event

log = logging.getLogger(__name__)

_LONGEST_MESSAGE = 1024


async def send_event(client: Client, event: Event, now: datetime) -> None:
    about = event.about
    # The same news about the same version has the same name, so a restart does not repeat it.
    identity = short_hash(f"{about.uid} {about.version} {event.message}")
    body = {
        "metadata": {"name": f"{shorten(about.name, 200)}.{identity}"},
        "involvedObject": {
            "apiVersion": about.kind.api_version,
            "kind": about.kind.name,
            "namespace": about.namespace,
            "name": about.name,
            "uid": about.uid,
        },
        "type": "Warning" if event.warning else "Normal",
        "reason": event.reason,
        "message": event.message[:_LONGEST_MESSAGE],
        "source": {"component": "gpu-binder"},
        "count": 1,
        "firstTimestamp": whole_seconds(now),
        "lastTimestamp": whole_seconds(now),
    }
    try:
        await client.request("POST", kinds.EVENT.path(about.namespace), body)
    except KubeError as error:
        if not (isinstance(error, ApiError) and error.status == 409):
            metrics.count_api_error(error)
            log.warning("event dropped", extra={"key": about.key, "error": str(error)})
