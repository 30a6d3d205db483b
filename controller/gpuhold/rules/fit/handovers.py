"""Take before giving: what a write waits for if it hands on units that a share still offers to the scheduler."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from gpuhold.api import kinds
from gpuhold.api.claims import Claim, ClaimStatus
from gpuhold.api.meta import EPOCH, ObjectRef
from gpuhold.api.pods import Pod
from gpuhold.api.shares import free_share, held_share, parse_share
from gpuhold.rules.cache.node_marks import wanted_shares
from gpuhold.rules.cache.share_history import ABSENT, ShareChange
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.output.writes import Verb, Write

# One Node that cannot be written must not stop every on-demand pod. A pod that then lands on held units is deleted.
_LONGEST_WAIT_TO_UNGATE = timedelta(seconds=5)


class Handover(Protocol):
    def ready_at(self, view: View, config: Config, now: datetime) -> datetime | None:
        """None while it waits for a write to a Node."""

    def is_overtaken(self, view: View) -> bool:
        """Whether a pod has landed on the units meanwhile, so that the write must not be sent."""


class TakeFreeUnits(NamedTuple):
    node: str
    class_name: str
    resource: str
    # With the write's own booking.
    spare: int

    def ready_at(self, view: View, config: Config, now: datetime) -> datetime | None:
        share = free_share(self.class_name, self.resource)
        if not _is_in_demand(view, self.class_name, share, now):
            return EPOCH  # The share can follow, because no pod is ungated for it until it has.
        return _lowered_at(view, config, self.node, share, now)

    def is_overtaken(self, view: View) -> bool:
        return view.spare(self.node, self.class_name, self.resource) < min(self.spare, 0)


class GiveUpBlock(NamedTuple):
    block: Claim

    def ready_at(self, view: View, config: Config, now: datetime) -> datetime | None:
        block = self.block
        return _lowered_at(view, config, block.node, held_share(block.reservation, block.resource), now)

    def is_overtaken(self, view: View) -> bool:
        return view.is_in_use(self.block)


class Ungate(NamedTuple):
    pod: Pod
    since: datetime

    def ready_at(self, view: View, config: Config, now: datetime) -> datetime | None:
        if now >= self.since + _LONGEST_WAIT_TO_UNGATE:
            return EPOCH
        nodes = {place.node for place in view.set_aside.of(self.pod.ref)}
        if view.being_written or any(share in view.overstated for share in self.pod.shares):
            return None
        for node in nodes.intersection(view.marks_due_since):
            wanted = wanted_shares(view, config, node)
            if any(view.nodes[node].shares.get(share) != wanted.get(share) for share in self.pod.free_shares):
                return None
        return view.share_history.all_seen(self._changes_that_matter(view, nodes))

    def is_overtaken(self, view: View) -> bool:
        return not view.has_set_aside_units(self.pod.ref)

    def _changes_that_matter(self, view: View, own_nodes: set[str]) -> Iterator[ShareChange]:
        """The scheduler could place the pod by the higher value, on units that are held or that kubelet refuses."""
        for share in self.pod.free_shares:
            coming = view.set_aside.for_pods(parse_share(share).class_name)
            for change in view.share_history.of(share):
                is_needed = view.carriers.requested(change.node, share) + coming > min(change.before, change.after)
                if is_needed and (change.before != ABSENT or change.node in own_nodes):
                    yield change


def handovers_of(view: View, config: Config, writes: Iterable[Write], now: datetime) -> list[Handover]:
    """Ask once the writes have booked their units."""
    found: dict[object, Handover] = {}
    for write in writes if config.publish_shares else ():
        if write.booking:
            found.update(_of_claim(view, config, view.claims[write.ref.key], write.booking))
        elif write.kind is kinds.POD and write.verb is Verb.PATCH:
            pod = view.pods[write.ref.key]
            if pod.gated and pod.free_shares and not pod.is_spot:
                found[pod.key] = Ungate(pod, now)
    return list(found.values())


def _of_claim(view: View, config: Config, claim: Claim, new: ClaimStatus) -> Iterator[tuple[object, Handover]]:
    node, resource = new.node_name or "", new.resource_name or ""
    stays = claim.holds and new.holds and claim.node == node
    if claim.reservation and claim.holds and not stays and not view.is_running(claim):
        yield claim.key, GiveUpBlock(claim)
    if config.is_on_demand and new.holds and not claim.on_demand and not (stays and claim.resource == resource):
        place = node, claim.class_name, resource
        yield place, TakeFreeUnits(*place, view.spare(*place))


def _is_in_demand(view: View, class_name: str, share: str, now: datetime) -> bool:
    return bool(view.set_aside.for_pods(class_name)) or view.carriers.has_arriving(share, now)


def _lowered_at(view: View, config: Config, name: str, share: str, now: datetime) -> datetime | None:
    node = view.nodes.get(name)
    if not node:
        return EPOCH
    offered = max(node.shares.get(share, 0), node.shares_in_capacity.get(share, 0))
    if ObjectRef(kinds.NODE, name) in view.being_written or offered > wanted_shares(view, config, name).get(share, 0):
        return None
    # The scheduler may have chosen this node for a pod just before it learnt of the lowering.
    return view.share_history.lowering_seen_by_all(name, share) if view.carriers.has_arriving(share, now) else EPOCH
