"""The binder's real feeds, planner and writer on a bad network, advanced one event at a time."""

import json
import random
from collections import deque
from dataclasses import dataclass, field
from datetime import timedelta
from email.utils import format_datetime
from types import SimpleNamespace, coroutine

from gpuhold.binder.writer import Writer
from gpuhold.kube.clock import Clock
from gpuhold.kube.errors import ApiError, UnreachableError
from gpuhold.kube.reflector import Header, header_of
from gpuhold.rules.output.writes import Outcome, Verb
from lab import stand_ins
from lab.paper_cluster import START, PaperCluster

FAULTS = ["refused", "throttled", "crashed before", "crashed after", "reply lost", "request late"]


@dataclass(eq=False)
class Flight:
    """One write on its way. `ceilings` are the highest limits that the binder has known since it planned it."""

    write: object
    delivery: object = None
    answer: object = None
    asleep: bool = False
    ceilings: dict = field(default_factory=dict)


@coroutine
def _pause(reason):
    answer = yield reason
    if isinstance(answer, Exception):
        raise answer
    return answer


class Storm(PaperCluster):
    def __init__(self, seed, referee_class, served=stand_ins.ALL, **config):
        self.random = random.Random(seed)
        self.news = {}  # Undelivered watch events, by kind.
        self.known = {}  # What has been delivered.
        self.flights = []
        self.strays = []  # Requests that the binder gave up on, and that may still arrive.
        self.wall_clock_error = timedelta(0)  # Of the machine that the binder runs on.
        self.referee = referee_class(self)
        super().__init__(*served, **config)

    def restart(self):
        # The fence refuses the old term's updates. Its creates and deletes can still land.
        unsent = [flight for flight in self.flights if flight.answer is None]
        self.strays = [flight for flight in self.strays + unsent if flight.write.verb is not Verb.PATCH]
        for flight in self.flights:
            flight.delivery.close()
        self.flights, self.news, self.known = [], {}, dict(self.stored)
        self._clock = Clock(
            lambda: (self.now - START).total_seconds(), lambda: (self.now + self.wall_clock_error).timestamp()
        )
        self._hear_the_date()
        super().restart()
        watcher = SimpleNamespace(clock=self.clock, feeds={each.source.kind: each for each in self.feeds.values()})
        network = SimpleNamespace(request=lambda *_: _pause("request"))
        self._writer = Writer(network, watcher, self.planner, lambda: True, lambda _: _pause("sleep"))

    def clock(self):
        return self._clock.now()

    def tick(self):
        """After each step. Here a step takes no time."""

    def _hear_the_date(self):
        self._clock.observe(format_datetime(self.now, usegmt=True), self._clock.monotonic())

    def publish(self, found, gone):
        self.referee.saw(found, gone)
        if found["kind"] in self.feeds or found["kind"] == "GPUUsageRecord":
            self.news.setdefault(found["kind"], deque()).append((found, gone))

    def deliver(self, kind, most):
        queue = self.news[kind]
        for _ in range(min(most, len(queue))):
            found, gone = queue.popleft()
            raw = json.dumps(found).encode()
            slot = (kind, "/".join(filter(None, [found["metadata"].get("namespace"), found["metadata"]["name"]])))
            if kind == "GPUUsageRecord":
                self.usage_feed.changed(Header(added=True), raw)
            elif gone:
                self.known.pop(slot, None)
                self.feeds[kind].deleted(header_of(raw))
            else:
                self.known[slot] = found
                self.feeds[kind].changed(header_of(raw), raw)
            self.referee.binder_learnt(kind)
        if not queue:
            del self.news[kind]

    def relist(self, kind):
        """A watch has expired. Replies go on arriving while the list is on its way."""
        feed = self.feeds[kind]
        feed.list_started()
        self.news.pop(kind, None)
        listed = {slot: found for slot, found in self.stored.items() if slot[0] == kind}
        for flight in self.flights[:2]:
            self.advance(flight, "ok")
            self.advance(flight, "ok")
        for found in listed.values():
            feed.listed(json.dumps(found).encode())
        feed.list_finished()
        self.known = {slot: found for slot, found in self.known.items() if slot[0] != kind} | listed
        self.referee.binder_learnt(kind)

    def plan(self):
        writes = list(self.planner.next_writes(self.clock()))
        writes += filter(None, [self.planner.reports.next_write(self.clock())])
        for write in writes:
            flight = Flight(write, self._writer.deliver(write))
            self.flights.append(flight)
            self.referee.raise_ceilings(flight)
            self._resume(flight, None)
        return writes

    def advance(self, flight, fate):
        """A request reaches the server, or its answer reaches the binder, or a backoff ends."""
        if flight not in self.flights:
            return
        if flight.asleep or flight.answer is not None:
            self._resume(flight, flight.answer)
        elif fate in ("refused", "throttled", "crashed before"):
            flight.answer = ApiError({"refused": 403, "throttled": 429}.get(fate, 500), fate)
        elif fate == "request late":
            self.strays.append(Flight(flight.write, ceilings=flight.ceilings))
            flight.answer = UnreachableError(fate)
        else:
            reply = self.land(flight)
            flight.answer = {"ok": reply, "crashed after": ApiError(500, fate)}.get(fate, UnreachableError(fate))

    def land(self, flight):
        write = flight.write
        slot = (write.kind.name, "/".join(filter(None, [write.namespace, write.name])))
        before = self.stored.get(slot)
        if self.apply(write) is not Outcome.APPLIED:
            return ApiError(409 if before else 404, "stale")
        self.writes.clear()
        after = self.stored.get(slot, before)
        self.referee.landed(flight, before, after)
        return json.dumps(after).encode()

    def _resume(self, flight, answer):
        flight.answer = None
        self._hear_the_date()
        try:
            flight.asleep = flight.delivery.send(answer) == "sleep"
        except StopIteration:
            self.flights.remove(flight)

    def settle(self):
        """No more faults: everything is delivered at once."""
        assert self.clock() == self.now, "timers would end at the wrong time"
        sent = []
        for _ in range(5000):
            while self.strays:
                self.land(self.strays.pop())
            for kind in list(self.news):
                self.deliver(kind, 10**6)
            sent += self.plan()
            for flight in list(self.flights):
                self.advance(flight, "ok")
            if not (self.flights or self.news or self.planner.has_work or self.planner.reports.has_work):
                return sent
        raise AssertionError(f"the binder never settles: {[(each.name, each.summary) for each in sent[-8:]]}")
