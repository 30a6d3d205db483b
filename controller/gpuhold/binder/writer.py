"""Sends one write until its outcome is known."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from gpuhold.binder import metrics
from gpuhold.cluster.watcher import Watcher
from gpuhold.kube.backoff import Backoff
from gpuhold.kube.client import Client
from gpuhold.kube.errors import ApiError, KubeError
from gpuhold.rules.cache.errors import Activity
from gpuhold.rules.engine.planner import Planner
from gpuhold.rules.output.writes import Outcome, Verb, Write

log = logging.getLogger(__name__)

# Thousands of writes can be failing at once, and must not flood the API server.
_LONGEST_PAUSE = 30.0


class Writer:
    def __init__(
        self,
        client: Client,
        watcher: Watcher,
        planner: Planner,
        may_write: Callable[[], bool],
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._client = client
        self._watcher = watcher
        self._planner = planner
        self._may_write = may_write
        self._sleep = sleep

    async def deliver(self, write: Write, first_try_over: Callable[[], None] = lambda: None) -> None:
        """A write that got no answer can still land, so only an answer or a newer version releases its booking."""
        backoff = Backoff(longest=_LONGEST_PAUSE)
        may_have_landed = False
        outcome, complaint = None, ""
        while outcome is None and self._may_write():
            try:
                await self._send(write)
                outcome = Outcome.APPLIED
            except Exception as error:
                if not isinstance(error, KubeError | ValueError):
                    self._planner.errors.add(Activity.WRITE, write.ref.key, error)
                outcome, complaint = _outcome_of(write, error), str(error)
                # No newer version would end the tries of a create, and one that lands late takes no units.
                if outcome is Outcome.REFUSED and may_have_landed and write.verb is not Verb.CREATE:
                    outcome = None
                if outcome is not Outcome.STALE:
                    metrics.count_api_error(error)
                    log.warning("write failed", extra=_fields(write) | {"error": complaint})
                if outcome is None:
                    may_have_landed |= not (isinstance(error, ApiError) and error.status == 429)
                    first_try_over()
                    await self._sleep(backoff.pause(error))
                    if not self._planner.in_flight.is_unsettled(write):
                        return
        if outcome is None:
            return
        self._planner.answered(write, outcome, self._watcher.clock(), complaint)
        if outcome is Outcome.APPLIED and not write.is_report:
            log.info(write.summary, extra=_fields(write))

    async def _send(self, write: Write) -> None:
        creating = write.verb is Verb.CREATE
        path = write.kind.path(write.namespace, "" if creating else write.name, write.subresource)
        query = None if write.verb is Verb.DELETE else {"fieldManager": self._planner.config.term}
        claim = self._planner.view.claims.get(write.ref.key)
        reply = await self._client.request(write.verb.value, path, write.body, query)
        if write.verb is Verb.PATCH:
            self._watcher.feeds[write.kind].replied(reply)
        if claim and write.subresource and write.booking and write.booking.holds and claim.is_order:
            metrics.BIND_SECONDS.observe(max((self._watcher.clock() - claim.created).total_seconds(), 0))


def _outcome_of(write: Write, error: Exception) -> Outcome | None:
    if not isinstance(error, ApiError) or error.status >= 500 or error.status in (408, 429):
        return None
    if error.status == 409 or (error.status == 404 and write.verb is not Verb.CREATE):
        return Outcome.STALE
    return Outcome.REFUSED


def _fields(write: Write) -> dict[str, object]:
    fields: dict[str, object] = {"kind": write.kind.name, "key": write.ref.key}
    if write.booking and write.booking.node_name:
        fields["node"] = write.booking.node_name
    return fields
