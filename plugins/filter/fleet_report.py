"""Sum up many hosts' GPU facts as a table, JSON or CSV."""

from __future__ import annotations

DOCUMENTATION = r"""
name: fleet_report
short_description: Sum up the GPUs of many hosts
version_added: 0.1.0
description:
  - Gives one row for each host, model and driver, with the cards' users and passthrough blockers.
  - The form V(cards) is CSV with one row for each card instead.
  - Control characters are written as escapes, and a CSV cell that a spreadsheet would run gets a leading apostrophe.
author: The gpuhold maintainers (!UNKNOWN)
positional: form, nodes
options:
  _input:
    description: By host name, the registered result of M(gpuhold.k8s.gpu_facts), which may be a failure.
    type: dict
    required: true
  form:
    description: The form of the report.
    type: str
    choices: [table, json, csv, cards]
    default: table
  nodes:
    description:
      - By host name, the registered result of M(gpuhold.k8s.gpu_node_info), which may be a failure.
      - Only for the form V(cards). Without it, the cards' Nodes and classes are unknown.
    type: dict
    version_added: 0.2.0
"""

EXAMPLES = r"""
table: "{{ {inventory_hostname: registered_gpu_facts} | gpuhold.k8s.fleet_report }}"
"""

RETURN = r"""
_value:
  description: The report.
  type: str
"""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

from ..plugin_utils.card_rows import CARD_COLUMNS, card_rows

Row = dict[str, Any]
EMPTY_ROW: Row = {
    "host": None,
    "vendor": None,
    "model": None,
    "count": None,
    "driver": None,
    "pci_addresses": [],
    "users": None,
    "passthrough_blockers": [],
    "error": None,
}
HEADINGS = ("HOST", "MODEL", "COUNT", "DRIVER", "USERS", "PASSTHROUGH")
FORMULA_STARTS = ("=", "+", "-", "@")
CANNOT_BECOME = re.compile(r"(?i)\b(sudo|sudoers|su|doas|become|privilege escalation)\b")
BECOME_FIX = "Give the password with --ask-become-pass, or set gpu_become to false and do without the cards' users."


def failure(result: Mapping[str, Any]) -> str | None:
    """Why the host's GPUs are unknown."""
    facts = result.get("ansible_facts", {}).get("gpu")
    if facts and facts["sysfs"]["readable"]:
        return None
    cause = " ".join((facts["sysfs"]["error"] if facts else str(result.get("msg"))).split())
    if not facts and CANNOT_BECOME.search(f"{cause} {result.get('module_stderr')} {result.get('module_stdout')}"):
        cause = f"{cause.rstrip('.')}. {BECOME_FIX}"
    return f"{'unreachable' if result.get('unreachable') else 'failed'}: {cause}"


def kubelet_error(facts: Mapping[str, Any]) -> str | None:
    return None if facts["kubelet"]["reachable"] else f"kubelet: {' '.join(facts['kubelet']['error'].split())}"


def host_rows(host: str, result: Mapping[str, Any]) -> list[Row]:
    if error := failure(result):
        return [EMPTY_ROW | {"host": host, "error": error}]

    facts = result["ansible_facts"]["gpu"]
    users = defaultdict(set)
    alike = defaultdict(list)
    for device in facts["devices"]:
        for user in device["used_by"] or ():
            users[device["parent"] or device["pci_address"]].add(f"{user['namespace']}/{user['pod']}")
        if not device["parent"]:
            alike[device["vendor"], device["model"], device["driver"]].append(device)
    rows = []
    for (vendor, model, driver), cards in alike.items():
        addresses = [card["pci_address"] for card in cards]
        pods = sorted({pod for address in addresses for pod in users[address]})
        rows.append(
            EMPTY_ROW
            | {"host": host, "vendor": vendor, "model": model, "count": len(cards), "driver": driver}
            | {"pci_addresses": addresses, "users": pods if facts["kubelet"]["reachable"] else None}
            | {"passthrough_blockers": [each for card in cards for each in card["passthrough"]["blockers"]]}
            | {"error": kubelet_error(facts)}
        )
    return rows or [EMPTY_ROW | {"host": host, "count": 0, "users": []}]


def host_card_rows(host: str, result: Mapping[str, Any], node: Mapping[str, Any]) -> Iterator[Row]:
    """A host that could not be read gets one row that says so."""
    empty = dict.fromkeys(CARD_COLUMNS) | {"host": host, "node": node.get("node_name")}
    if error := failure(result):
        yield empty | {"error": error}
        return
    facts = result["ansible_facts"]["gpu"]
    cluster_error = f"cluster: {node['msg']}" if "classes" not in node and "msg" in node else None
    for row in card_rows(facts, node.get("classes")):
        yield empty | row | {"error": list(filter(None, [row.get("error"), kubelet_error(facts), cluster_error]))}


def as_table(rows: list[Row]) -> str:
    lines: list[tuple[str, ...]] = [HEADINGS]
    for row in rows:
        first = [[str(row[key]) if row[key] is not None else "-"] for key in ("host", "model", "count", "driver")]
        users = ["unknown"] if row["users"] is None else row["users"] or ["-"]
        notes = _merged(row["passthrough_blockers"]) or (["ready"] if row["count"] else [])
        columns = [*first, users, notes + ([row["error"]] if row["error"] else []) or ["-"]]
        lines += (tuple(map(_printable, line)) for line in zip_longest(*columns, fillvalue=""))
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def as_csv(rows: list[Row]) -> str:
    return _csv(EMPTY_ROW, (row | {"users": "unknown"} if row["users"] is None else row for row in rows))


def _csv(columns: Iterable[str], rows: Iterable[Row]) -> str:
    text = io.StringIO()
    # All quoted, or a spreadsheet that splits at semicolons would start a new cell inside one.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    writer.writerows(map(_cell, row.values()) for row in rows)
    return text.getvalue()


def as_json(rows: list[Row]) -> str:
    return json.dumps(rows, indent=2) + "\n"


def _merged(blockers: list[str]) -> list[str]:
    """Eight cards with the same blocker take one line."""
    addresses = defaultdict(list)
    for blocker in blockers:
        address, _, rest = blocker.partition(" ")
        addresses[rest].append(address)
    return [
        f"{first} (like {len(others)} more) {rest}" if others else f"{first} {rest}"
        for rest, (first, *others) in addresses.items()
    ]


def _cell(value: Any) -> str:
    text = _printable(" | ".join(value) if isinstance(value, list) else "" if value is None else str(value))
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


FORMS = {"table": as_table, "json": as_json, "csv": as_csv}


def fleet_report(
    results: Mapping[str, Mapping[str, Any]], form: str = "table", nodes: Mapping[str, Mapping[str, Any]] | None = None
) -> str:
    if form == "cards":
        nodes = nodes or {}
        rows = (row for host, result in results.items() for row in host_card_rows(host, result, nodes.get(host, {})))
        return _csv(CARD_COLUMNS, rows)
    if form not in FORMS:
        raise ValueError(f"The form is {form!r}. Choose one of: {', '.join(FORMS)}, cards.")
    return FORMS[form]([row for host, result in results.items() for row in host_rows(host, result)])


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"fleet_report": fleet_report}
