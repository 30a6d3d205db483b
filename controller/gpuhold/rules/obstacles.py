"""Why each node does not take a claim, for people. Placement itself only needs to know which nodes do."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from gpuhold.api.catalog import GPUClass
from gpuhold.api.claims import Claim
from gpuhold.api.nodes import Node
from gpuhold.api.pods import Pod
from gpuhold.api.scheduling import matches, tolerates
from gpuhold.rules.placement import rejected_nodes
from gpuhold.rules.pod_fit import is_wanted
from gpuhold.rules.sets import find_set
from gpuhold.rules.store import Store


class Obstacle(NamedTuple):
    problem: str
    fix: str


class Verdict(NamedTuple):
    node: str
    # Units of the claim's class, whether or not the node takes new holds.
    free: int
    # Units that the claim's set lacks there.
    short: int
    obstacles: list[Obstacle]


def verdicts(store: Store, claim: Claim, now: datetime) -> list[Verdict]:
    """For each node that has the class's resource, nearest to taking the claim and its set first."""
    gpu_class = store.classes.get(claim.class_name)
    if not gpu_class:
        return []
    group = find_set(store, claim.subject)
    members = [each for each in group.claims if each.class_name in store.classes and not each.deleted]
    pods = [pod for consumer in group.consumers for pod in store.pods_of(consumer.uid) if pod.gated]
    found = []
    for node in store.nodes.values():
        if gpu_class.resource in node.allocatable:
            obstacles = list(_closures(store, node, members, pods[:1], now))
            shortages = list(_shortages(store, node, members))
            obstacles += (obstacle for _, obstacle in shortages)
            short = sum(units for units, _ in shortages)
            found.append(Verdict(node.name, _free(store, node, gpu_class), short, list(dict.fromkeys(obstacles))))
    return sorted(found, key=lambda each: (len(each.obstacles), each.short, each.node))


def class_obstacles(store: Store, node: Node, gpu_class: GPUClass) -> Iterator[Obstacle]:
    """Why a node that has the class's resource takes no new holds of it."""
    name = node.name
    if not node.ready:
        yield Obstacle("not Ready", f"repair node {name}")
    if node.cordoned:
        yield Obstacle("cordoned", f"run 'kubectl uncordon {name}'")
    for taint in node.taints:
        if not tolerates(gpu_class.spec.tolerations, [taint]):
            fix = f"remove the taint {taint.key} from {name}, or tolerate it in class {gpu_class.name}"
            yield Obstacle(f"tainted {taint.key}:{taint.effect}", fix)
    yield from _missing_labels(node, gpu_class.spec.node_selector, "class")
    for rivals in store.offers.conflicts.get(name, ()):
        if gpu_class.name in rivals:
            both = " and ".join(rivals)
            yield Obstacle(f"selected by both {both}", f"give classes {both} nodeSelectors that do not overlap")


def _closures(
    store: Store, node: Node, members: Sequence[Claim], pods: Sequence[Pod], now: datetime
) -> Iterator[Obstacle]:
    for claim in members:
        yield from class_obstacles(store, node, store.classes[claim.class_name])
        yield from _missing_labels(node, claim.node_selector, "claim")
    for pod in pods:
        if not (is_wanted(store, pod, node) and tolerates(pod.constraints.tolerations, node.taints)):
            fix = f"relax the nodeSelector, affinity, tolerations or volumes of pod {pod.name}"
            yield Obstacle(f"does not suit pod {pod.name}", fix)
    if node.name in rejected_nodes(members, now):
        yield Obstacle("lately refused by the scheduler", "ask for less CPU or memory")


def _missing_labels(node: Node, selector: dict[str, str], whose: str) -> Iterator[Obstacle]:
    for key, value in selector.items():
        if not matches({key: value}, node.labels):
            yield Obstacle(f"lacks the {whose}'s label {key}={value}", f"label {node.name} with {key}={value}")


def _shortages(store: Store, node: Node, members: Sequence[Claim]) -> Iterator[tuple[int, Obstacle]]:
    for name in sorted({claim.class_name for claim in members}):
        gpu_class = store.classes[name]
        claims = [claim for claim in members if claim.class_name == name]
        needed = sum(claim.count for claim in claims)
        there = sum(claim.count for claim in claims if claim.holds and claim.node == node.name)
        # Negative on a node that has promised more than it has.
        room = min(_free(store, node, gpu_class), store.room(node.name, gpu_class.resource))
        served, short = store.served(node.name, gpu_class.resource), needed - there - room
        if short <= 0:
            continue
        if served < needed:
            yield short, Obstacle(f"has only {served} of {name} in all", f"add a node with {needed} of {name}")
        else:
            account = store.ledger.account(node.name, gpu_class.resource)
            taken = f"{account.held} held" + (f", {account.raw} raw" if account.raw else "")
            yield short, Obstacle(f"{short} short of {name} ({taken})", f"free {short} more of {name} on {node.name}")


def _free(store: Store, node: Node, gpu_class: GPUClass) -> int:
    return store.offers.pool(gpu_class.name).free.get(node.name, max(store.room(node.name, gpu_class.resource), 0))
