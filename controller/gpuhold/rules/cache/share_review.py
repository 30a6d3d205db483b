"""The leader's look at a node's shares, after anything that can have changed them."""

from datetime import datetime

from gpuhold.api import kinds
from gpuhold.api.pods import Pod
from gpuhold.api.shares import parse_share
from gpuhold.rules.cache.changes import Changes
from gpuhold.rules.cache.node_marks import annotation_changes, wanted_shares
from gpuhold.rules.cache.spot_review import review_spot
from gpuhold.rules.cache.store import Store
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config


class ShareReview:
    """Keeps the store's `marks_due_since` and `overstated`, for one term of one leader."""

    def __init__(self, store: Store, view: View, config: Config, now: datetime) -> None:
        self._store = store
        self._view = view
        self._config = config
        # By node: the free shares that it is listed under in `overstated`.
        self._overstated: dict[str, list[str]] = {}
        store.marks_due_since.clear()
        store.overstated.clear()
        store.reclaims.clear()
        store.share_history.begin_term(now)

    def review(self, node: str, changes: Changes, now: datetime) -> datetime | None:
        """Returns when to look again."""
        self._revisit_pods(node, changes)
        next_review = review_spot(self._view, node, changes, now)
        if self._config.publish_shares:
            self._compare_marks(node, changes, now)
        return next_review

    def _revisit_pods(self, node: str, changes: Changes) -> None:
        view = self._view
        for pod in view.carriers_on(node):
            if pod.awaits_billing:
                changes.sets[pod.ref] = None
            if pod.awaits_billing or _exceeds_its_blocks(view, pod):
                changes.report(kinds.POD_WITH_SHARE, pod.key)
        for ref in view.set_aside.pods_on[node]:
            if not view.has_set_aside_units(ref):
                changes.sets[ref] = None

    def _compare_marks(self, name: str, changes: Changes, now: datetime) -> None:
        store, view = self._store, self._view
        for share in self._overstated.pop(name, ()):
            store.overstated.discard(share, name)
        node = view.nodes.get(name)
        wanted = wanted_shares(view, self._config, name)
        if not node or (
            node.shares == wanted == node.shares_in_capacity and not annotation_changes(view, self._config, node)
        ):
            store.marks_due_since.pop(name, None)
            return
        store.marks_due_since.setdefault(name, now)
        changes.report(kinds.NODE_SHARES, name)
        for share, units in node.shares.items():
            if units > wanted.get(share, 0) and parse_share(share).class_name:
                store.overstated.add(share, name)
                self._overstated.setdefault(name, []).append(share)


def _exceeds_its_blocks(view: View, pod: Pod) -> bool:
    """A block can leave after the pod was first looked at, by a write that was already on its way."""
    shares = map(parse_share, pod.shares)
    return any(view.ledger.account(pod.node, each.resource).balances.get(each.reservation, 0) > 0 for each in shares)
