"""One sync: read the host, then write its GPUNode."""

import logging
import math
import time
from threading import Event

from gpuhold.agent.host_lock import HostLock, OtherAgentError
from gpuhold.agent.options import Options
from gpuhold_host.api_client import ApiClient, ClusterError
from gpuhold_host.inventory import gather
from gpuhold_host.kubelet import DEFAULT_TIMEOUT
from gpuhold_host.status import IncompleteFactsError
from gpuhold_host.writer import publish

log = logging.getLogger(__name__)

# A kubelet restart fails a sync or two, which should not make the pod unready.
_STALE_AFTER_SYNCS, _STALE_AFTER_SECONDS = 3, 90.0


class Syncer:
    def __init__(self, options: Options) -> None:
        self.succeeded_once = Event()
        self._options = options
        self._client = ApiClient(options.kubeconfig)
        self._lock = HostLock(options.pod_resources_socket)
        self._warnings: set[str] = set()
        self._working = False
        self._succeeded_at = -math.inf

    def is_current(self) -> bool:
        """Whether a sync has lately succeeded. If not, the GPUNode may be out of date."""
        stale_after = max(_STALE_AFTER_SYNCS * self._options.interval.total_seconds(), _STALE_AFTER_SECONDS)
        return time.monotonic() - self._succeeded_at < stale_after

    def sync(self) -> None:
        """Never raises: the next sync may fare better."""
        try:
            self._sync()
        except Exception as error:
            expected = isinstance(error, ClusterError | OtherAgentError | IncompleteFactsError)
            log.error("sync failed", extra={"error": str(error)}, exc_info=not expected)
            self._working = False
        else:
            self.succeeded_once.set()
            self._working, self._succeeded_at = True, time.monotonic()

    def _sync(self) -> None:
        options, seconds = self._options, self._options.interval.total_seconds()
        self._client.deadline = time.monotonic() + seconds
        timeout = min(seconds, DEFAULT_TIMEOUT)
        facts, warnings = gather(options.sysfs, options.procfs, options.pod_resources_socket, timeout)
        for source in ("sysfs", "kubelet"):
            if facts[source]["error"]:
                raise IncompleteFactsError(f"{source}: {facts[source]['error']}")
        if not options.once:
            self._lock.hold()
        for warning in sorted(set(warnings) - self._warnings):
            log.warning(warning)
        self._warnings = set(warnings)

        change = publish(self._client, options.node_name, facts, interval=None if options.once else options.interval)
        if change.changed or not self._working:
            status = change.after or {}
            summary = {"devices": len(status.get("devices") or ()), "degraded": status.get("degraded") or []}
            log.info("synced", extra={"changed": change.changed, **summary})
