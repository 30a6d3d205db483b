"""Counts the cluster and writes its gauges as text, in slices, so that webhooks and the Lease get their turns."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from gpuhold.binder.cluster_metrics import budgets, money, units
from gpuhold.binder.cluster_metrics.gauges import GROUPS, Gauge, Values
from gpuhold.kube.time_slice import TimeSlice
from gpuhold.rules.cache.errors import Activity, ErrorHandler
from gpuhold.rules.cache.view import View

_SERIES_AT_ONCE = 100


async def cluster_page(view: View, now: datetime, on_error: ErrorHandler) -> bytes:
    """The cluster may change between two slices, so the gauges of one page can differ by a write or two."""
    parts, time_slice = [], TimeSlice()
    for part in _count_and_write(view, now, on_error):
        if part:
            parts.append(part)
        if time_slice.is_over():
            await asyncio.sleep(0)
            time_slice = TimeSlice()
    return b"".join(parts)


def _tables(view: View) -> Iterator[tuple[Mapping[str, Any], Callable[[Values, View, Any, datetime], None]]]:
    yield view.classes, units.count_class
    yield view.nodes, units.count_node
    yield view.claims, units.count_claim
    yield view.reservations, units.count_reservation
    yield view.budgets, budgets.count_budget
    yield view.namespaces, budgets.count_namespace
    yield view.accounts, money.count_account
    if view.usage_totals:
        yield {name: name for name in view.usage_totals.seconds}, money.count_former_namespace


def _count_and_write(view: View, now: datetime, on_error: ErrorHandler) -> Iterator[bytes]:
    """Yields after each small piece of work, and then mostly no text."""
    values: Values = defaultdict(lambda: defaultdict(float))
    for table, count in _tables(view):
        for key in list(table):
            try:
                if found := table.get(key):
                    count(values, view, found, now)
            except Exception as error:
                on_error(Activity.REPORT, key, error)
            yield b""
    for group in GROUPS:
        series: list[tuple[str, ...]] = list(values[group[0]]) if group[0].labels else [()]
        for gauge in group:
            yield from _write(gauge, series, values[gauge])


class _Piece(NamedTuple):
    family: GaugeMetricFamily

    def collect(self) -> list[GaugeMetricFamily]:
        return [self.family]


def _write(gauge: Gauge, series: list[tuple[str, ...]], values: Mapping[tuple[str, ...], float]) -> Iterator[bytes]:
    def text(some: list[tuple[str, ...]]) -> bytes:
        family = GaugeMetricFamily(gauge.name, gauge.text, labels=gauge.labels)
        for labels in some:
            family.add_metric(labels, values.get(labels, 0))
        return generate_latest(_Piece(family))

    # The library begins each piece with HELP and TYPE, which a page may have only once.
    header = text([])
    yield header
    for first in range(0, len(series), _SERIES_AT_ONCE):
        yield text(series[first : first + _SERIES_AT_ONCE]).removeprefix(header)
