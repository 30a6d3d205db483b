"""Ask a vendor's own tool for what sysfs and procfs do not show."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from typing import Any, NamedTuple

from .sysfs import PCI_ADDRESS, number

Json = dict[str, Any]


class Tool(NamedTuple):
    program: str
    # With a place for the fields, of which the first is the card's address.
    arguments: str
    # By the tool's name for it, the fact that each further field fills.
    fields: dict[str, str]


# By driver. amdgpu has everything in sysfs.
TOOLS = {
    "nvidia": Tool(
        "nvidia-smi",
        "--query-gpu=pci.bus_id,{} --format=csv,noheader,nounits",
        {
            "name": "product_name",
            "memory.total": "memory_mib",
            "serial": "serial",
            "vbios_version": "firmware_version",
            "driver_version": "driver_version",
            "mig.mode.current": "partition_mode",
        },
    ),
    "habanalabs": Tool(
        "hl-smi",
        "-Q bus_id,{} -f csv,noheader,nounits",
        {"name": "product_name", "memory.total": "memory_mib", "serial": "serial", "driver_version": "driver_version"},
    ),
}
MIG_MODES = {"Enabled": "MIG", "Disabled": "none"}


def fill_from_tools(cards: list[Json], timeout: float) -> list[str]:
    """Fill the cards' facts that are still null, and return warnings. `timeout` is for each tool."""
    warnings = []
    for driver, tool in TOOLS.items():
        own = {card["pci_address"]: card for card in cards if card["driver"] == driver}
        program = shutil.which(tool.program) if any(card["responding"] for card in own.values()) else None
        if not program:
            continue
        try:
            output = _run([program, *tool.arguments.format(",".join(tool.fields)).split()], timeout)
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = error.strerror if isinstance(error, OSError) else f"no answer within {timeout:g} s"
            warnings.append(f"Some facts are null because {tool.program} failed: {cause}. vendor_tools turns it off.")
            continue
        for address, values in _rows(output, tool):
            if card := own.get(address):
                card.update({fact: value for fact, value in values.items() if card[fact] is None})
    return warnings


def _run(command: list[str], timeout: float) -> str:
    """Whatever the exit status: with one card lost, the tool fails and still lists the others."""
    # subprocess.run would wait for the child after a timeout, and one stuck in a driver cannot be killed.
    child = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    )
    try:
        return child.communicate(timeout=timeout)[0].decode(errors="replace")
    except subprocess.TimeoutExpired:
        os.killpg(child.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=1)
        raise


def _rows(output: str, tool: Tool) -> Iterator[tuple[str, Json]]:
    for line in output.splitlines():
        address, *cells = map(str.strip, line.split(","))
        if PCI_ADDRESS.fullmatch(address.lower()) and len(cells) == len(tool.fields):
            # nvidia-smi pads the domain to eight digits.
            domain, _, rest = address.lower().partition(":")
            values = {fact: _value(fact, cell) for fact, cell in zip(tool.fields.values(), cells)}
            yield f"{int(domain, 16):04x}:{rest}", values


def _value(fact: str, cell: str) -> Any:
    # As in "[N/A]" and "[GPU requires reset]".
    if not cell.strip("0") or cell.startswith("[") or cell == "N/A":
        return None
    if fact == "memory_mib":
        return number(cell.removesuffix("MiB").strip())
    return MIG_MODES.get(cell) if fact == "partition_mode" else cell
