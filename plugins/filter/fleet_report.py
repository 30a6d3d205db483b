"""Sum up many hosts' GPU facts as a table, JSON or CSV."""

from __future__ import annotations

DOCUMENTATION = r"""
name: fleet_report
short_description: Sum up the GPUs of many hosts
version_added: 0.1.0
description:
  - Gives one row for each host, model and driver, with the cards' users and passthrough blockers.
  - Control characters are written as escapes, and a CSV cell that a spreadsheet would run gets a leading apostrophe.
author: The gpuhold maintainers (!UNKNOWN)
positional: form
options:
  _input:
    description: By host name, the registered result of M(gpuhold.k8s.gpu_facts), which may be a failure.
    type: dict
    required: true
  form:
    description: The form of the report.
    type: str
    choices: [table, json, csv]
    default: table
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
from collections import defaultdict
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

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


def host_rows(host: str, result: Mapping[str, Any]) -> list[Row]:
    facts = result.get("ansible_facts", {}).get("gpu")
    if not facts or not facts["sysfs"]["readable"]:
        cause = facts["sysfs"]["error"] if facts else str(result.get("msg"))
        state = "unreachable" if result.get("unreachable") else "failed"
        return [EMPTY_ROW | {"host": host, "error": f"{state}: {' '.join(cause.split())}"}]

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
        )
    return rows or [EMPTY_ROW | {"host": host, "count": 0, "users": []}]


def as_table(rows: list[Row]) -> str:
    lines: list[tuple[str, ...]] = [HEADINGS]
    for row in rows:
        first = [[str(row[key]) if row[key] is not None else "-"] for key in ("host", "model", "count", "driver")]
        users = ["unknown"] if row["users"] is None else row["users"] or ["-"]
        notes = [row["error"]] if row["error"] else _merged(row["passthrough_blockers"])
        columns = [*first, users, notes or ["ready" if row["count"] else "-"]]
        lines += (tuple(map(_printable, line)) for line in zip_longest(*columns, fillvalue=""))
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def as_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    # All quoted, or a spreadsheet that splits at semicolons would start a new cell inside one.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(EMPTY_ROW)
    for row in rows:
        writer.writerow(map(_cell, (row | {"users": "unknown"} if row["users"] is None else row).values()))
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


def fleet_report(results: Mapping[str, Mapping[str, Any]], form: str = "table") -> str:
    if form not in FORMS:
        raise ValueError(f"The form is {form!r}. Choose one of: {', '.join(FORMS)}.")
    return FORMS[form]([row for host, result in results.items() for row in host_rows(host, result)])


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"fleet_report": fleet_report}
