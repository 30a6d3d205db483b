"""A storm whose time passes in fractions of a second, and in which the scheduler and the kubelets act by themselves."""

import heapq
import itertools
from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import replace

from gpuhold.rules.output.writes import Verb
from lab.paper_cluster import stamp
from soak import facts
from soak.on_demand.kubelets import Kubelets
from soak.on_demand.scheduler import Scheduler
from soak.storm import Storm


class Lags(NamedTuple):
    """The longest, in seconds."""

    schedulers_nodes: float
    binding: float
    kubelets_node: float
    # None if only chance delivers the binder's watch events.
    binders_watches: float | None


# From a change to a Node until the binder knows of the last pod that was placed by the old value, these add up to
# less than a second.
SHORT_LAGS = Lags(0.6, 0.15, 0.95, 0.2)
LONG_LAGS = Lags(8, 3, 8, None)
# Longer than a pod takes to stop, the binder waits for the scheduler, or an order with earmarks goes without a look.
_LULL = timedelta(seconds=65)


class NodeCopies:
    """Somebody's watch of the Nodes. It is late, but in order."""

    def __init__(self, storm, lag, on_change=lambda: None):
        self.nodes = {}
        self._storm, self._lag, self._on_change = storm, lag, on_change
        # By node: the version of the last event that has arrived, and that was sent.
        self._versions, self._sent = {}, {}
        self.is_slow = False

    def relist(self):
        """Events that are still on their way are then too old to count."""
        self.nodes.update(
            dict.fromkeys(self.nodes) | {each["metadata"]["name"]: each for each in self._storm.all("Node")}
        )
        self._versions = dict(self._sent)

    def tell(self, node, gone):
        name, version = node["metadata"]["name"], int(node["metadata"]["resourceVersion"])
        self._sent[name] = version

        def arrive():
            if version > self._versions.get(name, 0):
                self._versions[name], self.nodes[name] = version, None if gone else node
                self._on_change()

        if self.is_slow:
            self._storm.after(self._lag, arrive)
        else:
            self._storm.within(self._lag / 4, arrive)


class LaggingStorm(Storm):
    def __init__(self, seed, referee_class, lags):
        self.lags = lags
        self.is_calm = False
        self._agenda, self._order = [], itertools.count()
        self._schedulers_copies = NodeCopies(self, lags.schedulers_nodes, lambda: self.scheduler.wake())
        self._kubelets_copies = NodeCopies(self, lags.kubelets_node)
        self.scheduler = Scheduler(self, self._schedulers_copies)
        self.kubelets = Kubelets(self, self._kubelets_copies.nodes)
        super().__init__(seed, referee_class, served=(), raw_requests="on-demand")

    def clock(self):
        return self.now

    def restart(self):
        super().restart()
        self.restarted = self.now
        started = self.cache.write_started
        self.cache.write_started = lambda write, now: (self.referee.planned(write), started(write, now))
        self.referee.binder_forgot()

    def relist(self, kind):
        super().relist(kind)
        self.referee.binder_forgot()

    def add(self, *bodies):
        for body in bodies:
            self.create(body)

    def apply(self, write):
        if write.verb is not Verb.DELETE or "gracePeriodSeconds" not in write.body:
            return super().apply(write)
        assert write.body["gracePeriodSeconds"] >= 30, "no pod here asks for less grace"
        return super().apply(replace(write, body={"preconditions": write.body["preconditions"]}))

    def delete(self, kind, key, grace=30):
        """A pod on a node stays until its kubelet has stopped it."""
        found = self.find(kind, key)
        if kind != "Pod":
            super().delete(kind, key)
        elif found["metadata"].get("deletionGracePeriodSeconds", grace + 1) > grace:
            grace *= "nodeName" in found["spec"] and facts.is_live(found)
            deadline = stamp(self.now + timedelta(seconds=grace))
            self.patch(kind, key, {"metadata": {"deletionTimestamp": deadline, "deletionGracePeriodSeconds": grace}})

    def publish(self, found, gone):
        super().publish(found, gone)
        kind = found["kind"]
        if self.lags.binders_watches:
            self.within(self.lags.binders_watches, lambda: kind in self.news and self.deliver(kind, 10**6))
        if kind == "Node":
            self._schedulers_copies.tell(found, gone)
            self._kubelets_copies.tell(found, gone)
        elif kind == "Pod":
            self.scheduler.wake()
            self.kubelets.saw(found)
            if gone:
                self.within(5, lambda: self._collect_garbage(found))

    def _collect_garbage(self, pod):
        for claim in self.all("GPUClaim"):
            if facts.made_for(claim) == pod["metadata"]["uid"]:
                self.delete("GPUClaim", facts.key_of(claim))

    def current(self, pod):
        """As it is stored now, unless it is gone or has made way for a namesake."""
        found = self.find("Pod", facts.key_of(pod))
        return found if found and found["metadata"]["uid"] == pod["metadata"]["uid"] else None

    def within(self, seconds, event):
        """The extremes are the most telling."""
        self.after(seconds * self.random.choice([0, 1, self.random.random()]), event)

    def after(self, seconds, event):
        heapq.heappush(self._agenda, (self.now + timedelta(seconds=seconds), next(self._order), event))

    def choose_who_is_slow(self):
        self._schedulers_copies.is_slow, self._kubelets_copies.is_slow = self.random.choice(
            [(True, False), (True, False), (False, True), (True, True)]
        )

    def tick(self):
        self.go_on(timedelta(milliseconds=self.random.choice([0, 0, 10, 50, 200])))

    def go_on(self, span):
        """Time passes for everybody, and the binder does nothing in it."""
        end = self.now + span
        while self._agenda and self._agenda[0][0] <= end:
            self.now, _, event = heapq.heappop(self._agenda)
            event()
        self.now = end

    def rest(self, span):
        """For at least that long, and until nothing is under way, since an end or a start can fall at any time."""
        self.is_calm = True
        self.referee.moves.begin_calm()
        self.wait(span - _LULL)
        for _ in range(100):
            stored = dict(self.stored)
            self.wait(_LULL)
            if stored == self.stored:
                self.is_calm = False
                return
        raise AssertionError("the cluster never comes to rest")

    def wait(self, span):
        end = self.now + span
        while True:
            self.settle()
            moments = [self.planner.next_deadline, self._agenda and self._agenda[0][0]]
            if (moment := min(filter(None, moments), default=None)) is None or moment > end:
                break
            self.go_on(max(moment - self.now, timedelta(0)))
        self.now = end
