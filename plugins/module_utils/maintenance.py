"""One Node's maintenance. All that a later run needs to carry on is kept in the Node's annotations."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from datetime import datetime, timedelta

from .catalog_classes import resource_of
from .gpuhold_host.api_client import GPU_API, ApiClient, ClusterError, Json, segment
from .gpuhold_host.api_errors import may_pass
from .gpuhold_host.writer import GPU_NODES
from .node_stock import cluster_shortfall, take_stock
from .typed_times import moment, time_text

UNTIL = "gpu.cozystack.io/maintenance-until"
CORDONED_BEFORE = "gpu.cozystack.io/cordoned-before-maintenance"
EXPECTED = "gpu.cozystack.io/expected-after-maintenance"
DONE = "gpu.cozystack.io/maintenance-done"
PAUSE = 2.0


class NodeMaintenance:
    def __init__(self, client: ApiClient, name: str) -> None:
        self._client, self._name = client, name
        self._path = f"/api/v1/nodes/{segment(name)}"
        self._read()

    @property
    def has_begun(self) -> bool:
        """Also if its time has passed, since nobody has ended it."""
        return UNTIL in self._annotations

    def is_done(self, work_id: str) -> bool:
        return bool(work_id) and not self.has_begun and self._annotations.get(DONE) == work_id

    def holds(self) -> list[Json]:
        claims = self._client.items(f"{GPU_API}/gpuclaims", {"fieldSelector": f"status.nodeName={self._name}"})
        return [claim for claim in claims if claim["status"].get("phase") in ("Bound", "Attached")]

    def stock(self, classes: list[Json], holds: list[Json], facts: Json | None) -> Json:
        """That of the first try, if this is a later one: a host that came back short must not pass as it is now."""
        return self.expected or take_stock(self._node, self._report, map(resource_of, classes), holds, facts)

    @property
    def expected(self) -> Json | None:
        if not self.has_begun or EXPECTED not in self._annotations:
            return None
        try:
            stored = json.loads(self._annotations[EXPECTED])
            return {"cards": int(stored["cards"]), "units": {name: int(n) for name, n in stored["units"].items()}}
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ClusterError(
                f"Node {self._name} has an annotation {EXPECTED} that cannot be read. "
                f"Remove it with 'kubectl annotate node {self._name} {EXPECTED}-', and run this again."
            ) from None

    def end_after(self, span: timedelta) -> datetime:
        """Never earlier than the end that the Node has already."""
        ends = [self._client.last_reply_time() + span]
        with suppress(ValueError):
            ends.append(moment(self._annotations.get(UNTIL, "")))
        return max(ends)

    def begin(self, until: datetime, expected: Json, *, dry_run: bool) -> bool:
        """Returns whether the Node changes."""
        cordoned = bool(self._node["spec"].get("unschedulable"))
        was_cordoned = cordoned and (CORDONED_BEFORE in self._annotations or not self.has_begun)
        annotations = {
            UNTIL: time_text(until),
            EXPECTED: json.dumps(expected, sort_keys=True),
            CORDONED_BEFORE: "true" if was_cordoned else None,
        }
        changes = not cordoned or any(self._annotations.get(key) != value for key, value in annotations.items())
        if changes and not dry_run:
            self._patch(annotations, {"unschedulable": True})
        return changes

    def wait_until_back(self, timeout: float, *, count_cards: bool) -> list[str]:
        """Returns what it still lacks. The API server may be away meanwhile, as it can run on the same host."""
        deadline, expected = time.monotonic() + timeout, self.expected or {"cards": 0, "units": {}}
        while lacks := cluster_shortfall(self._node, self._report, expected, count_cards=count_cards):
            if time.monotonic() >= deadline:
                break
            time.sleep(PAUSE)
            try:
                self._read()
            except ClusterError as error:
                if not may_pass(error):
                    raise
        return lacks

    def end(self, work_id: str) -> None:
        spec = {} if CORDONED_BEFORE in self._annotations else {"unschedulable": None}
        self._patch(dict.fromkeys([UNTIL, EXPECTED, CORDONED_BEFORE]) | ({DONE: work_id} if work_id else {}), spec)

    def _patch(self, annotations: Json, spec: Json) -> None:
        # One write, so that the binder never sees the Node cordoned without its maintenance, or the reverse.
        self._client.merge_patch(self._path, {"metadata": {"annotations": annotations}, "spec": spec})

    def _read(self) -> None:
        node = self._client.get(self._path)
        if node is None:
            raise ClusterError(
                f"The cluster has no Node named {self._name!r}. Give the name that `kubectl get nodes` shows."
            )
        self._report: Json = (self._client.get(f"{GPU_NODES}/{segment(self._name)}") or {}).get("status", {})
        self._node = node
        self._annotations: dict[str, str] = node["metadata"].get("annotations", {})
