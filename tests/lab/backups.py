"""A stand-in for Velero's restore, after `pkg/restore/restore.go` in its source, and a way to compare bills."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from lab.api import Object

# Namespaces and pods are among its priorities. All else follows by the alphabet.
VELERO_ORDER = (
    *("Namespace", "Pod"),
    *("GPUAccount", "GPUBudget", "GPUClaim", "GPUClass", "GPUReservation", "GPUUsageRecord"),
)
_KEPT_METADATA = ("name", "namespace", "labels", "annotations", "finalizers")


def as_velero_creates(backup: Iterable[Object]) -> Iterator[tuple[Object, Object | None]]:
    """Each object in its turn, with the status that a second write can bring."""
    wanted = [each for each in backup if each["kind"] in VELERO_ORDER and "deletionTimestamp" not in each["metadata"]]
    for found in sorted(wanted, key=lambda each: VELERO_ORDER.index(each["kind"])):
        body = copy.deepcopy(found)
        status = body.pop("status", None)
        metadata = body["metadata"] = {key: value for key, value in body["metadata"].items() if key in _KEPT_METADATA}
        metadata["labels"] = metadata.get("labels", {}) | {"velero.io/restore-name": "r", "velero.io/backup-name": "b"}
        if body["kind"] == "Pod":
            body["spec"].pop("nodeName", None)
            body["spec"].pop("priority", None)
        yield body, status if body["kind"] in ("GPUClaim", "GPUReservation") else None


def billed_spans(records: Iterable[Object]) -> dict[str, list[tuple[datetime, datetime]]]:
    """By claim, as `namespace/name`. Records that adjoin are one span, and two that overlap fail."""
    spans: dict[str, list[tuple[datetime, datetime]]] = defaultdict(list)
    for spec in sorted((each["spec"] for each in records), key=lambda spec: (spec["from"], spec["until"])):
        since, until = datetime.fromisoformat(spec["from"]), datetime.fromisoformat(spec["until"])
        if since < until:
            own = spans[f"{spec['namespace']}/{spec['claim']}"]
            assert not own or own[-1][1] <= since, f"{spec} overlaps {own[-1]}"
            own.append((own.pop()[0] if own and own[-1][1] == since else since, until))
    return dict(spans)
