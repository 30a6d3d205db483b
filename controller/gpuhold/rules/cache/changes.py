"""What has to be looked at again."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gpuhold.api import kinds, names
from gpuhold.api.claims import Claim
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import ObjectRef, object_key
from gpuhold.rules.cache.earmarks import Earmarks
from gpuhold.rules.cache.index import Index
from gpuhold.rules.cache.ledger import Scope

# Where something can come free: in a class, given by its name, or under a budget.
Topic = str | Scope


@dataclass(slots=True)
class Changes:
    """Dicts serve as ordered sets."""

    # Objects that have a new version, or are gone.
    versions: dict[ObjectRef, None] = field(default_factory=dict)
    # Claims, consumers, VMs and reservations whose set needs a decision.
    sets: dict[ObjectRef, None] = field(default_factory=dict)
    # Nodes whose health needs a review.
    nodes: dict[str, None] = field(default_factory=dict)
    # Nodes whose shares may have to change.
    shares: dict[str, None] = field(default_factory=dict)
    # By class: the nodes that may now fit an order which they did not.
    room: Index[str, str] = field(default_factory=Index)
    # Scopes whose use has changed.
    scopes: set[Scope] = field(default_factory=set)
    # Objects that the reports keep up to date. A Workload is listed under the key of its claim.
    reports: dict[ObjectRef, None] = field(default_factory=dict)
    # Claims whose finalizer somebody else removed before their usage was recorded.
    vanished: list[Claim] = field(default_factory=list)
    # Nodes whose GPUNode was deleted.
    accepted_losses: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.versions or self.sets or self.nodes or self.shares or self.reports)

    def topics(self) -> list[Topic]:
        return [*self.room, *sorted(self.scopes)]

    def revisit_claims(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.sets[ObjectRef(kinds.CLAIM, key)] = None

    def revisit_reservations(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.sets[ObjectRef(kinds.RESERVATION, key)] = None

    def report_accounts(self, namespaces: Iterable[str]) -> None:
        self.report(kinds.ACCOUNT, *(object_key(each, names.ACCOUNT_NAME) for each in namespaces))

    def review_node(self, name: str) -> None:
        """Takes the empty node name of a claim that is not placed, too."""
        if name:
            self.nodes[name] = None

    def earmarks_changed(self, node: str, earmarks: Earmarks) -> None:
        """Whether those of Lost claims count depends on their node."""
        for each in earmarks.on(node):
            self.shares[node] = None
            self.room.add(each.class_name, node)
            self.report(kinds.CLASS, each.class_name)

    def report(self, kind: Kind, *keys: str) -> None:
        for key in keys:
            self.reports[ObjectRef(kind, key)] = None
