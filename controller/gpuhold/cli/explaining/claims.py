"""Why a claim waits, and who waits for it."""

from datetime import datetime
from typing import Any

from rich.text import Text

from gpuhold.api import names
from gpuhold.api.catalog import GPUClass
from gpuhold.api.claims import Claim
from gpuhold.api.meta import find_condition
from gpuhold.cli.explaining.budgets import Budgets, budgets_of, budgets_table
from gpuhold.cli.explaining.fixes import claim_fixes, is_with_the_scheduler, waiter_fixes
from gpuhold.cli.explaining.lifetimes import time_fields, time_fixes
from gpuhold.cli.explaining.line import line_fields, standing_data, standing_of
from gpuhold.cli.output import Block, Cell, Field, Report, Table, plural, stamp
from gpuhold.cli.views import claims, classes
from gpuhold.cli.views.waiters import Waiter, waiters_of
from gpuhold.rules.cache.sets import find_set
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.mobility import stays
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.fit.verdicts import Verdict, verdicts
from gpuhold.rules.output.wording import units_of

_NEAREST = 5
_FIRST_WAITERS = 10


def explain_claim(view: View, claim: Claim, now: datetime, *, sees_all: bool, with_waiters: bool = True) -> Report:
    gpu_class = view.classes.get(claim.class_name)
    is_judged = sees_all and (claim.waiting is not None or _is_stranded(view, claim))
    budgets = _budgets(view, claim, gpu_class) if is_judged and gpu_class and not claim.spot else []
    nodes = verdicts(view, claim, now) if is_judged and not claim.spot else []
    waiters = waiters_of(view, claim, sees_all=sees_all) if with_waiters else []
    fixes = time_fixes(view, claim, now)
    if fixes is None:
        fixes = claim_fixes(view, claim, budgets, nodes if is_judged else None)
    if waiters and not fixes:
        fixes += waiter_fixes(view, waiters[0], [claim], claim.namespace, now)

    standing = standing_of(view, claim, sees_all=sees_all)
    blocks = [*_summary(view, claim, gpu_class), *line_fields(view, claim, standing, now), *fix_fields(fixes)]
    if waiters:
        blocks += ["", waiters_table(waiters[:_FIRST_WAITERS])]
    if budgets:
        blocks += ["", budgets_table(budgets)]
    if nodes:
        blocks += ["", Table(("NODE", "FREE", "VERDICT"), [_node_row(claim, each) for each in nodes[:_NEAREST]])]

    offer = classes.summary(gpu_class) if gpu_class else None
    data: dict[str, Any] = {"claim": claims.summary(claim), "class": offer, "fixes": fixes}
    data["line"] = standing_data(standing)
    if with_waiters:
        data["waiters"] = [each._asdict() for each in waiters]
    if is_judged:
        data["budgets"] = budgets
        data["nodes"] = [
            {"name": each.node, "free": each.free, "refusals": [obstacle.problem for obstacle in each.obstacles]}
            for each in nodes
        ]
    return Report(data, blocks, left_out(len(nodes) - _NEAREST, len(waiters) - _FIRST_WAITERS))


def left_out(nodes: int, waiters: int) -> list[str | Text]:
    further = {"further node": nodes, "further waiting workload": waiters}
    return [f"{plural(n, noun)} left out; -o yaml has all." for noun, n in further.items() if n > 0]


def waiters_table(waiters: list[Waiter]) -> Table:
    rows = [(each.name, Text(each.reason, "yellow"), each.message) for each in waiters]
    return Table(("WAITING", "REASON", "MESSAGE"), rows)


def fix_fields(fixes: list[str]) -> list[Block]:
    return [Field("Or:" if number else "Fix:", fix) for number, fix in enumerate(fixes)]


def _is_stranded(view: View, claim: Claim) -> bool:
    """It does not wait, but nothing could start on it."""
    node = view.nodes.get(claim.node)
    return node is not None and not node.schedulable and stays(view, claim) and not view.is_in_use(claim)


def _summary(view: View, claim: Claim, gpu_class: GPUClass | None) -> list[Block]:
    blocks: list[Block] = [
        Field("Claim:", f"{claim.key}, {units_of(claim.count, claim.class_name)}"),
        Field("State:", Text.assemble(claims.phase_of(claim), _state(view, claim))),
        *time_fields(view, claim),
    ]
    if name := claims.reservation_of(claim):
        blocks.append(
            Field("Note:", f"it is a block; 'kubectl gpu explain {claim.namespace}/reservation/{name}' has the rest")
        )
    ready = find_condition(claim.status.conditions, names.READY)
    if ready and ready.reason == names.CARD_FAILED:
        blocks.append(Field(Text("Fault:", "red"), ready.message))
    if claim.waiting:
        blocks.append(Field("Waits:", Text.assemble((claim.waiting.reason, "yellow"), f": {claim.waiting.message}")))
        # Spot pods also run on units that are not free.
        if gpu_class and not claim.spot and (largest := classes.largest_order(gpu_class)) is not None:
            free = plural(gpu_class.status.free or 0, "unit")
            blocks.append(Field("Class:", f"{free} free; the largest order that fits now is {largest}"))
    elif claim.holds and (maintenance := view.maintenances.get(claim.node)):
        blocks.append(Field("Note:", f"its node is {maintenance.description}; the hold is kept, and billed"))
    elif _is_stranded(view, claim):
        blocks.append(Field("Note:", "its node takes no pods, and its class says onCordon: Stay, so nothing can start"))
    return blocks


def _state(view: View, claim: Claim) -> str:
    status, user = claim.status, claims.user_of(claim)
    if claim.expired:
        return "; it holds nothing, and is no longer billed"
    if claim.spot and claim.holds and status.held_since:
        since = stamp(status.held_since)
        return f" on node {claim.node}, used by {user}; billed since {since}, but anyone else may take its GPUs"
    if claim.holds and status.held_since:
        use = f"used by {user}" if user else "in use" if view.is_in_use(claim) else "idle"
        return f" on node {claim.node}, {use}; held and billed since {stamp(status.held_since)}"
    if is_with_the_scheduler(view, claim):
        counts = "holds nothing" if claim.spot else "counts against budgets"
        return f"; it {counts}, and is billed from when the scheduler places its pod"
    if claim.lost:
        return "; it is not billed, but counts against budgets"
    if claim.waiting and claim.waiting.last_transition_time:
        return f" since {stamp(claim.waiting.last_transition_time)}; not billed"
    return "; not billed"


def _budgets(view: View, claim: Claim, gpu_class: GPUClass) -> Budgets:
    """The set's other orders count as used, since its pod or VM needs them all."""
    trial = Trial(view)
    # A claim that has been placed once is never asked again, nor one whose pod has gone to the scheduler.
    is_asked = claim.is_order and not is_with_the_scheduler(view, claim)
    for other in find_set(view, claim.ref).claims:
        if other.key != claim.key and other.class_name in view.classes and not is_with_the_scheduler(view, other):
            trial.order(other)
    return budgets_of(trial, claim.namespace, gpu_class, claim.count if is_asked else 0)


def _node_row(claim: Claim, verdict: Verdict) -> tuple[Cell, ...]:
    problems = Text("; ".join(obstacle.problem for obstacle in verdict.obstacles), "yellow")
    fits = "holds it" if claim.holds and claim.node == verdict.node else "has room"
    return verdict.node, verdict.free, problems or Text(fits, "green")
