"""What `kubectl gpu usage` makes of a paper cluster, for an administrator and for a tenant."""

import io
from argparse import Namespace
from contextlib import redirect_stderr, redirect_stdout
from functools import cache

import msgspec

from gpuhold.api.usage import UsageRecord
from gpuhold.cli.billing.accounts import add_account, check_accounts_can_answer
from gpuhold.cli.billing.records import RecordReader
from gpuhold.cli.billing.tally import Tally
from gpuhold.cli.commands.usage import tally_for
from gpuhold.cli.output import Report, show
from gpuhold.cli.parser import parse_options
from lab.paper_cluster import PaperCluster
from lab.plugin import Result


@cache
def _options(flags: str) -> Namespace:
    return parse_options(["usage", *flags.split()])


def from_records(cluster: PaperCluster, flags: str = "") -> tuple[Tally, list[str]]:
    """For all namespaces, with the warnings."""
    tally = tally_for(_options(flags), cluster.now)
    reader = RecordReader(tally, cluster.view, cluster.now)
    for record in cluster.all("GPUUsageRecord"):
        reader.add(msgspec.convert(record, UsageRecord))
    return tally, reader.finish()


def from_account(cluster: PaperCluster, namespace: str, flags: str = "") -> Tally:
    tally = tally_for(_options(flags), cluster.now)
    check_accounts_can_answer(tally, cluster.now)
    add_account(tally, cluster.view.account_of(namespace), cluster.now)
    return tally


def printed(report: Report, output: str | None = None) -> Result:
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        show(report, output)
    return Result(int(report.failed), out.getvalue(), err.getvalue())
