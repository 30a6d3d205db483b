"""Checks the invariants at every revision of etcd.

It reads etcd itself: only there do changes to different kinds have one order, and none is missed while the API
server is down. Each change that it has checked is in `changes.jsonl`, beside the logs.
"""

import json
import threading
import time
from base64 import b64decode
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime

import urllib3

from chaos.history import BINDS, History
from chaos.invariants.by_kind import CHECKS
from chaos.referee import HoldReferee
from lab.waiting import wait_for
from soak import facts

APISERVER_FLAGS = ["--storage-media-type=application/json"]
KINDS = {"Namespace", "VirtualMachine", "GPUClass", "GPUBudget", *CHECKS}


class Watcher:
    """A context manager. It answers the soak's checks as the soak's own cluster does; hold `lock` to ask."""

    def __init__(self, plane):
        self.stored = {}
        self.violations = []
        self.revision = 0
        self.lock = threading.RLock()
        self.referee = HoldReferee(self)
        self.history = History(self)
        self._by_kind = defaultdict(dict)
        self._journal_path = plane.logs / "changes.jsonl"
        self._url = plane.etcd_url
        self._names = {}
        self._stopped = False

    def __enter__(self):
        self._journal = self._journal_path.open("a")
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped = True
        self._thread.join()
        self._journal.close()

    @property
    def now(self):
        return datetime.now(UTC)

    @property
    def binds(self):
        return self.history.seen[BINDS]

    def check(self):
        assert not self.violations, self.violations[0]

    def all(self, kind):
        with self.lock:
            return list(self._by_kind[kind].values())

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
            metadata["resourceVersion"] = str(revision)
            key = facts.key_of(after) if "namespace" in metadata else metadata["name"]
            self._names[entry["key"]] = after["kind"], key
        if name := self._names.get(entry["key"]):
            self._check(revision, self._store(*name, after), after)
        self.revision = revision

    def _store(self, kind, key, after):
        """Returns the object as it was before."""
        before = self._by_kind[kind].pop(key, None)
        self.stored.pop((kind, key), None)
        if after:
            self._by_kind[kind][key] = after
            # Many checks walk through all of `stored`, and would slow down as the records pile up.
            if kind != "GPUUsageRecord":
                self.stored[kind, key] = after
        return before

    def _check(self, revision, before, after):
        found = after or before
        self.history.seen["changes"] += 1
        self.history.note(before, after)
        self._journal.write(json.dumps({"revision": revision, "gone": not after, **_brief(found)}) + "\n")
        for check in (_note_holds, *CHECKS.get(found["kind"], ())):
            try:
                check(self, before, after)
            except AssertionError as error:
                self.violations.append(f"revision {revision}: {error}")
            except LookupError as error:
                self.violations.append(f"revision {revision}: {check.__name__} found no {error}")


def _note_holds(watcher, before, after):
    watcher.referee.saw(after or before, gone=after is None)


def _brief(found):
    return found | {"metadata": {key: value for key, value in found["metadata"].items() if key != "managedFields"}}
