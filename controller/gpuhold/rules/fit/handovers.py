"""Take before giving: what a write waits for if it hands on units that a share still offers to the scheduler."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from gpuhold.api import kinds
from gpuhold.api.claims import Claim, ClaimStatus
from gpuhold.api.lifetimes import Ends, is_earlier
from gpuhold.api.meta import EPOCH, ObjectRef
from gpuhold.api.pods import Pod
from gpuhold.api.reservations import Reservation, ReservationStatus
from gpuhold.api.shares import free_share, held_share, parse_share
from gpuhold.rules.cache.future_room import timeline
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
        return _spare(view, self.node, self.class_name, self.resource) < min(self.spare, 0)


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
            if any(view.nodes[node].shares.get(share) != wanted.get(share) for share in self.pod.class_shares):
                return None
        return view.share_history.all_seen(self._changes_that_matter(view, nodes))

    def is_overtaken(self, view: View) -> bool:
        return not view.has_set_aside_units(self.pod.ref)

    def _changes_that_matter(self, view: View, own_nodes: set[str]) -> Iterator[ShareChange]:
        """The scheduler could place the pod by the higher value, on units that are held or that kubelet refuses."""
        for share in self.pod.class_shares:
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
        elif write.reservation_status and config.is_on_demand:
            found.update(_of_reservation(view, view.reservations[write.ref.key], write.reservation_status))
        elif write.kind is kinds.POD and write.verb is Verb.PATCH:
            pod = view.pods[write.ref.key]
            if pod.gated and pod.class_shares and not pod.is_spot:
                found[pod.key] = Ungate(pod, now)
    return list(found.values())


def _of_claim(view: View, config: Config, claim: Claim, new: ClaimStatus) -> Iterator[tuple[object, Handover]]:
    node, resource = new.node_name or "", new.resource_name or ""
    stays = claim.holds and new.holds and claim.node == node
    if claim.reservation and claim.holds and not stays and not view.is_running(claim):
        yield claim.key, GiveUpBlock(claim)
    takes_units = not (stays and claim.resource == resource) or _is_extended_on(view, node, claim.status, new)
    if config.is_on_demand and new.holds and not claim.on_demand and takes_units:
        yield _take(view, node, claim.class_name, resource)


def _of_reservation(view: View, reservation: Reservation, new: ReservationStatus) -> Iterator[tuple[object, Handover]]:
    old = reservation.status
    nodes = [each.node_name for each in new.booked_nodes or () if each not in (old.booked_nodes or ())]
    if is_earlier(old.granted_until, new.granted_until):
        own = [each.node for each in view.blocks_of(reservation.key)] + [
            each.node_name for each in old.booked_nodes or ()
        ]
        nodes += (node for node in own if _is_extended_on(view, node, old, new))
    for node in nodes:
        if resource := view.serving.by_node.get(node, {}).get(reservation.class_name):
            yield _take(view, node, reservation.class_name, resource)


def _is_extended_on(view: View, node: str, old: Ends, new: Ends) -> bool:
    """A hold that no longer ends before a booking there leaves fewer units for on-demand pods."""
    return is_earlier(old.granted_until, new.granted_until) and bool(view.calendar.on(node))


def _take(view: View, node: str, class_name: str, resource: str) -> tuple[object, Handover]:
    place = node, class_name, resource
    return place, TakeFreeUnits(*place, _spare(view, *place))


def _spare(view: View, node: str, class_name: str, resource: str) -> int:
    """Now, and when each booking there starts."""
    spare = view.spare(node, class_name, resource)
    if not view.calendar.on(node):
        return spare
    later = timeline(view, node, resource, promised=view.set_aside.total(node, class_name)).room_beside_bookings(None)
    return spare if later is None else min(spare, later)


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
