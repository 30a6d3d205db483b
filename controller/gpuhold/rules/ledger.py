"""Who has how much: units by node, and use by budget. Each event adjusts it; nothing is recounted."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from gpuhold.api.claims import Claim, ClaimStatus
from gpuhold.api.names import TOTAL
from gpuhold.api.pods import Pod

K = TypeVar("K")


def add(counts: dict[K, int], key: K, amount: int) -> None:
    """Zeros are dropped, so that a ledger never outgrows its cluster."""
    total = counts.get(key, 0) + amount
    if total:
        counts[key] = total
    else:
        counts.pop(key, None)


class Scope(NamedTuple):
    """Namespaces whose use is summed: those of a GPUBudget, a tenant's subtree, or all."""

    source: str
    name: str


BUDGET_SCOPE = "GPUBudget"
TENANT_SCOPE = "Tenant"
EVERYWHERE = Scope("Cluster", "")


@dataclass(slots=True)
class Account:
    """One resource name on one node."""

    held: int = 0
    raw: int = 0
    held_by_class: dict[str, int] = field(default_factory=dict)
    # By consumer UID: what its pods request, less what its claims hold. Only an excess is raw.
    balances: dict[str, int] = field(default_factory=dict)


_NO_ACCOUNT = Account()


class Ledger:
    def __init__(self) -> None:
        self.accounts: dict[str, dict[str, Account]] = {}
        # The keys are class names, `total`, and for raw requests resource names, which alone have a slash.
        self.use_by_namespace: dict[str, dict[str, int]] = {}
        self.use_by_scope: dict[Scope, dict[str, int]] = {}
        self._scopes: dict[str, tuple[Scope, ...]] = {}
        self.touched_nodes: set[str] = set()
        self.touched_scopes: set[Scope] = set()

    def account(self, node: str, resource: str) -> Account:
        accounts = self.accounts.get(node)
        return accounts.get(resource, _NO_ACCOUNT) if accounts else _NO_ACCOUNT

    def used(self, scope: Scope, key: str) -> int:
        return self.use_by_scope.get(scope, {}).get(key, 0)

    def scopes(self, namespace: str) -> tuple[Scope, ...]:
        return self._scopes.get(namespace, (EVERYWHERE,))

    def set_scopes(self, namespace: str, scopes: tuple[Scope, ...]) -> None:
        use = self.use_by_namespace.get(namespace, {})
        for key, amount in use.items():
            self._add_to_scopes(namespace, key, -amount)
        if scopes:
            self._scopes[namespace] = (EVERYWHERE, *scopes)
        else:
            self._scopes.pop(namespace, None)
        for key, amount in use.items():
            self._add_to_scopes(namespace, key, amount)

    def count_claim(self, claim: Claim, booking: ClaimStatus | None, sign: int) -> None:
        """A claim with a write under way takes both what it has and what it is getting."""
        amount = sign * claim.count
        if claim.status.counts or (booking and booking.counts):
            self._use(claim.namespace, claim.class_name, amount)
            self._use(claim.namespace, TOTAL, amount)
        for node, resource, consumer in _holds(claim.status, booking):
            account = self._open(node, resource)
            account.held += amount
            add(account.held_by_class, claim.class_name, amount)
            if consumer:
                self._shift_balance(account, claim.namespace, resource, consumer, -amount)
            self._close(node, resource)

    def count_pod(self, pod: Pod, sign: int) -> None:
        if pod.node and not pod.finished:
            for resource, units in pod.requests.items():
                account = self._open(pod.node, resource)
                self._shift_balance(account, pod.namespace, resource, pod.consumer_uid, sign * units)
                self._close(pod.node, resource)

    def _shift_balance(self, account: Account, namespace: str, resource: str, consumer: str, amount: int) -> None:
        before = account.balances.get(consumer, 0)
        add(account.balances, consumer, amount)
        if excess := max(before + amount, 0) - max(before, 0):
            account.raw += excess
            self._use(namespace, resource, excess)

    def _open(self, node: str, resource: str) -> Account:
        self.touched_nodes.add(node)
        accounts = self.accounts.setdefault(node, {})
        return accounts.get(resource) or accounts.setdefault(resource, Account())

    def _close(self, node: str, resource: str) -> None:
        accounts = self.accounts[node]
        if not accounts[resource].held and not accounts[resource].balances:
            del accounts[resource]
            if not accounts:
                del self.accounts[node]

    def _use(self, namespace: str, key: str, amount: int) -> None:
        _add_nested(self.use_by_namespace, namespace, key, amount)
        self._add_to_scopes(namespace, key, amount)

    def _add_to_scopes(self, namespace: str, key: str, amount: int) -> None:
        for scope in self.scopes(namespace):
            _add_nested(self.use_by_scope, scope, key, amount)
            self.touched_scopes.add(scope)


def _add_nested(tables: dict[K, dict[str, int]], table: K, key: str, amount: int) -> None:
    counts = tables.setdefault(table, {})
    add(counts, key, amount)
    if not counts:
        del tables[table]


def _holds(stored: ClaimStatus, booking: ClaimStatus | None) -> Iterator[tuple[str, str, str]]:
    places: dict[tuple[str, str], str] = {}
    for status in (stored, booking):
        if status and status.holds:
            place = (status.node_name or "", status.resource_name or "")
            places[place] = places.get(place) or (status.attached_to.uid if status.attached_to else "")
    for (node, resource), consumer in places.items():
        yield node, resource, consumer
