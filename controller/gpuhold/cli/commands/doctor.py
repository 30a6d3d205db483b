"""kubectl gpu doctor"""

import asyncio
from argparse import ArgumentParser, Namespace
from collections import Counter

from rich.text import Text

from gpuhold.api import kinds
from gpuhold.cli import arguments
from gpuhold.cli.checks import fleet, installation
from gpuhold.cli.checks.findings import Finding, Level
from gpuhold.cli.command import Command
from gpuhold.cli.output import Block, Field, Report, plural
from gpuhold.cli.session import FLEET, NotServedError, Session
from gpuhold.cli.views.occupancy import setting

_STYLES = {Level.OK: "green", Level.WARNING: "yellow", Level.FAULT: "red"}


async def run(session: Session, options: Namespace) -> Report:
    """Checks the CRDs, the leader, the webhooks and their certificate, nodes, classes, and workloads that use GPUs
    without a claim. Each finding comes with its fix. Exits 1 on a fault. It changes nothing."""
    findings = [await installation.crds(session)]
    if findings[0].level is Level.OK:
        view = await session.view(FLEET)
        leader, webhooks, vms = await asyncio.gather(
            installation.leader(session, options.binder_namespace, has_led=bool(setting(view, "term"))),
            installation.webhooks(session),
            _virtual_machines(session),
        )
        findings += [leader, *webhooks, *fleet.check_fleet(view, vms)]
    counts = Counter(finding.level for finding in findings)
    blocks = [block for finding in findings for block in _blocks(finding)]
    verdict = f"{plural(counts[Level.FAULT], 'fault')}, {plural(counts[Level.WARNING], 'warning')}."
    failed = bool(counts[Level.FAULT])
    return Report({"healthy": not failed, "findings": findings}, [*blocks, "", verdict], failed=failed)


async def _virtual_machines(session: Session) -> list[fleet.RawVM]:
    try:
        return [vm async for raw in session.items(kinds.VM) if (vm := fleet.decode_raw_vm(raw))]
    except NotServedError:
        return []


def _blocks(finding: Finding) -> list[Block]:
    label = Text.assemble((f"{finding.level.value:<9}", _STYLES[finding.level]), finding.check)
    width = 23
    fix = [Field("", Text.assemble(("Fix: ", "bold"), finding.fix), width)] if finding.fix else []
    return [Field(label, finding.message, width), *fix]


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--binder-namespace", type=arguments.name, metavar="NAME", help="default: wherever the binder's Lease is"
    )


COMMAND = Command(
    name="doctor",
    summary="find faults, each with its fix (administrators)",
    examples=("", "-o json"),
    run=run,
    add_arguments=_add_arguments,
)
