"""Who has how much: units by node, and use by budget. Each event adjusts it; nothing is recounted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

from msgspec import Struct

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
    # For a budget that applies to each namespace by itself.
    namespace: str = ""


BUDGET_SCOPE = "GPUBudget"
TENANT_SCOPE = "Tenant"
EVERYWHERE = Scope("Cluster", "")


class ClassUse(Struct, frozen=True, gc=False):
    """The units of one class's claims."""

    class_name: str


class TotalUse(Struct, frozen=True, gc=False):
    """The units of all claims."""


class RawUse(Struct, frozen=True, gc=False):
    """The units of one resource that pods use without a claim."""

    resource: str


Use = ClassUse | TotalUse | RawUse


def use_limited_by(budget_key: str) -> Use:
    return TotalUse() if budget_key == TOTAL else ClassUse(budget_key)


def uses_of(claim: Claim) -> tuple[Use, ...]:
    return ClassUse(claim.class_name), TotalUse()


@dataclass(slots=True)
class Account:
    """One resource name on one node."""

    held: int = 0
    raw: int = 0
    # What all pods there request, and the part of it that spot pods do. They give way, so they take no room.
    requested: int = 0
    spot: int = 0
    # What holds from a backup say that they have, until they are adopted. No new order gets it.
    restored: int = 0
    held_by_class: dict[str, int] = field(default_factory=dict)
    # The part of that which on-demand claims hold.
    on_demand_by_class: dict[str, int] = field(default_factory=dict)
    # By consumer UID or reservation key: what its pods request, less what its claims hold. Only an excess is raw.
    balances: dict[str, int] = field(default_factory=dict)


class ReadOnlyAccount(Protocol):
    @property
    def held(self) -> int: ...
    @property
    def raw(self) -> int: ...
    @property
    def requested(self) -> int: ...
    @property
    def spot(self) -> int: ...
    @property
    def restored(self) -> int: ...
    @property
    def held_by_class(self) -> Mapping[str, int]: ...
    @property
    def on_demand_by_class(self) -> Mapping[str, int]: ...
    @property
    def balances(self) -> Mapping[str, int]: ...


class ReadOnlyLedger(Protocol):
    def account(self, node: str, resource: str) -> ReadOnlyAccount: ...
    def accounts_on(self, node: str) -> Mapping[str, ReadOnlyAccount]: ...
    def used(self, scope: Scope, use: Use) -> int: ...
    def uses_in(self, namespace: str) -> Mapping[Use, int]: ...
    def scopes(self, namespace: str) -> tuple[Scope, ...]: ...
    def is_in_use(self, resource: str) -> bool: ...


_NO_ACCOUNT = Account()


class Ledger:
    def __init__(self) -> None:
        self.accounts: dict[str, dict[str, Account]] = {}
        self.use_by_namespace: dict[str, dict[Use, int]] = {}
        self.use_by_scope: dict[Scope, dict[Use, int]] = {}
        self._scopes: dict[str, tuple[Scope, ...]] = {}
        # By resource name: the nodes that have an account.
        self._nodes_using: dict[str, int] = {}
        # The keys of the claims whose on-demand pod has passed our gate, and has no node yet.
        self.admitted: set[str] = set()
        # What has changed since the cache last looked. The nodes are an ordered set.
        self.touched_nodes: dict[str, None] = {}
        self.touched_scopes: set[Scope] = set()
        self.emptied_resources: set[str] = set()

    def account(self, node: str, resource: str) -> Account:
        accounts = self.accounts.get(node)
        return accounts.get(resource, _NO_ACCOUNT) if accounts else _NO_ACCOUNT

    def accounts_on(self, node: str) -> Mapping[str, Account]:
        return self.accounts.get(node, {})

    def used(self, scope: Scope, use: Use) -> int:
        return self.use_by_scope.get(scope, {}).get(use, 0)

    def uses_in(self, namespace: str) -> Mapping[Use, int]:
        return self.use_by_namespace.get(namespace, {})

    def scopes(self, namespace: str) -> tuple[Scope, ...]:
        return self._scopes.get(namespace, (EVERYWHERE,))

    def is_in_use(self, resource: str) -> bool:
        """Whether any claim holds it or any pod has it."""
        return resource in self._nodes_using

    def set_scopes(self, namespace: str, scopes: tuple[Scope, ...]) -> None:
        uses = self.use_by_namespace.get(namespace, {})
        for use, amount in uses.items():
            self._add_to_scopes(namespace, use, -amount)
        if scopes:
            self._scopes[namespace] = (EVERYWHERE, *scopes)
        else:
            self._scopes.pop(namespace, None)
        for use, amount in uses.items():
            self._add_to_scopes(namespace, use, amount)

    def count_claim(self, claim: Claim, booking: ClaimStatus | None, sign: int) -> None:
        """A claim with a write in flight takes both what it has and what it is getting."""
        if claim.spot:
            self.touched_scopes.update(self.scopes(claim.namespace))  # It counts against their hours.
            return
        amount = sign * claim.count
        if claim.restored and claim.restored.holds and not (booking or claim.origin):
            node, resource = claim.restored.node_name or "", claim.restored.resource_name or ""
            self._open(node, resource).restored += amount
            self._close_if_empty(node, resource)
        if (
            (claim.restored or claim.status).in_budgets
            or (booking and booking.in_budgets)
            or claim.key in self.admitted
        ):
            for use in uses_of(claim):
                self._add_use(claim.namespace, use, amount)
        for node, resource, consumer in _holds(claim.status, booking):
            account = self._open(node, resource)
            account.held += amount
            add(account.held_by_class, claim.class_name, amount)
            if claim.on_demand:
                add(account.on_demand_by_class, claim.class_name, amount)
            if user := consumer or claim.reservation:
                self._shift_balance(account, claim.namespace, resource, user, -amount)
            self._close_if_empty(node, resource)

    def count_booked(self, namespace: str, class_name: str, units: int) -> None:
        """A booking counts against budgets from its order."""
        for use in (ClassUse(class_name), TotalUse()):
            self._add_use(namespace, use, units)

    def count_pod(self, pod: Pod, sign: int) -> None:
        if pod.node and not pod.finished:
            for user, resource, units in pod.requests_by_user():
                account = self._open(pod.node, resource)
                account.requested += sign * units
                if pod.is_spot:
                    account.spot += sign * units
                else:
                    self._shift_balance(account, pod.namespace, resource, user, sign * units)
                self._close_if_empty(pod.node, resource)

    def _shift_balance(self, account: Account, namespace: str, resource: str, consumer: str, amount: int) -> None:
        before = account.balances.get(consumer, 0)
        add(account.balances, consumer, amount)
        if excess := max(before + amount, 0) - max(before, 0):
            account.raw += excess
            self._add_use(namespace, RawUse(resource), excess)

    def _open(self, node: str, resource: str) -> Account:
        self.touched_nodes[node] = None
        accounts = self.accounts.setdefault(node, {})
        if resource not in accounts:
            accounts[resource] = Account()
            add(self._nodes_using, resource, +1)
        return accounts[resource]

    def _close_if_empty(self, node: str, resource: str) -> None:
        accounts = self.accounts[node]
        account = accounts[resource]
        if not (account.held or account.restored or account.balances or account.requested):
            del accounts[resource]
            add(self._nodes_using, resource, -1)
            if not self.is_in_use(resource):
                self.emptied_resources.add(resource)
            if not accounts:
                del self.accounts[node]

    def _add_use(self, namespace: str, use: Use, amount: int) -> None:
        _add_nested(self.use_by_namespace, namespace, use, amount)
        self._add_to_scopes(namespace, use, amount)

    def _add_to_scopes(self, namespace: str, use: Use, amount: int) -> None:
        for scope in self.scopes(namespace):
            _add_nested(self.use_by_scope, scope, use, amount)
            self.touched_scopes.add(scope)


def _add_nested(tables: dict[K, dict[Use, int]], table: K, use: Use, amount: int) -> None:
    counts = tables.setdefault(table, {})
    add(counts, use, amount)
    if not counts:
        del tables[table]


def _holds(stored: ClaimStatus, booking: ClaimStatus | None) -> Iterator[tuple[str, str, str]]:
    """The node, resource name and consumer UID of each place where the claim takes units."""
    places: dict[tuple[str, str], str] = {}
    for status in (stored, booking):
        if status and status.holds:
            place = (status.node_name or "", status.resource_name or "")
            places[place] = places.get(place) or (status.attached_to.uid if status.attached_to else "")
    for (node, resource), consumer in places.items():
        yield node, resource, consumer
