"""kubectl gpu explain"""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import Any

from rich.text import Text

from gpuhold.api import kinds
from gpuhold.api.catalog import GPUClass
from gpuhold.api.claims import Claim
from gpuhold.api.names import Reason
from gpuhold.cli import arguments
from gpuhold.cli.command import Command
from gpuhold.cli.output import Block, Cell, Field, Report, Table, plural, stamp
from gpuhold.cli.session import EVERYTHING, ForbiddenError, Session
from gpuhold.cli.views import claims, classes
from gpuhold.cluster.watcher import utc_now
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.budgets import limits_on
from gpuhold.rules.fit.verdicts import Verdict, verdicts
from gpuhold.rules.output.wording import units_of

_NEAREST = 5
_ASK_DOCTOR = "the binder has not dealt with it; an administrator can find out why with 'kubectl gpu doctor'"
# The reasons that another node can cure.
_ABOUT_NODES = (Reason.CAPACITY, Reason.CORDONED, Reason.DISPLACED, Reason.NODE_AFFINITY, Reason.NODE_REJECTED)


async def run(session: Session, options: Namespace) -> Report:
    """Says why a claim waits and what would fix it. Administrators also see each budget that covers it, and the
    nearest nodes with the reason why each does not take it."""
    claim = await session.claim(options.claim)
    if claim.waiting:
        with suppress(ForbiddenError):
            # One small question first, so that a tenant does not fill the audit log with refusals.
            await session.probe(kinds.NODE)
            view = await session.view(EVERYTHING)
            return explanation(view, view.claims.get(claim.key, claim), sees_all=True)
    return explanation(await session.view([kinds.CLASS]), claim, sees_all=False)


def explanation(view: View, claim: Claim, *, sees_all: bool) -> Report:
    gpu_class = view.classes.get(claim.class_name)
    budgets = _budgets(view, claim, gpu_class) if sees_all and gpu_class else []
    nodes = verdicts(view, claim, utc_now()) if sees_all else []
    fixes = _fixes(claim, gpu_class, budgets, nodes)

    blocks: list[Block] = [
        Field("Claim:", f"{claim.key}, {units_of(claim.count, claim.class_name)}"),
        Field("State:", Text.assemble(claims.phase_of(claim), _state(claim))),
    ]
    if claim.waiting:
        blocks.append(Field("Waits:", Text.assemble((claim.waiting.reason, "yellow"), f": {claim.waiting.message}")))
        if gpu_class and (largest := classes.largest_order(gpu_class)) is not None:
            free = plural(gpu_class.status.free or 0, "unit")
            blocks.append(Field("Class:", f"{free} free; the largest order that fits now is {largest}"))
    blocks += (Field("Or:" if number else "Fix:", fix) for number, fix in enumerate(fixes))
    if budgets:
        blocks += ["", Table(("BUDGET", "FOR", "USED", "LIMIT", "VERDICT"), [_budget_row(each) for each in budgets])]
    if nodes:
        blocks += ["", Table(("NODE", "FREE", "VERDICT"), [_node_row(claim, each) for each in nodes[:_NEAREST]])]

    offer = classes.summary(gpu_class) if gpu_class else None
    data: dict[str, Any] = {"claim": claims.summary(claim), "class": offer, "fixes": fixes}
    if sees_all:
        data["budgets"] = budgets
        data["nodes"] = [
            {"name": each.node, "free": each.free, "refusals": [obstacle.problem for obstacle in each.obstacles]}
            for each in nodes
        ]
    further = len(nodes) - _NEAREST
    return Report(
        data, blocks, [f"{plural(further, 'further node')} left out; -o yaml has all."] if further > 0 else []
    )


def _state(claim: Claim) -> str:
    status, user = claim.status, claims.user_of(claim)
    if claim.holds and status.held_since:
        use = f"used by {user}" if user else "idle"
        return f" on node {claim.node}, {use}; held and billed since {stamp(status.held_since)}"
    if claim.lost:
        return "; it is not billed, but counts against budgets"
    if claim.waiting and claim.waiting.last_transition_time:
        return f" since {stamp(claim.waiting.last_transition_time)}; not billed"
    return "; not billed"


def _budgets(view: View, claim: Claim, gpu_class: GPUClass) -> list[dict[str, Any]]:
    budgets = []
    for limit in limits_on(view, claim.namespace, gpu_class):
        used = limit.used(view)
        # A claim that has been placed once is never asked again.
        over = max(used + claim.count - limit.units, 0) if claim.is_order else 0
        name = f"{limit.scope.source}/{limit.scope.name}"
        budgets.append({"name": name, "key": limit.key, "used": used, "limit": limit.units, "over": over})
    return budgets


def _fixes(claim: Claim, gpu_class: GPUClass | None, budgets: list[dict[str, Any]], nodes: list[Verdict]) -> list[str]:
    """Alternatives, beyond the advice in the binder's own message."""
    if claim.deleted:
        user = claims.user_of(claim)
        return [f"stop {user}; the claim goes when that has ended"] if user else [_ASK_DOCTOR]
    if not claim.waiting:
        return [] if claim.holds else [_ASK_DOCTOR]
    steps = [
        f"raise {each['key']} in {each['name']} to {each['limit'] + each['over']}" for each in budgets if each["over"]
    ]
    about_nodes = claim.waiting.reason in _ABOUT_NODES
    if nodes and (about_nodes or steps):
        steps += (obstacle.fix for obstacle in nodes[0].obstacles)
    fixes = [", and ".join(steps)] if steps else []
    if claim.waiting.reason == Reason.BUDGET:
        fixes.append(f"release claims under the same budget; 'kubectl gpu claims -n {claim.namespace}' lists yours")
    if claim.waiting.reason == Reason.CAPACITY and not claim.consumer_uid:
        largest = (gpu_class and classes.largest_order(gpu_class)) or 0
        if 0 < largest < claim.count:
            fixes.append(f"release it and order {largest}" + (" or fewer" if largest > 1 else ""))
        fixes.append("wait: it is placed by itself as soon as a node has room")
    return fixes


def _budget_row(budget: dict[str, Any]) -> tuple[Cell, ...]:
    verdict = Text(f"{budget['over']} over", "yellow") if budget["over"] else Text("fits", "green")
    return budget["name"], budget["key"], budget["used"], budget["limit"], verdict


def _node_row(claim: Claim, verdict: Verdict) -> tuple[Cell, ...]:
    problems = Text("; ".join(obstacle.problem for obstacle in verdict.obstacles), "yellow")
    fits = "holds it" if claim.holds and claim.node == verdict.node else "has room"
    return verdict.node, verdict.free, problems or Text(fits, "green")


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("claim", type=arguments.claim_name, metavar="CLAIM")


COMMAND = Command(
    name="explain",
    summary="why a claim waits, and what would fix it",
    examples=("train", "train -n acme"),
    run=run,
    add_arguments=_add_arguments,
)
