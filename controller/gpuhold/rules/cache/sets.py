"""Claims that one VM or consumer names belong on one node. Sets that share a claim are one set.

A reservation is a set without claims, and each of its blocks is a set by itself.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from gpuhold.api import kinds
from gpuhold.api.claims import Claim
from gpuhold.api.meta import ObjectRef
from gpuhold.api.pods import Consumer
from gpuhold.rules.cache.view import View

SET_KINDS = frozenset([kinds.CLAIM, kinds.POD, kinds.VMI, kinds.VM, kinds.RESERVATION])


class ClaimSet(NamedTuple):
    claims: tuple[Claim, ...]  # In name order.
    consumers: tuple[Consumer, ...]  # Oldest first.
    # These, the VMs, and the claims that are named but do not exist.
    refs: tuple[ObjectRef, ...]


def find_set(view: View, start: ObjectRef, namers: Callable[[str], Iterable[ObjectRef]] | None = None) -> ClaimSet:
    """`namers` takes a claim's key, and narrows down which of the consumers and VMs that name it are followed."""
    refs = [start]
    seen = {start}
    claims: list[Claim] = []
    consumers: list[Consumer] = []
    for ref in refs:
        found = view.get(ref)
        if ref.kind is kinds.CLAIM:
            neighbours = [] if _is_block(view, ref.key) else list(namers(ref.key) if namers else view.named_by[ref.key])
            if found:
                claims.append(found)
        else:
            named = view.named_claims.get(ref, ())
            neighbours = [ObjectRef(kinds.CLAIM, key) for key in named if not _is_block(view, key)]
            if named and isinstance(found, Consumer):
                consumers.append(found)
        refs += (each for each in neighbours if each not in seen)
        seen.update(neighbours)
    claims.sort(key=lambda claim: claim.key)
    consumers.sort(key=lambda consumer: (consumer.created, consumer.key))
    return ClaimSet(tuple(claims), tuple(consumers), tuple(refs))


def _is_block(view: View, key: str) -> bool:
    """Naming a block has no effect on it."""
    claim = view.claims.get(key)
    return claim is not None and bool(claim.reservation)


def writable_objects(view: View, claim_set: ClaimSet) -> list[ObjectRef]:
    """The set's objects and their pods. A launcher can outlast its VMI, and a write to it still concerns the claims."""
    uids = [consumer.uid for consumer in claim_set.consumers]
    for claim in claim_set.claims:
        uids += (claim.consumer_uid, claim.origin.uid if claim.origin else "")
    return [*claim_set.refs, *(pod.ref for uid in dict.fromkeys(uids) if uid for pod in view.pods_of(uid))]
