"""What one tenant's objects cost the others, and how that grows. All figures are the binder's CPU time."""

import asyncio
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bench.contents import OWN_BUDGET, Size, held_claim
from bench.installation import Installation
from bench.meters import cpu_seconds, wait_quiet
from bench.models import CLASS, node_name, tenant
from bench.report import Report
from bench.stretches import Meter
from bench.wire import watching
from lab import objects, vms
from lab.api import Object

_NODES = 300
_STUCK_PODS = 200
_RELEASES = 60
_GROWTH = 10
_MOST_GROWTH = 15
_NOISY = tenant(0)


@dataclass
class Cost:
    seconds: float = 0
    longest_stretch_ms: float = 0


@contextmanager
def _metered(lab: Installation) -> Iterator[Meter]:
    meter = Meter(lab.plane.folder)
    with meter.fitted_to(lab.binder.command, lab.binder.env), lab.running():
        yield meter


@contextmanager
def _cost(lab: Installation, meter: Meter) -> Iterator[Cost]:
    """Of what the block sets off, until the binder is quiet again."""
    cost, before = Cost(), cpu_seconds(lab.binder)
    meter.reset()
    yield cost
    wait_quiet(lab.binder)
    cost.seconds, cost.longest_stretch_ms = cpu_seconds(lab.binder) - before, meter.longest_ms()


def _same_typo(_: int) -> Object:
    return {"nodeSelector": {"zone": "typo"}}


def _own_typo(number: int) -> Object:
    if number % 2:
        return {"nodeSelector": {"zone": f"typo-{number}"}}
    terms = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [f"typo-{number}"]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


def stuck(lab: Installation, _: Namespace, report: Report) -> None:
    report.heading(f"Beside {_STUCK_PODS} template pods that no node suits, on {_NODES} nodes")
    alone = _beside_stuck_pods(lab, report, "without them", None)
    stretches = []
    for name, typo in (("one selector", _same_typo), (f"{_STUCK_PODS} selectors", _own_typo)):
        costs = _beside_stuck_pods(lab, report, name, typo)
        for work, cost, usual in zip(("A release", "A node event"), costs, alone, strict=False):
            report.target(f"{work} beside stuck pods, {name}", cost.seconds / usual.seconds, "at most", 2, "x")
        stretches += (cost.longest_stretch_ms for cost in costs)
    report.target("Longest stretch, stuck pods", max(stretches), "at most", 50, " ms")


def _beside_stuck_pods(
    lab: Installation, report: Report, name: str, typo: Callable[[int], Object] | None
) -> tuple[Cost, Cost, Cost]:
    """The releases, the node events, and the arrival of the pods."""
    api = lab.api
    lab.fill(Size(_NODES, bound=_NODES))
    with _metered(lab) as meter:
        with _cost(lab, meter) as arrival:
            template = vms.consumer([vms.template_claim(CLASS)])
            for number in range(_STUCK_PODS) if typo else ():
                api.create(objects.pod(f"stuck-{number}", namespace=_NOISY, **template, **typo(number)))
        with _cost(lab, meter) as releases:
            for number in range(_RELEASES):
                api.delete("GPUClaim", held_claim(number), tenant(number))
                api.wait_gone("GPUClaim", held_claim(number), tenant(number))
        with _cost(lab, meter) as events:
            for number in range(_NODES // 3):
                api.patch("Node", node_name(number), {"spec": {"unschedulable": True}})
                api.patch("Node", node_name(number), {"spec": {"unschedulable": None}})
                api.patch("Node", node_name(number), {"metadata": {"labels": {"run": name.replace(" ", "-")}}})
    each = (
        f"a release {1000 * releases.seconds / _RELEASES:.1f} ms, a node event {1000 * events.seconds / _NODES:.2f} ms"
    )
    report.figure(name, each + (f"; the pods' arrival {arrival.seconds:.2f} s" if typo else ""))
    return releases, events, arrival


def _growth(report: Report, name: str, size: int, measure: Callable[[int], Cost]) -> None:
    costs = []
    for count in (size, size * _GROWTH):
        costs.append(cost := measure(count))
        report.figure(f"{count:,}", f"{cost.seconds:.2f} s; longest stretch {cost.longest_stretch_ms:.0f} ms")
    report.target(f"Ten times the {name}", costs[1].seconds / costs[0].seconds, "at most", _MOST_GROWTH, "x")
    report.target(f"Longest stretch, {name}", max(each.longest_stretch_ms for each in costs), "at most", 50, " ms")


def claims(lab: Installation, _: Namespace, report: Report) -> None:
    report.heading("One pod with many template claims, from its creation to its release")

    def measure(count: int) -> Cost:
        lab.fill(Size(1))
        lab.api.patch_status("Node", node_name(0), objects.node("", 30 * _GROWTH)["status"])
        pod = objects.pod("wide", namespace=_NOISY, **vms.consumer([vms.template_claim(CLASS)] * count))
        with _metered(lab) as meter, _cost(lab, meter) as cost:
            lab.api.create(pod)
            lab.api.wait_for("Pod", "wide", _is_released, _NOISY, timeout=600)
        return cost

    _growth(report, "claims of a pod", 30, measure)


def queue(lab: Installation, _: Namespace, report: Report) -> None:
    report.heading("Pods that share a claim: all are created, and then each has it in turn")
    events_per_pod = []

    def measure(count: int) -> Cost:
        lab.fill(Size(_NODES, bound=1))
        names = [f"queued-{number:04}" for number in range(count)]
        with _metered(lab) as meter, _cost(lab, meter) as cost:
            for name in names:
                lab.api.create(objects.pod(name, namespace=_NOISY, **vms.consumer([held_claim(0)])))
            asyncio.run(_hand_over(lab, names))
        events_per_pod.append(len(lab.api.list("Event", _NOISY, fields="involvedObject.kind=Pod")) / count)
        return cost

    _growth(report, "pods on a claim", 20, measure)
    report.target("Events for each of those pods", max(events_per_pod), "at most", 1, "")


async def _hand_over(lab: Installation, names: list[str]) -> None:
    async with watching(lab.plane, "Pod", _is_released) as released:
        for name in names:
            if name == names[0]:  # Released before the watch began.
                await asyncio.to_thread(lab.api.wait_for, "Pod", name, _is_released, _NOISY)
            else:
                await released.of(name)
            await asyncio.to_thread(lab.api.delete, "Pod", name, _NOISY)


def _is_released(pod: Object) -> bool:
    return not pod["spec"].get("schedulingGates")


def budgets(lab: Installation, _: Namespace, report: Report) -> None:
    report.heading("Namespaces with a budget each: the binder's start, without Python's imports")

    def measure(count: int) -> Cost:
        lab.fill(Size(1, budgets=count))
        with lab.running():
            pass  # It gives each namespace its account, which is no part of a later start.
        with _metered(lab) as meter:
            start = cpu_seconds(lab.binder) - meter.seconds_for_imports()
            with _cost(lab, meter) as change:
                lab.api.create(objects.gpu_budget(f"{OWN_BUDGET}all", {"total": count}, {"plan": "own"}))
        return Cost(start, change.longest_stretch_ms)

    _growth(report, "budgets", 200, measure)
