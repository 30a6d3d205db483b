"""Checks the invariants at every revision of etcd.

It reads etcd itself: only there do changes to different kinds have one order, and none is missed while the API
server is down.
"""

import json
import math
import threading
import time
from base64 import b64decode
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime

import urllib3

from lab.waiting import wait_for
from soak import facts
from soak.referee import Referee

APISERVER_FLAGS = ["--storage-media-type=application/json"]
KINDS = {"Node", "Namespace", "Pod", "VirtualMachine", "GPUClaim", "GPUClass", "GPUBudget", "GPUUsageRecord"}
# A bind answers to the limits that the binder could know. A silent watch hides a lower one for up to 35 s.
LATE_NEWS = 60


class Limit:
    def __init__(self):
        self._current = 0
        self._former = []

    def set(self, value):
        self._former.append((time.monotonic(), self._current))
        self._current = value

    @property
    def highest_of_late(self):
        return max([self._current, *(value for until, value in self._former if until > time.monotonic() - LATE_NEWS)])


class Watcher:
    """A context manager. It answers the soak's checks as the soak's own cluster does; hold `lock` to ask."""

    def __init__(self, plane):
        self.stored = {}
        self.violations = []
        self.revision = self.events = self.binds = 0
        self.lock = threading.RLock()
        self.referee = Referee(self, knows_run_times=False)
        self._limits = defaultdict(Limit)
        self._url = plane.etcd_url
        self._names = {}
        self._stopped = False

    def __enter__(self):
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped = True
        self._thread.join()

    @property
    def now(self):
        return datetime.now(UTC)

    def all(self, kind):
        with self.lock:
            return [found for (each, _), found in self.stored.items() if each == kind]

    def find(self, kind, key):
        return self.stored.get((kind, key))

    def pin(self, key):
        affinity = self.find("Pod", key)["spec"]["affinity"]["nodeAffinity"]
        (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        return term["matchFields"][0]["values"][0]

    def catch_up(self):
        latest = int(self._call("kv/range", {"key": "AA=="}).json()["header"]["revision"])
        wait_for(lambda: self.revision >= latest, "the watcher to catch up")

    def compact(self):
        """Discard the history that has been checked. Returns whether etcd did."""
        with suppress(urllib3.exceptions.HTTPError):
            return self._call("kv/compaction", {"revision": self.revision}).status == 200
        return False

    def _call(self, path, body, **options):
        return urllib3.request("POST", f"{self._url}/v3/{path}", json=body, retries=False, timeout=3, **options)

    def _run(self):
        while not self._stopped:
            everything = {"key": "AA==", "range_end": "AA==", "start_revision": self.revision + 1}
            try:
                with self._call("watch", {"create_request": everything}, preload_content=False) as reply:
                    self._read(reply)
            except urllib3.exceptions.HTTPError:
                time.sleep(0.1)
            except Exception as error:
                self.violations.append(f"the watcher failed: {error!r}")
                raise

    def _read(self, reply):
        rest = b""
        for chunk in reply.stream(None):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                result = json.loads(line).get("result", {})
                assert "compact_revision" not in result, "revisions were compacted before they were checked"
                for event in result.get("events", ()):
                    with self.lock:
                        self._take(event["kv"])
            if self._stopped:
                return

    def _take(self, entry):
        revision, value = int(entry["mod_revision"]), b64decode(entry.get("value", ""))
        after = json.loads(value) if value.startswith(b"{") else None
        if after and after.get("kind") in KINDS:
            metadata = after["metadata"]
            self._names[entry["key"]] = (
                after["kind"],
                facts.key_of(after) if "namespace" in metadata else metadata["name"],
            )
        if name := self._names.get(entry["key"]):
            before = self.stored.pop(name, None)
            if after:
                self.stored[name] = after
            self.events += 1
            try:
                self._check(*name, before, after)
            except AssertionError as error:
                self.violations.append(f"revision {revision}: {error}")
        self.revision = revision

    def _check(self, kind, key, before, after):
        if kind == "Node":
            for resource in (name for name in (after or before)["status"]["allocatable"] if "/" in name):
                self._limits[key, resource].set(facts.served(self.stored, key, resource))
        elif kind == "GPUBudget":
            for class_name in (after or before)["spec"]["limits"]:
                self._limits[kind, key, class_name].set(after["spec"]["limits"][class_name] if after else math.inf)
        elif kind == "GPUUsageRecord":
            assert before is None, f"usage record {key} was changed"
        elif kind in ("GPUClaim", "Pod"):
            self.referee.saw(after or before, gone=after is None)
            if kind == "GPUClaim" and after and facts.holds(after) and facts.place(after) != facts.place(before):
                self._check_bind(before, after)
            self.referee.released_pods_have_their_claims()

    def _check_bind(self, before, after):
        self.binds += 1
        claims, place = self.all("GPUClaim"), facts.place(after)
        units = facts.held(claims)[place]
        assert units <= self._limits[place].highest_of_late, f"{place} is promised {units} units"
        for budget in self.all("GPUBudget") if facts.phase(before) == "Pending" else ():
            name, spaces = budget["metadata"]["name"], facts.covered(self.stored, budget)
            for key in budget["spec"]["limits"].keys() & {"total", after["spec"]["className"]}:
                within = facts.used(claims, spaces, key) <= self._limits["GPUBudget", name, key].highest_of_late
                assert within or after["metadata"]["namespace"] not in spaces, f"budget {name} is exceeded for {key}"
