"""What a drain would do, for `drain-preview` and `maintenance`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from rich.text import Text

from gpuhold.api.claims import Claim
from gpuhold.api.pods import Pod
from gpuhold.cli.checks.installation import has_no_leader
from gpuhold.cli.output import Block, Cell, Report, Table, plural, some
from gpuhold.cli.session import Session
from gpuhold.cli.views.claims import reservation_of, user_of, workload_of
from gpuhold.cli.views.evictions import Eviction, EvictionRule, eviction_of, eviction_rules
from gpuhold.cli.views.occupancy import binder_config, find_nodes, gpu_names, gpu_requests, maintenance_end
from gpuhold.cli.views.reservations import draws_of
from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.cache.view import View
from gpuhold.rules.engine.simulation import Simulation

_STYLES = {"moves": "green", "waits": "yellow", "stays": "cyan", "ends": ""}
_EVICTIONS = (
    (Eviction.EVICTED, "GPU workload", "be evicted"),
    (Eviction.MIGRATES, "VM", "migrate"),
    (Eviction.BLOCKS, "VM", "block the drain"),
)
_ACTIVE = "active"


async def preview_report(session: Session, cache: Cache, nodes: Sequence[str]) -> Report:
    """This changes the cache."""
    rules, leaderless = await eviction_rules(session, cache.view), await has_no_leader(session)
    data = preview(cache, nodes, session.now(), rules, has_leader=not leaderless)
    moves, users = data["claims"], data["consumers"]
    blocks: list[Block] = []
    if moves:
        rows = [_claim_row(each, data["binder"]) for each in moves]
        blocks += [Table(("CLAIM", "CLASS", "COUNT", "NODE", "OUTCOME"), rows), ""]
    if users:
        rows = [(each["namespace"], each["name"], each["nodeName"], each["units"], _source(each)) for each in users]
        blocks += [Table(("NAMESPACE", "RUNNING", "NODE", "UNITS", "CLAIMS"), rows), ""]
    for each in users:
        if each["eviction"] is Eviction.BLOCKS:
            blocks.append(Text(f"{each['namespace']}/{each['name']} blocks the drain: {each['why']}.", "red"))
    if data["binder"] != _ACTIVE:
        blocks.append(Text(f"The binder is {data['binder']}, so no claim moves until it works again.", "yellow"))
    blocks.append(f"Draining {some(data['nodes'])}: {_tally(moves, users) or 'no claim or GPU workload is there'}.")
    return Report(data, blocks)


def maintenance_notes(view: View, data: Mapping[str, Any]) -> Iterator[str]:
    """Whether the holds that a drain leaves behind would survive an outage."""
    keeping = {each["nodeName"] for each in data["claims"] if each["outcome"] in ("waits", "stays")}
    for node in data["nodes"]:
        if maintenance := view.maintenances.get(node):
            yield f"{node} is {maintenance.description}, and loses no hold meanwhile."
        elif node in keeping:
            yield (
                f"The holds that remain on {node} are lost if it is down for longer than the grace period. "
                f"'kubectl gpu maintenance {node} --for 2h' prevents that."
            )


def preview(
    cache: Cache,
    node_names: Sequence[str],
    now: datetime,
    rules: Mapping[str, EvictionRule] | None = None,
    *,
    has_leader: bool = True,
) -> dict[str, Any]:
    """A drain's two steps: all the nodes are cordoned, then all their pods end. This changes the cache."""
    view = cache.view
    nodes = [node.name for node in find_nodes(view, node_names)]
    gpus, config = gpu_names(view), binder_config(view)
    pods = [pod for _, pod in sorted(view.pods.items()) if pod.node in nodes and _is_evicted(pod)]
    evictions = {pod.key: eviction_of(pod, rules or {}) for pod in pods}
    consumers = [_consumer(view, pod, gpus, *evictions[pod.key]) for pod in pods if gpu_requests(pod, gpus)]
    blockers = {pod.consumer_uid for pod in pods if evictions[pod.key][0] is Eviction.BLOCKS}
    blocked = {(pod.node, key) for pod in pods if pod.consumer_uid in blockers for key in draws_of(pod)}

    simulation = Simulation(cache, replace(config, enabled=config.enabled and has_leader), now)
    before = dict(view.claims)
    users = {key: _user(view, claim) for key, claim in before.items() if claim.holds}
    simulation.cordon(nodes)
    cordoned = dict(view.claims)
    simulation.evict(pod for pod in pods if pod.consumer_uid not in blockers)

    moves = []
    for key, claim in sorted(before.items()):
        first, last = cordoned.get(key), view.claims.get(key)
        # A member of a split set can be moved from another node.
        if claim.holds and (claim.node in nodes or (last and last.node != claim.node)):
            blocks_drain = claim.consumer_uid in blockers or (
                (claim.node, claim.reservation) in blocked and last is not None and view.is_in_use(last)
            )
            moves.append(_fate(claim, users[key], first, last) | {"blocksDrain": blocks_drain})
    binder = "not running" if not has_leader else _ACTIVE if config.enabled else "disabled"
    ends = {node: maintenance_end(view, node) for node in nodes if view.is_under_maintenance(node)}
    return {"nodes": nodes, "binder": binder, "claims": moves, "consumers": consumers, "maintenanceUntil": ends}


def _tally(moves: list[dict[str, Any]], users: list[dict[str, Any]]) -> str:
    outcomes, evictions = Counter(each["outcome"] for each in moves), Counter(each["eviction"] for each in users)
    parts = [f"{plural(outcomes[word], 'claim')} would {word[:-1]}" for word in _STYLES if outcomes[word]]
    parts += (f"{plural(evictions[each], noun)} would {verb}" for each, noun, verb in _EVICTIONS if evictions[each])
    return ", ".join(parts)


def _is_evicted(pod: Pod) -> bool:
    """As in kubectl drain. A static pod's mirror is controlled by its Node."""
    return not pod.finished and not (pod.controller and pod.controller.kind in ("DaemonSet", "Node"))


def _consumer(view: View, pod: Pod, gpus: set[str], eviction: Eviction, why: str) -> dict[str, Any]:
    return {
        "namespace": pod.namespace,
        "name": workload_of(pod),
        "nodeName": pod.node,
        "units": sum(gpu_requests(pod, gpus).values()),
        "claims": sorted(view.claims[key].name for key in view.claims_of_consumer[pod.consumer_uid]),
        "reservations": sorted(key.partition("/")[2] for key in draws_of(pod)),
        "onDemand": bool(pod.class_shares),
        "eviction": eviction,
        "why": why or None,
    }


def _source(consumer: dict[str, Any]) -> str:
    named = [*consumer["claims"], *(f"reservation/{name}" for name in consumer["reservations"])]
    return ",".join(named) or ("(on-demand)" if consumer["onDemand"] else "(raw)")


def _user(view: View, claim: Claim) -> str | None:
    return f"reservation/{reservation_of(claim)}" if claim.reservation and view.is_in_use(claim) else user_of(claim)


def _fate(claim: Claim, user: str | None, cordoned: Claim | None, drained: Claim | None) -> dict[str, Any]:
    if not drained or (drained.deleted and not drained.holds):
        outcome = "ends"
    elif drained.holds and drained.node != claim.node:
        outcome = "moves"
    else:
        outcome = "waits" if drained.waiting else "stays"
    at_once = bool(cordoned and drained and cordoned.node == drained.node)
    return {
        "namespace": claim.namespace,
        "name": claim.name,
        "className": claim.class_name,
        "count": claim.count,
        "nodeName": claim.node,
        "usedBy": user,
        "reservation": reservation_of(claim),
        "outcome": outcome,
        "to": drained.node if drained and outcome == "moves" else None,
        "afterEviction": outcome in ("moves", "ends") and not at_once,
        "reason": drained.waiting.reason if drained and drained.waiting else None,
    }


def _claim_row(fate: dict[str, Any], binder: str) -> tuple[Cell, ...]:
    user = "its reservation's workload" if fate["reservation"] else fate["usedBy"] or "its set's workload"
    cause = "no other node can take it" if binder == _ACTIVE else f"the binder is {binder}"
    tie = f"in use by {user}" if fate["blocksDrain"] else "tied by onCordon: Stay or a pod that is not evicted"
    words = {
        "moves": f"moves to {fate['to']}" + (f" once {user} has stopped" if fate["afterEviction"] else ""),
        "waits": f"waits there ({fate['reason']}): {cause}",
        "stays": f"stays, {tie}",
        "ends": f"ends with {user}",
    }
    outcome = Text(words[fate["outcome"]], _STYLES[fate["outcome"]])
    return f"{fate['namespace']}/{fate['name']}", fate["className"], fate["count"], fate["nodeName"], outcome
