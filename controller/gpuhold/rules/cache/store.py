"""Everything that the cache keeps. Only the cache changes it; the rules read it through a `View`."""

from collections import defaultdict
from datetime import datetime
from enum import Enum
from typing import Any

from gpuhold.api import kinds
from gpuhold.api.claims import Claim, ClaimStatus, Period
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import EPOCH, ObjectRef
from gpuhold.api.pods import Consumer
from gpuhold.api.reservations import ReservationStatus
from gpuhold.rules.cache.budget_index import BudgetIndex
from gpuhold.rules.cache.calendar import Calendar
from gpuhold.rules.cache.carriers import Carriers
from gpuhold.rules.cache.claim_totals import ClaimTotals
from gpuhold.rules.cache.earmarks import Earmarks
from gpuhold.rules.cache.free_units import FreeUnits
from gpuhold.rules.cache.index import Index
from gpuhold.rules.cache.ledger import Ledger
from gpuhold.rules.cache.line import Lines
from gpuhold.rules.cache.maintenances import Maintenances
from gpuhold.rules.cache.node_totals import NodeTotals
from gpuhold.rules.cache.reclaims import Reclaims
from gpuhold.rules.cache.rejections import RecentRejections
from gpuhold.rules.cache.serving import Serving
from gpuhold.rules.cache.set_aside import SetAside
from gpuhold.rules.cache.share_history import ShareHistory
from gpuhold.rules.cache.supply import Supply
from gpuhold.rules.cache.usage_totals import UsageTotals


class Availability(Enum):
    """What we know of a kind that a cluster need not have."""

    SERVED = "served"
    ABSENT = "absent"
    # Listing it fails, so its objects may exist unseen.
    UNREADABLE = "unreadable"


class HoldProblem(Enum):
    """What is wrong with a hold, once any grace period is over."""

    NODE_DOWN = "its node is gone or not Ready"
    UNITS_GONE = "its node no longer has the units, or no longer has the labels or hardware that the claim needs"
    DISPLACED = "a raw pod has taken its units"
    TAINTED = "its node has a taint that the class does not tolerate"


class Store:
    def __init__(self) -> None:
        self.objects: dict[Kind, dict[str, Any]] = defaultdict(dict)
        self.availabilities: dict[Kind, Availability] = {}

        self.supply = Supply(self.objects[kinds.NODE], self.objects[kinds.GPU_NODE])
        self.maintenances = Maintenances()
        self.serving = Serving(self.supply, self.maintenances.current)
        self.ledger = Ledger()
        self.claim_totals = ClaimTotals()
        self.node_totals = NodeTotals()
        self.free_units: dict[str, FreeUnits] = {}
        # By claim key: the status that a write in flight would give it.
        self.bookings: dict[str, ClaimStatus] = {}
        # The objects that have a write in flight, of those kinds whose new versions are otherwise ignored.
        self.being_written: set[ObjectRef] = set()
        self.carriers = Carriers()
        self.calendar = Calendar()
        self.earmarks = Earmarks()
        self.lines = Lines()
        # By reservation key: the status that a write in flight would give it.
        self.planned_statuses: dict[str, ReservationStatus] = {}
        self.share_history = ShareHistory()

        self.claims_on_node: Index[str, str] = Index()
        # The idle claims that can run anywhere.
        self.movable_on_node: Index[str, str] = Index()
        self.claims_in_namespace: Index[str, str] = Index()
        self.reservations_in_namespace: Index[str, str] = Index()
        self.blocks_of_reservation: Index[str, str] = Index()
        self.disruption_budgets_in_namespace: Index[str, str] = Index()
        # The unfinished ones.
        self.spot_pods_in_namespace: Index[str, str] = Index()
        self.budget_index = BudgetIndex()
        # By consumer UID: the claims attached to it or made for it, its pods, and itself.
        self.claims_of_consumer: Index[str, str] = Index()
        self.pods_of_consumer: Index[str, str] = Index()
        self.consumers: dict[str, Consumer] = {}
        # The VMs and unfinished consumers that name a claim, and the reverse.
        self.named_by: Index[str, ObjectRef] = Index()
        self.named_claims: dict[ObjectRef, tuple[str, ...]] = {}
        # By volume claim key: the pods that have it and wait for a node.
        self.pods_with_volume: Index[str, str] = Index()
        # By volume claim key: the VMs and VMIs that have it.
        self.vms_with_volume: Index[str, ObjectRef] = Index()
        self.claims_of_volume: Index[str, str] = Index()
        # How many GPUNodes report each resource name.
        self.reported_names: dict[str, int] = {}

        # What follows is known only from watching, and costs at most a repeated wait or request when forgotten.
        self.unschedulable_since: dict[str, datetime] = {}
        self.absent_since: dict[Kind, datetime] = {}
        # By claim UID: the number of the last hold whose usage record we have written.
        self.recorded_holds: dict[str, int] = {}
        # By claim UID: the name of the last record of a period that we have written.
        self.recorded_periods: dict[str, str] = {}
        # By pod UID, for a pod with a share: when the scheduler got it.
        self.ungated_since: dict[str, datetime] = {}
        # By a block's UID: when a pod of its reservation last left its node.
        self.last_used: dict[str, datetime] = {}
        # By consumer UID, and by `Consumer.workload`.
        self.rejections_by_consumer = RecentRejections()
        self.rejections_by_workload = RecentRejections()

        # What follows is kept only by the leader, and starts afresh with each term.
        # By claim key, for the node where the claim is stored.
        self.hold_problems: dict[str, HoldProblem] = {}
        # The keys of running claims whose pod has a failed card.
        self.on_failed_cards: set[str] = set()
        # By node and resource name: the units that were held when a loss began.
        self.expected_units: dict[str, dict[str, int]] = {}
        # By usage record name: a claim that went without that record, and the time that it is for.
        self.vanished_holds: dict[str, tuple[Claim, Period]] = {}
        self.leading_since = EPOCH
        # None until the records have been listed.
        self.usage_totals: UsageTotals | None = None
        self.set_aside = SetAside()
        self.reclaims = Reclaims()
        # By node: since when its shares or annotations have not been what they should be.
        self.marks_due_since: dict[str, datetime] = {}
        # By free share: the nodes that offer more of it than they should.
        self.overstated: Index[str, str] = Index()
