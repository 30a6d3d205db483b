"""The leader's look at a node with spot pods: who waits for their units, and which of them are overdue to leave.

The scheduler preempts them by itself, unless the waiting pod may not preempt or they are slow to go.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from gpuhold.api import kinds, names
from gpuhold.api.meta import EPOCH
from gpuhold.api.nodes import Node
from gpuhold.api.pods import Pod
from gpuhold.api.scheduling import any_term_admits, matches, tolerates
from gpuhold.api.shares import parse_share
from gpuhold.rules.cache.changes import Changes
from gpuhold.rules.cache.reclaims import Reclaim
from gpuhold.rules.cache.view import View

# How long the scheduler gets to preempt, and then to place the pod on the units that are free.
PATIENCE = timedelta(seconds=30)
# A pod that waits for something else, such as CPU, must not keep a node clear of spot pods.
_PAUSE = timedelta(minutes=10)


def review_spot(view: View, name: str, changes: Changes, now: datetime) -> datetime | None:
    """Keeps `view.reclaims` for this node. Returns when to look again."""
    has_spot_pods = any(account.spot for account in view.ledger.accounts_on(name).values())
    if not (has_spot_pods or view.reclaims.on(name)):
        return None
    return _Review(view, name, changes, now).run()


class _Review:
    def __init__(self, view: View, name: str, changes: Changes, now: datetime) -> None:
        self._view = view
        self._name = name
        self._changes = changes
        self._now = now
        self._reclaims = view.reclaims
        # By resource name or share: what the pods that reclaim here ask for.
        self._promised: Counter[str] = Counter()
        self._deadlines: list[datetime] = []

    def run(self) -> datetime | None:
        view, reclaims, node = self._view, self._reclaims, self._view.nodes.get(self._name)
        for key in list(reclaims.on(self._name)):
            pod, reclaim = view.pods.get(key), reclaims.of(key)
            is_valid = node and pod and reclaim and self._could_run(pod, node)
            reclaims.replace(key, self._followed(pod, reclaim) if is_valid and pod and reclaim else None)
        for pod in self._waiting_pods(node) if node else ():
            self._consider(pod, view.nodes[self._name])
        reclaims.overdue.pop(self._name)
        for victim in self._victims():
            reclaims.overdue.add(self._name, victim.key)
            self._changes.report(kinds.SPOT_POD, victim.key)
        return min((each for each in self._deadlines if each > self._now), default=None)

    def _followed(self, pod: Pod, reclaim: Reclaim) -> Reclaim | None:
        cleared = None if self._shortages(pod.requests, self._promised) else reclaim.cleared or self._now
        if cleared and cleared + PATIENCE <= self._now:
            self._reclaims.paused_until[pod.uid] = self._now + _PAUSE
            return None
        self._promise(pod)
        self._deadlines.append((cleared or reclaim.since) + PATIENCE)
        return reclaim._replace(cleared=cleared)

    def _consider(self, pod: Pod, node: Node) -> None:
        if self._reclaims.of(pod.key) or not self._could_run(pod, node):
            return
        if not self._shortages(pod.requests, self._promised):
            return
        if (paused := self._reclaims.paused_until.get(pod.uid, EPOCH)) > self._now:
            self._deadlines.append(paused)
            return
        self._reclaims.replace(pod.key, Reclaim(self._name, self._now))
        self._promise(pod)
        self._deadlines.append(self._now + PATIENCE)

    def _promise(self, pod: Pod) -> None:
        self._promised.update(pod.requests | pod.shares)

    def _waiting_pods(self, node: Node) -> Iterator[Pod]:
        """Those that are pinned here, and those that wait for a share which has room here."""
        view = self._view
        for claim in view.claims_on(node.name):
            yield from view.ungated_pods(claim.consumer_uid)
        for share in node.shares:
            for key in () if parse_share(share).spot else view.carriers.waiting_for(share):
                if self._room_in_share(node, share) <= 0:
                    break
                yield view.pods[key]

    def _could_run(self, pod: Pod, node: Node) -> bool:
        """Whether it waits, and as far as we can tell would run here without the spot pods."""
        constraints, ledger = pod.constraints, self._view.ledger
        shortages = self._shortages(pod.requests, self._promised)
        return (
            pod.unschedulable
            and not (pod.node or pod.deleted or pod.finished)
            and pod.nominated_node in ("", node.name)
            and node.schedulable
            and all(units <= self._room_in_share(node, share) for share, units in pod.shares.items())
            and all(units <= ledger.account(node.name, resource).spot for resource, units in shortages.items())
            and matches(constraints.node_selector, node.labels)
            and any_term_admits(constraints.terms, node.name, node.labels)
            and tolerates(constraints.tolerations, node.taints)
        )

    def _room_in_share(self, node: Node, share: str) -> int:
        return node.shares.get(share, 0) - self._view.carriers.requested(node.name, share) - self._promised[share]

    def _shortages(self, requests: Mapping[str, int], beside: Mapping[str, int]) -> Counter[str]:
        view, name, short = self._view, self._name, Counter[str]()
        for resource, units in requests.items():
            # Of its other extended resources we know too little.
            if account := view.ledger.accounts_on(name).get(resource):
                short[resource] = (
                    units + beside.get(resource, 0) + account.requested - view.supply.served(name, resource)
                )
        return +short

    def _victims(self) -> Iterator[Pod]:
        """As few as it takes: first those that are leaving anyway, then the youngest."""
        view, due = self._view, Counter[str]()
        for key in self._reclaims.on(self._name):
            if (reclaim := self._reclaims.of(key)) and reclaim.since + PATIENCE <= self._now:
                due.update(view.pods[key].requests)
        short = self._shortages(due, {})
        spot_pods = (pod for pod in view.carriers_on(self._name) if pod.is_spot) if short else ()
        for pod in sorted(spot_pods, key=_readiness_to_go, reverse=True):
            if short.keys() & pod.requests.keys():
                short -= Counter(pod.requests)
                yield pod


def _readiness_to_go(pod: Pod) -> tuple[bool, bool, datetime, datetime, str]:
    is_leaving_soon = pod.deleted is not None and pod.grace_seconds <= names.SPOT_GRACE_SECONDS
    return is_leaving_soon, pod.deleted is not None, pod.scheduled_at or EPOCH, pod.created, pod.key
