"""The usage record of a claim whose finalizer somebody else removed."""

from collections.abc import Iterator

from gpuhold.rules.cache.billing import usage_to_record
from gpuhold.rules.output.writes import Write, record_usage
from gpuhold.rules.reports.context import ReportContext


def record_vanished_claim(context: ReportContext, record_name: str) -> Iterator[Write]:
    if found := context.view.vanished_holds.get(record_name):
        yield record_usage(record_name, usage_to_record(context.view, context.config, *found))
