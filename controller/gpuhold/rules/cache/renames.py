"""One card, one sale: what is taken under another name of a resource's cards counts against that resource too.

Everything here follows from stored objects, so a restart forgets no rename.
"""

from collections.abc import Iterator

from gpuhold.api.nodes import Cards, GPUNode
from gpuhold.api.scheduling import matches
from gpuhold.rules.cache.ledger import Account
from gpuhold.rules.cache.store import Store

_NO_REPORT = GPUNode(key="", name="")


class Renames:
    """On one node."""

    def __init__(self, store: Store, node: str) -> None:
        self._store = store
        self._node = node
        self._report = store.supply.report(node) or _NO_REPORT

    def units_against(self, resource: str) -> int:
        """The units of the resource that holds and pods take under other names."""
        total = 0
        for other, account in self._store.ledger.accounts_on(self._node).items():
            if other != resource and (units := self._units_on_same_cards(other, account, resource)):
                total += self._converted(units, other, resource)
        return total

    def cards_to_store(self) -> Iterator[Cards]:
        """For the GPUNode's `cardsByResource`. A card leaves a name once it has another, and the old one is unused."""
        report = self._report
        named_now = {address for cards in report.cards.values() for address in cards.pci_addresses}
        for name in sorted({*report.cards, *report.stored_cards}):
            current, known = report.cards.get(name), self._known(name)
            account = self._store.ledger.account(self._node, name)
            needed = max(account.held + account.raw, account.requested, self._store.supply.served(self._node, name))
            addresses = set(known.pci_addresses)
            if needed <= self._units_of_own_cards(name):
                addresses = (addresses - named_now).union(current.pci_addresses if current else ())
            if addresses:
                yield Cards(name, tuple(sorted(addresses)), known.per_card)

    def _units_on_same_cards(self, other: str, account: Account, resource: str) -> int:
        taken = self._taken(account, resource)
        theirs, ours = self._known(other).pci_addresses, self._known(resource).pci_addresses
        served = self._store.supply.served(self._node, other)
        if not set(theirs).isdisjoint(ours):
            if not self._units_of_own_cards(resource):
                return taken  # The resource is itself the old name, and kubelet has not withdrawn it yet.
            # Only some cards may have changed their name. What the others cannot cover is on those.
            return max(taken - min(served, self._units_of_own_cards(other)), 0)
        if other in self._report.cards and resource in self._report.cards:
            return 0
        if self._class_was_renamed(other, resource) or self._class_was_renamed(resource, other):
            return taken
        # kubelet shows a rename before the host reports it, so a vanished name counts until the cards are known.
        same_vendor = other.partition("/")[0] == resource.partition("/")[0]
        is_gpu = same_vendor or account.held or theirs or other in self._report.resource_names
        return taken if is_gpu and not served and not (theirs and ours) else 0

    def _taken(self, account: Account, resource: str) -> int:
        """A running pod keeps the old name after its claim has taken the new one. That is the same card once."""
        balances = self._store.ledger.account(self._node, resource).balances
        taken = account.held + sum(
            max(requested + min(balances.get(consumer, 0), 0), 0) for consumer, requested in account.balances.items()
        )
        # The scheduler preempts a spot pod only for pods that ask for the same resource name.
        return max(taken, account.requested) if account.spot else taken

    def _class_was_renamed(self, old: str, new: str) -> bool:
        store, node = self._store, self._store.supply.node(self._node)
        holders = store.ledger.account(self._node, old).held_by_class
        return any(
            each.name in holders
            or (old in each.former_resources and node and matches(each.spec.node_selector, node.labels))
            for each in store.serving.classes_by_resource.get(new, {}).values()
        )

    def _known(self, name: str) -> Cards:
        """The cards that have the name now, or had it."""
        current, stored = self._report.cards.get(name), self._report.stored_cards.get(name)
        if current and stored:
            return Cards(name, (*current.pci_addresses, *stored.pci_addresses), current.per_card)
        return current or stored or Cards(name, ())

    def _units_of_own_cards(self, name: str) -> int:
        if current := self._report.cards.get(name):
            return len(current.pci_addresses) * current.per_card
        # A card that is split into several resources is listed under only one of them.
        is_part = any(each.resource_name == name and each.unit in ("mig", "partition") for each in self._report.offers)
        return self._store.supply.served(self._node, name) if is_part else 0

    def _converted(self, units: int, old: str, new: str) -> int:
        """Where a card gives another number of units now, each old unit may be on a card of its own."""
        before, after = self._known(old), self._known(new)
        if before.pci_addresses and after.pci_addresses and before.per_card != after.per_card:
            return min(units, len(set(before.pci_addresses))) * after.per_card
        return units
