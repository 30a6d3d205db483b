"""kubectl gpu drain-preview"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from rich.text import Text

from gpuhold.api.claims import Claim
from gpuhold.api.pods import Pod
from gpuhold.cli import arguments
from gpuhold.cli.command import Command
from gpuhold.cli.output import Block, Cell, Report, Table, plural, some
from gpuhold.cli.session import EVERYTHING, Session
from gpuhold.cli.views.claims import user_of, workload_of
from gpuhold.cli.views.occupancy import find_nodes, gpu_names, gpu_requests
from gpuhold.cluster.watcher import utc_now
from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.cache.view import View
from gpuhold.rules.engine.simulation import Simulation

_STYLES = {"moves": "green", "waits": "yellow", "stays": "cyan", "ends": ""}


async def run(session: Session, options: Namespace) -> Report:
    """Shows which claims a drain of these nodes would move and where, which would wait, and which pods and VMs run
    there. It runs the binder's own rules in memory and changes nothing."""
    data = preview(await session.cache(EVERYTHING), options.nodes, utc_now())
    moves, users = data["claims"], data["consumers"]
    blocks: list[Block] = []
    if moves:
        blocks += [Table(("CLAIM", "CLASS", "COUNT", "NODE", "OUTCOME"), [_claim_row(each) for each in moves]), ""]
    if users:
        rows = [
            (each["namespace"], each["name"], each["nodeName"], each["units"], ",".join(each["claims"]) or "(raw)")
            for each in users
        ]
        blocks += [Table(("NAMESPACE", "RUNNING", "NODE", "UNITS", "CLAIMS"), rows), ""]
    counts = Counter(each["outcome"] for each in moves)
    tally = [f"{plural(counts[word], 'claim')} would {word[:-1]}" for word in _STYLES if counts[word]]
    if users:
        tally.append(f"{plural(len(users), 'GPU workload')} would be evicted")
    blocks.append(f"Draining {some(data['nodes'])}: {', '.join(tally) or 'no claim or GPU workload is there'}.")
    return Report(data, blocks, ["This is a preview. Nothing was changed."])


def preview(cache: Cache, node_names: Sequence[str], now: datetime) -> dict[str, Any]:
    """A drain's two steps: all the nodes are cordoned, then all their pods end. This changes the cache."""
    view = cache.view
    nodes = [node.name for node in find_nodes(view, node_names)]
    gpus = gpu_names(view)
    evicted = [pod for _, pod in sorted(view.pods.items()) if pod.node in nodes and _is_evicted(pod)]
    consumers = [_consumer(view, pod, gpus) for pod in evicted if gpu_requests(pod, gpus)]

    simulation = Simulation(cache, now)
    before = dict(view.claims)
    simulation.cordon(nodes)
    cordoned = dict(view.claims)
    simulation.evict(evicted)

    moves = []
    for key, claim in sorted(before.items()):
        first, last = cordoned.get(key), view.claims.get(key)
        # A member of a split set can be moved from another node.
        if claim.holds and (claim.node in nodes or (last and last.node != claim.node)):
            moves.append(_fate(claim, first, last))
    return {"nodes": nodes, "claims": moves, "consumers": consumers}


def _is_evicted(pod: Pod) -> bool:
    """As in kubectl drain. A static pod's mirror is controlled by its Node."""
    return not pod.finished and not (pod.controller and pod.controller.kind in ("DaemonSet", "Node"))


def _consumer(view: View, pod: Pod, gpus: set[str]) -> dict[str, Any]:
    return {
        "namespace": pod.namespace,
        "name": workload_of(pod),
        "nodeName": pod.node,
        "units": sum(gpu_requests(pod, gpus).values()),
        "claims": sorted(view.claims[key].name for key in view.claims_of_consumer[pod.consumer_uid]),
    }


def _fate(claim: Claim, cordoned: Claim | None, drained: Claim | None) -> dict[str, Any]:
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
        "usedBy": user_of(claim),
        "outcome": outcome,
        "to": drained.node if drained and outcome == "moves" else None,
        "afterEviction": outcome in ("moves", "ends") and not at_once,
        "reason": drained.waiting.reason if drained and drained.waiting else None,
    }


def _claim_row(fate: dict[str, Any]) -> tuple[Cell, ...]:
    user = fate["usedBy"] or "its set's workload"
    words = {
        "moves": f"moves to {fate['to']}" + (f" once {user} has stopped" if fate["afterEviction"] else ""),
        "waits": f"waits there ({fate['reason']}): no other node can take it",
        "stays": "stays, tied by onCordon: Stay or a pod that is not evicted",
        "ends": f"ends with {user}",
    }
    outcome = Text(words[fate["outcome"]], _STYLES[fate["outcome"]])
    return f"{fate['namespace']}/{fate['name']}", fate["className"], fate["count"], fate["nodeName"], outcome


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("nodes", type=arguments.node_name, nargs="+", metavar="NODE")


COMMAND = Command(
    name="drain-preview",
    summary="what a drain would do (administrators)",
    examples=("gpu-1", "gpu-1 gpu-2"),
    run=run,
    add_arguments=_add_arguments,
)
