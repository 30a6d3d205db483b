"""The faults. Each returns once it has really struck, so only those are counted."""

import time
from contextlib import contextmanager
from uuid import uuid4

import urllib3
from aiohttp import web

from chaos.churn import healthy_node
from chaos.pair import PATIENCE
from chaos.proxy import HeldWrite, Trap, Watch, hang_up, is_claim_write, is_watch
from lab.api import ApiError
from lab.waiting import wait_for
from soak import facts

WATCHED = ["gpuclaims", "gpuclaims", "pods", "nodes", "gpubudgets", "gpuclasses"]
BURST_SECONDS = 0.7


class Faults:
    """Each takes its own seeded generator, since they run side by side."""

    def __init__(self, plane, pair, watcher):
        self._plane, self._pair, self._watcher = plane, pair, watcher
        # One at a time, or there would be no replica left to observe.
        self.slow = {
            "kill -9 of the leader": self.kill_leader,
            "SIGTERM to the leader": self.terminate_leader,
            "leader frozen past its Lease": self.freeze_leader,
            "API server restart": lambda _: plane.restart(plane.apiserver),
            "etcd restart": lambda _: plane.restart(plane.etcd),
            "scheduler restart": self.restart_scheduler,
        }
        self.lingering = {
            "silent watch": self.silence_watch,
            "webhook outage": self.cut_off_webhooks,
            "Node created anew": self.create_node_anew,
            "Node stripped of its shares": self.strip_node,
        }
        self.cheap = {
            "compaction (410)": self.expire_watch,
            "429 with Retry-After": lambda _: self._refuse(429, {"Retry-After": "1"}),
            "5xx": lambda random: self._refuse(random.choice([500, 502, 503, 504]), {}),
            "reply dropped after the write": self.drop_reply,
            "write that lands after its sender gave up": self.delay_write,
        }

    def kill_leader(self, _):
        with self._leader_amid_a_write() as leader:
            leader.kill()
        self._pair.revive(leader)

    def terminate_leader(self, _):
        with self._leader_amid_a_write() as leader:
            assert leader.terminate() == 0, "SIGTERM did not end in a clean exit"
        self._pair.revive(leader)

    def freeze_leader(self, _):
        with self._leader_amid_a_write() as leader:
            leader.freeze()
            self._pair.leader()
            leader.thaw()
        self._pair.revive(leader)

    def restart_scheduler(self, _):
        """It is over once the new one has placed a pod."""
        self._plane.scheduler.start()
        placed = len(self._watcher.history.landed)
        wait_for(lambda: len(self._watcher.history.landed) > placed, "the scheduler to place a pod", PATIENCE)

    def cut_off_webhooks(self, random):
        with self._pair.without_webhooks() as unanswered:
            wait_for(lambda: unanswered, "a call to a webhook", PATIENCE)
            time.sleep(random.uniform(1, 3))

    def create_node_anew(self, random):
        """Its pods stay, as they do if kubelet registers again before they are collected."""
        api, name = self._plane.api, self._node_with_shares(random)
        _persist(lambda: api.delete("Node", name), 404)
        _persist(lambda: api.create(healthy_node(name)), 409)

    def strip_node(self, random):
        """An administrator removes the shares. A kubelet that has been reset sets them to 0."""
        value = random.choice([None, "0"])
        _persist(lambda: strip_shares(self._plane.api, self._node_with_shares(random), value))

    def silence_watch(self, random):
        plural = random.choice(WATCHED)
        watches = wait_for(lambda: self._watches(plural), f"a watch of {plural}", PATIENCE)
        for watch in watches:
            watch.silent = True
        for watch in watches:
            assert watch.ended.wait(PATIENCE), f"a replica still trusts a silent watch of {plural}"

    def expire_watch(self, random):
        """The API server's cache outlasts a compaction, so the watch is also made to resume from before it."""
        plural, rewound = random.choice(WATCHED), []

        async def rewind(proxy, request):
            watch = Watch(request)
            rewound.append(watch)
            try:
                return await proxy.rewind(watch)
            finally:
                watch.ended.set()

        def struck():
            if not rewound:
                for proxy in self._pair.proxies:
                    for watch in proxy.watches(plural):
                        if not watch.silent:
                            proxy.cut(watch)
            time.sleep(0.3)
            if any(watch.expired for watch in rewound):
                return True
            rewound[:] = [watch for watch in rewound if not watch.ended.is_set()]
            return False

        wait_for(self._watcher.compact, "a compaction", PATIENCE)
        with self._set(Trap(lambda request: is_watch(request) and request.path.endswith(plural), rewind, PATIENCE)):
            wait_for(struck, f"a 410 for {plural}", PATIENCE)

    def drop_reply(self, random):
        applied, mangled = [], random.random() < 0.3

        async def swallow(proxy, request):
            reply = await proxy.ask(request)
            if reply.status >= 300:
                return reply
            applied.append(request.path)
            return web.Response(status=504) if mangled else hang_up(request)

        part = random.choice(["/gpuclaims", "/gpuclaims", "/gpuusagerecords", "/pods/", "/leases/"])
        give_up = time.monotonic() + 3

        def matches(request):
            return not applied and request.method != "GET" and (part in request.path or time.monotonic() > give_up)

        with self._set(Trap(matches, swallow, PATIENCE)):
            wait_for(lambda: applied, "a write to take effect", PATIENCE)

    def delay_write(self, random):
        """Its retries fail meanwhile, or one of them would simply win."""
        held, paths = HeldWrite(sender_waits=False), []

        async def hold(proxy, request):
            paths.append(request.path)
            return await held(proxy, request) if len(paths) == 1 else hang_up(request)

        with self._set(Trap(lambda each: is_claim_write(each) and paths[:1] in ([], [each.path]), hold, PATIENCE)):
            wait_for(lambda: paths, "a write to a claim", PATIENCE)
            time.sleep(random.uniform(0.3, 2))
            held.release.set()
            wait_for(lambda: held.answer is not None, "the late write's answer", PATIENCE)

    def _refuse(self, status, headers):
        async def refuse(*_):
            body = {"kind": "Status", "code": status, "message": "injected fault"}
            return web.json_response(body, status=status, headers=headers)

        with self._set(Trap(lambda _: True, refuse, BURST_SECONDS)) as trap:
            wait_for(lambda: trap.sprung_at, "a request", PATIENCE)
            time.sleep(BURST_SECONDS)

    @contextmanager
    def _leader_amid_a_write(self):
        """One of its writes reaches the API server only when its successor leads."""
        leader, held = self._pair.leader(), HeldWrite(sender_waits=True)
        with self._set(Trap(is_claim_write, held), [leader.proxy]) as trap:
            wait_for(lambda: trap.sprung_at or not leader.leads, "a write by the leader", PATIENCE)
        self._pair.withdraw(leader)
        yield leader
        self._pair.leader()
        held.release.set()

    @contextmanager
    def _set(self, trap, proxies=None):
        proxies = proxies or self._pair.proxies
        for proxy in proxies:
            proxy.traps.append(trap)
        try:
            yield trap
        finally:
            for proxy in proxies:
                proxy.traps.remove(trap)

    def _node_with_shares(self, random):
        nodes = wait_for(lambda: list(filter(facts.published, self._watcher.all("Node"))), "a share", PATIENCE)
        return random.choice(nodes)["metadata"]["name"]

    def _watches(self, plural):
        return [watch for proxy in self._pair.proxies for watch in proxy.watches(plural)]


def strip_shares(api, name, value):
    """Returns the shares that the Node had."""
    shares = dict.fromkeys(facts.published(api.get("Node", name)), value)
    api.patch_status("Node", name, {"capacity": shares, "allocatable": shares, "nodeInfo": {"bootID": str(uuid4())}})
    return shares


def _persist(request, *also_done):
    """Other faults may be in the way. `also_done` are the statuses which say that the churn was faster."""

    def attempt():
        try:
            return request()
        except ApiError as error:
            return error.status in also_done
        except urllib3.exceptions.HTTPError:
            return False

    wait_for(attempt, "a write to a Node", PATIENCE)
