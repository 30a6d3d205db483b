"""The pods that carry shares: where they are, and which of them the scheduler may still place."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from gpuhold.api.meta import EPOCH
from gpuhold.api.pods import Pod
from gpuhold.api.shares import parse_share
from gpuhold.rules.cache.index import Index
from gpuhold.rules.cache.ledger import add

# How long a pod without a node counts as about to get one. Making its volume can take the scheduler ten minutes.
_WHILE_UNSCHEDULABLE = timedelta(seconds=30)
_OTHERWISE = timedelta(minutes=10)


class Carriers:
    def __init__(self) -> None:
        # By node: the keys of the unfinished pods on it.
        self.on_node: Index[str, str] = Index()
        # By reservation key: the keys of its pods, finished ones too.
        self.of_reservation: Index[str, str] = Index()
        # By pod key: its node, or for a reservation's pod the node that its volume is being made for.
        self.places: dict[str, str] = {}
        # By node and share; by node and reservation key; by reservation key.
        self._requested: dict[tuple[str, str], int] = {}
        self._drawn: dict[tuple[str, str], int] = {}
        self._used: dict[str, int] = {}
        # By share and pod key: until when a pod that the scheduler may place counts as arriving.
        self._waiting: dict[str, dict[str, datetime]] = {}

    def requested(self, node: str, share: str) -> int:
        return self._requested.get((node, share), 0)

    def drawn(self, node: str, reservation: str) -> int:
        """Under any resource name."""
        return self._drawn.get((node, reservation), 0)

    def used(self, reservation: str) -> int:
        return self._used.get(reservation, 0)

    @property
    def awaited_shares(self) -> Collection[str]:
        return self._waiting

    def waiting_for(self, share: str) -> Mapping[str, datetime]:
        return self._waiting.get(share, {})

    def has_arriving(self, share: str, now: datetime) -> bool:
        return any(until > now for until in reversed(self._waiting.get(share, {}).values()))

    def arrives_until(self, pod: Pod) -> datetime:
        return max((self.waiting_for(share).get(pod.key, EPOCH) for share in pod.shares), default=EPOCH)

    def remove(self, pod: Pod) -> None:
        self._count(pod, self.places.pop(pod.key, ""), -1)
        self.on_node.discard(pod.node, pod.key)
        for share in pod.shares:
            self.of_reservation.discard(parse_share(share).reservation, pod.key)
        self.stop_expecting(pod)

    def expect(self, pod: Pod, since: datetime, patience: timedelta = _OTHERWISE) -> None:
        for share in pod.shares:
            self._waiting.setdefault(share, {})[pod.key] = since + patience

    def stop_expecting(self, pod: Pod) -> None:
        for share in pod.shares:
            if pod.key in self.waiting_for(share):
                del self._waiting[share][pod.key]
                if not self._waiting[share]:
                    del self._waiting[share]

    def add(self, pod: Pod, volume_node: str, since: datetime) -> None:
        """`since` is when it turned Unschedulable, or else when the scheduler got it."""
        for share in pod.shares:
            self.of_reservation.add(parse_share(share).reservation, pod.key)
        if pod.finished:
            return
        self.on_node.add(pod.node, pod.key)
        # A tenant can write any node into a volume claim, so that counts for nothing but its own blocks.
        if place := pod.node or ("" if pod.class_shares else volume_node):
            self.places[pod.key] = place
            self._count(pod, place, +1)
        if not (pod.node or pod.constraints.gates or pod.deleted):
            self.expect(pod, since, _WHILE_UNSCHEDULABLE if pod.unschedulable and not volume_node else _OTHERWISE)

    def _count(self, pod: Pod, place: str, sign: int) -> None:
        for share, units in pod.shares.items() if place else ():
            add(self._requested, (place, share), sign * units)
            if reservation := parse_share(share).reservation:
                add(self._drawn, (place, reservation), sign * units)
                add(self._used, reservation, sign * units if pod.node else 0)
