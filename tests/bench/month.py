"""A seeded month of orders through the rules, in simulated time: what earmarks and making room cost and gain."""

import argparse
import heapq
import itertools
import math
import random
import statistics
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from lab.objects import gpu_claim, gpu_class, node
from lab.paper_cluster import cluster_with, gated_pod

HOUR = timedelta(hours=1)
MONTH_HOURS = 30 * 24
NODES, NODE_SIZE = 16, 8
# How often each size is ordered.
SIZES = {1: 70, 2: 15, 4: 9, NODE_SIZE: 6}
MEAN_HOURS = 24
POLICIES = {
    "Neither": {},
    "`earmarkAfter: 30m`": {"earmarkAfter": "30m"},
    "`makeRoom: true`": {"makeRoom": True},
    "Both": {"earmarkAfter": "30m", "makeRoom": True},
}


class Order(NamedTuple):
    name: str
    units: int
    # In hours. A pod runs from the start of the hold, and the claim is idle for the rest of it.
    arrives: float
    holds_for: float
    runs_for: float


class Month(NamedTuple):
    utilisation: float
    # By size, in hours. An order that still waits at the end counts with its wait so far.
    waits: dict[int, list[float]]
    moves: int


def orders(seed: int, load: float) -> Iterator[Order]:
    chance = random.Random(seed)
    mean_size = statistics.fmean(SIZES, SIZES.values())
    per_hour = load * NODES * NODE_SIZE / (mean_size * MEAN_HOURS)
    hour = 0.0
    for number in itertools.count():
        if (hour := hour + chance.expovariate(per_hour)) >= MONTH_HOURS:
            return
        (units,) = chance.choices(list(SIZES), list(SIZES.values()))
        holds_for = chance.lognormvariate(math.log(MEAN_HOURS) - 0.5, 1)
        yield Order(f"c{number}", units, hour, holds_for, holds_for * chance.uniform(0.5, 1))


class Replay:
    def __init__(self, policy: dict) -> None:
        nodes = (node(f"n{number}", NODE_SIZE) for number in range(NODES))
        self.cluster = cluster_with(*nodes, gpu_class("l40s", **policy))
        self.start = self.cluster.now
        self.agenda: list = []
        self.tie_breaks = itertools.count()
        self.waiting: dict[str, Order] = {}
        self.waits: dict[int, list[float]] = {size: [] for size in SIZES}
        self.held_hours, self.moves = 0.0, 0

    def run(self, trace: list[Order]) -> Month:
        for order in trace:
            self.at(order.arrives, self.arrive, order)
        while self.agenda and self.agenda[0][0] < MONTH_HOURS:
            due = self.start + self.agenda[0][0] * HOUR
            # The binder's own timers can serve an order too.
            self.cluster.now = max(self.cluster.now, min(due, self.cluster.planner.next_deadline or due))
            if self.cluster.now >= due:
                _, _, action, order = heapq.heappop(self.agenda)
                action(order)
            self.settle()
        for order in self.waiting.values():
            self.waits[order.units].append(MONTH_HOURS - order.arrives)
        return Month(self.held_hours / (NODES * NODE_SIZE * MONTH_HOURS), self.waits, self.moves)

    def at(self, hour: float, action, order: Order) -> None:
        heapq.heappush(self.agenda, (hour, next(self.tie_breaks), action, order))

    def settle(self) -> None:
        while writes := self.cluster.settle():
            self.cluster.writes.clear()
            for write in writes:
                self.moves += write.summary == "moved"
                if write.summary == "bound":
                    self.served(self.waiting.pop(write.name))
                elif write.kind.name == "Pod":
                    self.cluster.run(write.name)

    def arrive(self, order: Order) -> None:
        self.waiting[order.name] = order
        self.cluster.create(gpu_claim(order.name, "l40s", order.units, wait=True))

    def served(self, order: Order) -> None:
        hour = (self.cluster.now - self.start) / HOUR
        self.waits[order.units].append(max(hour - order.arrives, 0))
        self.held_hours += order.units * min(order.holds_for, MONTH_HOURS - hour)
        self.cluster.create(gated_pod(order.name, [order.name], order.units))
        self.at(hour + order.runs_for, lambda each: self.cluster.delete("Pod", each.name), order)
        self.at(hour + order.holds_for, lambda each: self.cluster.delete("GPUClaim", each.name), order)


def row(name: str, months: list[Month]) -> str:
    cells = [name, f"{statistics.fmean(each.utilisation for each in months):.1%}"]
    for size in (1, NODE_SIZE):
        waits = [wait for each in months for wait in each.waits[size]]
        p95 = statistics.quantiles(waits, n=20)[-1]
        cells.append(f"{statistics.fmean(waits):.1f} / {p95:.1f} / {max(waits):.0f}")
    cells.append(f"{statistics.fmean(each.moves for each in months):.0f}")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=3, help="each has its own seed: 1, 2 and so on")
    parser.add_argument("--load", type=float, default=0.9, help="the GPU-hours ordered, as a part of all")
    options = parser.parse_args()
    traces = [list(orders(seed + 1, options.load)) for seed in range(options.months)]
    print(f"{sum(map(len, traces))} orders. Waits are in hours: mean / p95 / longest.")
    print("| Class | GPUs held | Wait for 1 GPU | Wait for 8 GPUs | Moves in a month |\n|---|---|---|---|---|")
    for name, policy in POLICIES.items():
        print(row(name, [Replay(policy).run(trace) for trace in traces]), flush=True)


if __name__ == "__main__":
    main()
