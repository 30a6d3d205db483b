"""Counts the cluster and writes its gauges as text, in slices, so that webhooks and the Lease get their turns."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

from gpuhold.binder.cluster_metrics import budgets, money, units
from gpuhold.binder.cluster_metrics.gauges import GROUPS, Gauge, Values
from gpuhold.kube.time_slice import TimeSlice
from gpuhold.rules.cache.errors import Activity, ErrorHandler
from gpuhold.rules.cache.view import View

_OBJECTS_AT_ONCE = 20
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


def _tables(view: View) -> Iterator[tuple[Mapping[Any, Any], Callable[[Values, View, Any, datetime], None]]]:
    yield view.classes, units.count_class
    yield units.troubled_nodes(view), units.count_troubled_node
    yield view.nodes, units.count_agent
    yield {group: (group, total) for group, total in view.claim_totals.units.items()}, units.count_claims
    yield view.claim_totals.blocks, units.count_block
    yield view.claim_totals.waiting, units.count_waiting_claim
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
        keys = list(table)
        for first in range(0, len(keys), _OBJECTS_AT_ONCE):
            for key in keys[first : first + _OBJECTS_AT_ONCE]:
                try:
                    if found := table.get(key):
                        count(values, view, found, now)
                except Exception as error:
                    on_error(Activity.REPORT, str(key), error)
            yield b""
    for group in GROUPS:
        yield from _write(group, values)


def _write(group: list[Gauge], values: Values) -> Iterator[bytes]:
    """By hand, because prometheus_client checks all names again for each line, which adds half to a scrape."""
    label_names = group[0].labels
    series: list[tuple[str, ...]] = list(values[group[0]]) if label_names else [()]
    pieces, template = [], _label_template(label_names)
    for first in range(0, len(series), _SERIES_AT_ONCE):
        pieces.append({each: template.format(*map(_escaped, each)) for each in series[first : first + _SERIES_AT_ONCE]})
        yield b""
    for gauge in group:
        name, counted = gauge.name, values[gauge]
        yield f"# HELP {name} {gauge.text}\n# TYPE {name} gauge\n".encode()
        for piece in pieces:
            yield "".join([f"{name}{text} {_number(counted.get(each, 0))}\n" for each, text in piece.items()]).encode()


def _label_template(names: tuple[str, ...]) -> str:
    """For `str.format`, with the values in the order of `names`."""
    pairs = ",".join(f'{name}="{{{names.index(name)}}}"' for name in sorted(names))
    return pairs and "{{" + pairs + "}}"


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


@lru_cache(maxsize=1024)
def _number(value: float) -> str:
    """Most values are a few small numbers."""
    return str(float(value))
