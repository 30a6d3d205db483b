"""kubectl gpu doctor"""

import asyncio
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Awaitable
from itertools import chain

from rich.text import Text

from gpuhold.cli import arguments
from gpuhold.cli.checks import installation
from gpuhold.cli.checks.agents import check_agents
from gpuhold.cli.checks.budgets import check_budgets
from gpuhold.cli.checks.classes import check_classes
from gpuhold.cli.checks.findings import Finding, Level
from gpuhold.cli.checks.fleet import check_fleet
from gpuhold.cli.checks.hardware import check_hardware
from gpuhold.cli.checks.kueue import check_kueue
from gpuhold.cli.checks.maintenance import check_maintenance
from gpuhold.cli.checks.policies import check_policies
from gpuhold.cli.checks.raw_use import check_raw_use
from gpuhold.cli.checks.renames import check_renames
from gpuhold.cli.checks.shares import VIEW_KINDS, check_reservations, check_shares
from gpuhold.cli.checks.spot import check_spot
from gpuhold.cli.command import Command
from gpuhold.cli.output import Block, Field, Report, plural
from gpuhold.cli.session import ForbiddenError, Session
from gpuhold.cli.views.occupancy import binder_is_enabled, setting
from gpuhold.flags import duration

# The checks that need no request of their own.
VIEW_CHECKS = (check_fleet, check_maintenance, check_classes, check_hardware, check_renames, check_reservations)

_STYLES = {Level.OK: "green", Level.WARNING: "yellow", Level.FAULT: "red"}


async def run(session: Session, options: Namespace) -> Report:
    """Checks the installation, the agents, nodes, classes, shares and budgets, and looks for workloads that use GPUs
    unmetered or would be refused. Each finding comes with its fix. Exits 1 on a fault. It changes nothing."""
    findings = [await installation.crds(session)]
    if findings[0].level is Level.OK:
        findings += await _check_all(session, options)
    counts = Counter(finding.level for finding in findings)
    blocks = [block for finding in findings for block in _blocks(finding)]
    verdict = f"{plural(counts[Level.FAULT], 'fault')}, {plural(counts[Level.WARNING], 'warning')}."
    failed = bool(counts[Level.FAULT])
    return Report({"healthy": not failed, "findings": findings}, [*blocks, "", verdict], failed=failed)


async def _check_all(session: Session, options: Namespace) -> list[Finding]:
    view = await session.view(VIEW_KINDS)
    leader, webhooks, (policies, agents, *others) = await asyncio.gather(
        installation.leader(session, options.binder_namespace, has_led=bool(setting(view, "term"))),
        installation.webhooks(session),
        asyncio.gather(
            _if_allowed("policies", check_policies(session)),
            _if_allowed("agents", check_agents(session, view, options.agent_interval)),
            _if_allowed("shares", check_shares(session, view, options.binder_namespace)),
            _if_allowed("spot", check_spot(session, view)),
            _if_allowed("kueue", check_kueue(session, view)),
            _if_allowed("budgets", check_budgets(session, view)),
            _if_allowed("raw-use", check_raw_use(session, view)),
        ),
    )
    binder = [leader] if binder_is_enabled(view) else [leader, installation.disabled()]
    of_the_view = [each for check in VIEW_CHECKS for each in check(view)]
    return [*binder, *webhooks, *policies, *agents, *of_the_view, *chain(*others)]


async def _if_allowed(check: str, findings: Awaitable[list[Finding]]) -> list[Finding]:
    """A right that one check lacks does not hide what the others find."""
    try:
        return await findings
    except ForbiddenError as error:
        return [Finding(check, Level.WARNING, f"not checked: {error}", "run it again with that right")]


def _blocks(finding: Finding) -> list[Block]:
    label = Text.assemble((f"{finding.level.value:<9}", _STYLES[finding.level]), finding.check)
    width = 23
    fix = [Field("", Text.assemble(("Fix: ", "bold"), finding.fix), width)] if finding.fix else []
    return [Field(label, finding.message, width), *fix]


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--binder-namespace", type=arguments.name, metavar="NAME", help="default: wherever the binder's Lease is"
    )
    parser.add_argument(
        "--agent-interval", type=duration, default="30s", metavar="TIME", help="the agents' --interval (default: 30s)"
    )


COMMAND = Command(
    name="doctor",
    summary="find faults, each with its fix (administrators)",
    examples=("", "-o json"),
    run=run,
    add_arguments=_add_arguments,
)
