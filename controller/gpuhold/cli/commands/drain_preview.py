"""kubectl gpu drain-preview"""

from argparse import ArgumentParser, Namespace

from gpuhold.cli import arguments
from gpuhold.cli.command import Command
from gpuhold.cli.draining import maintenance_notes, preview_report
from gpuhold.cli.output import Report
from gpuhold.cli.session import EVERYTHING, Session


async def run(session: Session, options: Namespace) -> Report:
    """Shows which claims and blocks a drain of these nodes would move and where, which would wait, which pods and
    VMs run there, and which VMs block it. It runs the binder's own rules in memory and changes nothing."""
    cache = await session.cache(EVERYTHING)
    report = await preview_report(session, cache, options.nodes)
    report.hints += [*maintenance_notes(cache.view, report.data), "This is a preview. Nothing was changed."]
    return report


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("nodes", type=arguments.node_name, nargs="+", metavar="NODE")


COMMAND = Command(
    name="drain-preview",
    summary="what a drain would do (administrators)",
    examples=("gpu-1", "gpu-1 gpu-2"),
    run=run,
    add_arguments=_add_arguments,
)
