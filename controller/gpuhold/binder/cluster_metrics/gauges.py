"""Every gauge of the cluster.

No label has a value that a tenant can choose: classes, namespaces and budgets are an administrator's objects.
"""

from collections import defaultdict
from dataclasses import dataclass


# Hashed by identity, which is the quickest.
@dataclass(frozen=True, eq=False)
class Gauge:
    name: str
    labels: tuple[str, ...]
    text: str


# By gauge, then by the values of its labels.
Values = defaultdict[Gauge, defaultdict[tuple[str, ...], float]]
# All gauges of a group have the series of its first, so that each says 0 rather than nothing.
GROUPS: list[list[Gauge]] = []


class _Group:
    def __init__(self, *labels: str) -> None:
        self._labels = labels
        self._gauges: list[Gauge] = []
        GROUPS.append(self._gauges)

    def add(self, name: str, text: str) -> Gauge:
        self._gauges.append(Gauge(name, self._labels, text))
        return self._gauges[-1]


_class = _Group("class")
FREE = _class.add("gpuhold_free_units", "Units that can be ordered now.")
LARGEST_ORDER = _class.add("gpuhold_largest_order_units", "The largest claim or block that fits now, budgets aside.")
CAPACITY = _class.add("cozystack_gpu_class_capacity_units", "Units that the class's Ready nodes serve, held or not.")
BOUND = _class.add("cozystack_gpu_class_bound_units", "Units of Bound and Attached claims, blocks included.")
LOST = _class.add("cozystack_gpu_class_lost_units", "Units of Lost claims.")
WAITING = _class.add(
    "cozystack_gpu_class_waiting_units", "Units of Waiting claims, and that Waiting reservations lack."
)
LONGEST_WAIT = _class.add(
    "gpuhold_longest_wait_seconds", "How long the oldest of those has been waiting, maintenance aside."
)
LOST_CAPACITY = _class.add(
    "gpuhold_class_lost_capacity", "1 while the class has the LostCapacity condition, maintenance aside."
)
MISSING = _class.add(
    "gpuhold_missing_units", "Units that are unhealthy, gone or on a node that is not Ready, held or not."
)
MAINTENANCE = _class.add("gpuhold_maintenance_units", "Units of nodes under maintenance. None of them is missing.")
RAW = _class.add("gpuhold_raw_units", "Units that pods use without a claim or a share.")
ON_DEMAND = _class.add("gpuhold_on_demand_units", "Units that are held for as long as one pod or VM runs.")
SPOT = _class.add("gpuhold_spot_units", "Units that spot pods run on. They may also be held, or free.")
EARMARKED = _class.add("gpuhold_earmarked_units", "Units that nobody holds, and are kept for a waiting order.")
BOOKED = _class.add("gpuhold_booked_units", "Units of all bookings for a later start, whenever that is.")

WAITING_ORDERS = _Group("class", "reason").add("gpuhold_waiting_orders", "Claims and reservations that are Waiting.")

_agents = _Group()
AGENTS = _agents.add("gpuhold_agents", "Ready nodes whose agent is expected to report.")
SILENT_AGENTS = _agents.add("gpuhold_silent_agents", "Those whose agent has not renewed its heartbeat in time.")

_namespace = _Group("namespace", "class")
HELD = _namespace.add("gpuhold_namespace_held_units", "Units of a namespace's Bound and Attached claims.")
ATTACHED = _namespace.add(
    "gpuhold_namespace_attached_units", "Units of a namespace's Attached claims and blocks in use."
)

_reservations = _Group("namespace", "class")
WANTED = _reservations.add("gpuhold_reservation_wanted_units", "Units that a namespace's reservations ask for now.")
RESERVED = _reservations.add("gpuhold_reservation_held_units", "Units that a namespace's reservations hold.")
DRAWN = _reservations.add("gpuhold_reservation_used_units", "Units that pods use of a namespace's reservations.")
AT_RISK = _reservations.add("gpuhold_bookings_at_risk", "Bookings that have lost a node and found no other.")

_limits = _Group("kind", "budget", "key")
LIMIT = _limits.add(
    "gpuhold_budget_limit_units", "What a GPUBudget or a tenant's quota allows of a class, or in total."
)
USED = _limits.add("gpuhold_budget_used_units", "What counts against it. Under PerNamespace, the highest use.")

_hours = _Group("budget", "namespace", "period")
TIME_LIMIT = _hours.add("gpuhold_budget_limit_unit_seconds", "A GPUBudget's gpuHours, in seconds.")
TIME_USED = _hours.add("gpuhold_budget_used_unit_seconds", "What counts against them in the current period.")

_money = _Group("namespace", "class", "type", "currency")
MONTH_COST = _money.add("gpuhold_month_cost", "The cost so far in this calendar month, by UTC.")
HOURLY_COST = _money.add("gpuhold_hourly_cost", "What the running holds add to that in an hour.")
