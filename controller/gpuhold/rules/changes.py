"""What has to be looked at again."""

from dataclasses import dataclass, field

from gpuhold.api.claims import Claim
from gpuhold.api.meta import Subject
from gpuhold.rules.index import Index
from gpuhold.rules.ledger import Scope


@dataclass(slots=True)
class Changes:
    """Dicts serve as ordered sets."""

    # Objects that have a new version, or are gone.
    versions: dict[Subject, None] = field(default_factory=dict)
    # Claims, consumers and VMs whose set needs a decision.
    sets: dict[Subject, None] = field(default_factory=dict)
    nodes: dict[str, None] = field(default_factory=dict)
    # By class: the nodes that may now fit an order which they did not.
    room: Index[str, str] = field(default_factory=Index)
    scopes: set[Scope] = field(default_factory=set)
    # Objects whose status we keep, and the keys of claims whose Workload we keep.
    reports: dict[Subject, None] = field(default_factory=dict)
    workloads: dict[str, None] = field(default_factory=dict)
    # Claims whose finalizer somebody else removed before their usage was recorded.
    vanished: list[Claim] = field(default_factory=list)
    # Nodes whose GPUNode was deleted.
    accepted_losses: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.versions or self.sets or self.nodes or self.reports or self.workloads)
