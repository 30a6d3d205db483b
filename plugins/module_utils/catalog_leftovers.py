"""Which published classes and budgets to remove, and which only to name. No I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from .gpuhold_host.api_client import Json

CATALOG_MANAGER = "gpuhold-catalog"
# Tells a class that was listed from one that was proposed.
LISTED_ANNOTATION = "gpu.cozystack.io/listed"
CLASS_FINALIZER = "gpu.cozystack.io/class-protection"


class Listing(NamedTuple):
    """The names in the entries of one kind, by their state."""

    present: Collection[str]
    absent: Collection[str]


class Unwanted(NamedTuple):
    leaving: list[Json]
    # Published by the role and no longer listed, but pruning is off.
    left_over: list[Json]


def marked_as_listed(item: Json) -> Json:
    return {**item, "metadata": {**item["metadata"], "annotations": {LISTED_ANNOTATION: "true"}}}


def unwanted(published: Iterable[Json], listing: Listing, prune: bool, keep_proposed: bool = False) -> Unwanted:
    """Objects that the role never applied are left alone, unless an entry names them."""
    found = Unwanted([], [])
    for item in published:
        metadata = item["metadata"]
        if metadata["name"] in listing.present:
            continue
        ours = any(each.get("manager") == CATALOG_MANAGER for each in metadata.get("managedFields") or ())
        proposed = LISTED_ANNOTATION not in (metadata.get("annotations") or {})
        if metadata["name"] in listing.absent or metadata.get("deletionTimestamp"):
            found.leaving.append(item)
        elif ours and not (keep_proposed and proposed):
            (found.leaving if prune else found.left_over).append(item)
    return found


def holds_by_class(claims: Iterable[Json]) -> Counter[str]:
    """A Lost claim counts: it gets its GPUs back only while its class exists."""
    phases = ("Bound", "Attached", "Lost")
    return Counter(each["spec"]["className"] for each in claims if (each.get("status") or {}).get("phase") in phases)


def class_removals(leaving: Sequence[Json], holds: Counter[str]) -> tuple[list[Json], list[str]]:
    """What to delete, and warnings. The binder's finalizer keeps a deleted class for as long as it has holds."""
    removals, warnings = [], []
    for item in leaving:
        name = item["metadata"]["name"]
        held = f"{holds[name]} claim{'' if holds[name] == 1 else 's'}"
        if holds[name] and CLASS_FINALIZER not in (item["metadata"].get("finalizers") or ()):
            warnings.append(
                f"The class {name} is not removed: it lacks the finalizer that would keep the holds of its {held}. "
                "Check that gpu-binder is running, and run this again."
            )
            continue
        removals.append(removal("GPUClass", item))
        if holds[name]:
            warnings.append(f"The class {name} takes no new orders, and goes with its last hold. It has {held}.")
    return removals, warnings


def removal(kind: str, item: Json) -> Json:
    return {"apiVersion": "gpu.cozystack.io/v1alpha1", "kind": kind, "metadata": {"name": item["metadata"]["name"]}}


def leftover_warnings(noun: str, effect: str, left_over: Sequence[Json]) -> list[str]:
    return [
        f"The {noun} {item['metadata']['name']} was published by this role and is not listed, but {effect}. "
        "List it, give it an entry with state: absent, or set catalog_prune: true."
        for item in left_over
    ]


def doomed_warnings(published: Iterable[Json], listing: Listing) -> list[str]:
    return [
        f"The class {metadata['name']} is listed, but was deleted, which cannot be undone. It takes no new orders and "
        "goes with its last claim. Run this again then, to publish it anew."
        for metadata in (item["metadata"] for item in published)
        if metadata["name"] in listing.present and metadata.get("deletionTimestamp")
    ]
