"""Two replicas, each behind its own proxy, with stand-ins for their Service and for the kubelet that restarts them."""

import asyncio
import random
import time
from contextlib import ExitStack, contextmanager, suppress

from chaos.proxy import EventLoop, Proxy
from lab.ansible import SCRIPTS
from lab.binder import Binder
from lab.waiting import wait_for

PATIENCE = 120


class Replica(Binder):
    def __init__(self, plane, proxy, *flags, scripts):
        super().__init__(plane, *flags, scripts=scripts)
        self.proxy = proxy
        self.in_service = False
        self.connections = set()
        self.kubeconfig.write_text(self.kubeconfig.read_text().replace(plane.url, proxy.url))

    @property
    def leads(self):
        return self.in_service and self.running and "gpuhold_leader 1.0" in self.metrics()

    def said(self, words):
        return sum(words in record["message"] for record in self.records())


class Pair:
    """A context manager. `webhook_port` leads to whichever replicas are in service."""

    def __init__(self, plane, webhook_port, *flags, scripts=SCRIPTS):
        self._plane, self._webhook_port, self._flags, self._scripts = plane, webhook_port, flags, scripts
        # During an outage of the webhooks: the calls that got no answer.
        self._unanswered = None

    def __enter__(self):
        with ExitStack() as stack:
            self._loop = stack.enter_context(EventLoop())
            self.proxies = [stack.enter_context(Proxy(self._plane, self._loop)) for _ in range(2)]
            self.replicas = [Replica(self._plane, proxy, *self._flags, scripts=self._scripts) for proxy in self.proxies]
            service = self._loop.run(asyncio.start_server(self._forward, "127.0.0.1", self._webhook_port))
            stack.callback(lambda: self._loop.run(_close(service)))
            for replica in self.replicas:
                stack.callback(replica.kill)
                self.revive(replica)
            self.leader()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def leader(self):
        def found():
            time.sleep(0.1)  # The metrics page is not free.
            self.check_running()
            return next((replica for replica in self.replicas if replica.leads), None)

        return wait_for(found, "a leader", PATIENCE)

    def other(self, replica):
        return next(each for each in self.replicas if each is not replica)

    def check_running(self):
        for replica in self.replicas:
            assert replica.running or not replica.in_service, f"a replica crashed: see {replica.log}"

    def withdraw(self, replica):
        """As a failing readiness probe does."""
        replica.in_service = False
        self._loop.run(_close(*list(replica.connections)))

    @contextmanager
    def without_webhooks(self):
        """The replicas go on, but the API server cannot reach them. Gives a list that grows with each try."""
        self._unanswered = []
        try:
            self._loop.run(_close(*(each for replica in self.replicas for each in list(replica.connections))))
            yield self._unanswered
        finally:
            self._unanswered = None

    def revive(self, replica):
        """A replica that finds the API server out of order when it starts says so and exits, to be started again."""

        def ready():
            if not replica.running:
                replica.start()
            return replica.probe("/readyz") == 200

        wait_for(ready, "a replica to be ready", PATIENCE)
        replica.in_service = True

    async def _forward(self, reader, writer):
        with suppress(OSError, IndexError, asyncio.CancelledError), ExitStack() as stack:
            stack.callback(writer.close)
            if (unanswered := self._unanswered) is not None:
                unanswered.append(writer)
                return
            replica = random.choice([each for each in self.replicas if each.in_service])
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", replica.webhook_port)
            replica.connections.add(writer)
            stack.callback(replica.connections.discard, writer)
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


async def _close(*things):
    for thing in things:
        thing.close()
