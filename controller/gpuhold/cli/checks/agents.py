"""The doctor's check of the node agents. Heartbeats are rare, so a failing agent shows sooner in other ways."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from msgspec.json import decode

from gpuhold.api import kinds, names
from gpuhold.api.lifetimes import time_text
from gpuhold.api.meta import Condition, Metadata, Wire, find_condition, object_key
from gpuhold.cli.checks.findings import RUN_ONBOARD, Finding, Level, Problem, findings_of
from gpuhold.cli.output import some, tell
from gpuhold.cli.session import Session
from gpuhold.cli.views.cards import HostReport, decode_host_report
from gpuhold.rules.cache.heartbeats import heartbeat_due
from gpuhold.rules.cache.view import View

_AGENT = "gpu-node-agent"
_SYNC_SECONDS = 5.0


class _PodSpec(Wire, frozen=True):
    node_name: str = ""


class _PodStatus(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()


class _AgentPod(Wire, frozen=True):
    metadata: Metadata
    spec: _PodSpec = _PodSpec()
    status: _PodStatus = _PodStatus()

    @property
    def ready(self) -> bool:
        condition = find_condition(self.status.conditions, "Ready")
        return condition is not None and condition.status == "True"


async def check_agents(session: Session, view: View, interval: timedelta) -> list[Finding]:
    hosts = {name for name, node in view.nodes.items() if node.ready and name in view.gpu_nodes}
    query = {"labelSelector": f"app.kubernetes.io/name={_AGENT},app.kubernetes.io/part-of=gpuhold"}
    listed = [decode(raw, type=_AgentPod) async for raw in session.items(kinds.POD, query=query)]
    pods = {pod.spec.node_name: pod for pod in listed if pod.spec.node_name in hosts}
    problems = [*_unready(pods), *await _unauthorized(session, view, hosts, pods)]
    explained = {name for problem in problems for name in problem.objects}
    silent = silent_agents(view, hosts - explained, session.now())
    for name, sign in (silent | await _stale(session, view, hosts - explained - silent.keys(), interval)).items():
        message = f"the GPUNode {name} is out of date, so a lost card could go unnoticed: {sign}"
        problems.append(Problem(Level.WARNING, message, _how_to_refresh(view, name, pods.get(name)), (name,)))
    return findings_of("agents", problems, "no agent is seen to fail, and the GPUNodes agree with the cluster")


def silent_agents(view: View, hosts: set[str], now: datetime) -> dict[str, str]:
    """By node, the sign of it."""
    dues = ((name, heartbeat_due(view, view.nodes[name])) for name in sorted(hosts))
    return {name: f"its agent's heartbeat was due at {time_text(due)}" for name, due in dues if due and due < now}


def staleness(view: View, report: HostReport) -> Iterator[str]:
    """Where the cluster contradicts a GPUNode."""
    name, status = report.metadata.name, report.status
    offered_by_kubelet = view.nodes[name].allocatable if name in view.nodes else {}
    for resource in status.resource_names:
        reported, offered = status.offered(resource), offered_by_kubelet.get(resource, 0)
        if reported is not None and reported != offered:
            yield f"it counts {reported} of {resource}, and the Node {offered}"
    if _mode(view, name) == "none":  # Without an agent, its users are those of the last playbook run.
        return
    live = {key: pod for key, pod in view.pods.items() if pod.node == name and not pod.finished}
    for card in status.devices:
        if card.used_by and (user := object_key(card.used_by.namespace, card.used_by.pod)) not in live:
            yield f"it has {card.pci_address} as used by pod {user}, which has ended"
    used = {card.resource_name for card in status.devices if card.used_by}
    for resource in sorted({card.resource_name for card in status.devices} - used):
        yield from (f"it does not show pod {key}" for key, pod in live.items() if pod.requests.get(resource))


def _unready(pods: Mapping[str, _AgentPod]) -> Iterator[Problem]:
    if nodes := tuple(sorted(name for name, pod in pods.items() if not pod.ready)):
        message = f"the agent's pod is not ready, so a lost card would go unnoticed: {some(nodes)}"
        yield Problem(Level.FAULT, message, _read_the_log(pods[nodes[0]]), nodes)


async def _unauthorized(session: Session, view: View, hosts: set[str], pods: Mapping[str, _AgentPod]) -> list[Problem]:
    """Rights are granted to all the agents of a mode together, so one is asked about for each."""
    nodes_by_identity: dict[tuple[str, str], list[str]] = {}
    under_systemd = sorted(name for name in hosts if _mode(view, name) == "systemd")
    if under_systemd:
        nodes_by_identity[f"system:node:{under_systemd[0]}", "system:nodes"] = under_systemd
    for name, pod in pods.items():
        account = f"system:serviceaccount:{pod.metadata.namespace}:{_AGENT}"
        nodes_by_identity.setdefault((account, "system:serviceaccounts"), []).append(name)
    denied = set()
    for (user, group), nodes in nodes_by_identity.items():
        if not await session.may_patch_status(user, group, kinds.GPU_NODE):
            denied.update(nodes)
    message = f"the agent may not write its GPUNode, so a lost card would go unnoticed: {some(denied)}"
    return [Problem(Level.FAULT, message, RUN_ONBOARD, tuple(sorted(denied)))] if denied else []


async def _stale(session: Session, view: View, hosts: set[str], interval: timedelta) -> dict[str, str]:
    """By node. A working agent is up to one interval behind, so only a report that stays the same for one counts."""
    first = await _reports(session)
    signs = {name: sign for name in sorted(hosts & first.keys()) if (sign := next(staleness(view, first[name]), ""))}
    awaited = {name for name in signs if _mode(view, name) != "none"}
    seconds = interval.total_seconds() + min(interval.total_seconds(), _SYNC_SECONDS)
    if awaited:
        tell(f"Waiting up to {seconds:.0f} s for a sync of the agent on {some(awaited)}.", "dim")
    deadline = time.monotonic() + seconds
    while awaited & signs.keys() and time.monotonic() < deadline:
        await asyncio.sleep(1)
        for name, report in (await _reports(session)).items():
            if name in signs and report.status != first[name].status:
                del signs[name]
    if awaited & signs.keys():
        # The view is older than the reports, and a short pod can have come and gone between two syncs.
        view = await session.view([kinds.NODE, kinds.POD])
        return {name: sign for name, sign in signs.items() if sign in staleness(view, first[name])}
    return signs


async def _reports(session: Session) -> dict[str, HostReport]:
    listed = [decode_host_report(raw) async for raw in session.items(kinds.GPU_NODE)]
    return {each.metadata.name: each for each in listed}


def _mode(view: View, name: str) -> str:
    return view.nodes[name].labels.get(names.AGENT_LABEL, "") if name in view.nodes else ""


def _how_to_refresh(view: View, name: str, pod: _AgentPod | None) -> str:
    if pod:
        return _read_the_log(pod)
    if _mode(view, name) == "systemd":
        return f"cure what the agent's log names: journalctl -u {_AGENT} on {name}"
    return f"{RUN_ONBOARD} with {name} in the inventory"


def _read_the_log(pod: _AgentPod) -> str:
    return f"cure what the agent's log names: kubectl logs -n {pod.metadata.namespace} {pod.metadata.name}"
