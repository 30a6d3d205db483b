"""Read single entries of /sys and /proc. Any of them may be absent, or vanish while it is read."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from .blocked_reads import AbandonedError, current

# Intel VMD puts devices in domains of five digits.
PCI_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
NUMBER = re.compile(r"[0-9]{1,9}")
MAX_ENTRY_BYTES = 65536


def read_bytes(path: str, limit: int = MAX_ENTRY_BYTES) -> bytes:
    reader = current.reader
    if reader is None:
        return _read_bytes(path, limit)
    if path in reader.skipped:
        return b""
    reader.reading = [path]
    content = _read_bytes(path, limit)
    reader.reading = None
    if reader.abandoned:
        raise AbandonedError
    return content


def _read_bytes(path: str, limit: int) -> bytes:
    # A scan reads thousands of entries, and open() takes several times as long as these calls.
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, limit)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def read_text(path: str) -> str:
    return read_bytes(path).decode(errors="replace").strip()


def read_table(path: str) -> dict[str, str]:
    """Parse lines of `key: value`."""
    rows = (line.partition(":") for line in read_text(path).splitlines())
    return {key.strip(): value.strip() for key, _, value in rows}


def link_name(path: str) -> str | None:
    try:
        return os.path.basename(os.readlink(path).rstrip("/")) or None
    except OSError:
        return None


def list_names(path: str) -> list[str]:
    try:
        return sorted(os.listdir(path))
    except OSError:
        return []


def host_file(sysfs: str, places: Iterable[str]) -> str | None:
    """The first of these files under the root that sysfs is mounted in, or else under this process's own."""
    roots = (os.path.dirname(os.path.abspath(sysfs)), "/")
    return next(filter(os.path.isfile, (os.path.join(root, place) for root in roots for place in places)), None)


def address_in(path: str) -> str | None:
    """The PCI function that an entry belongs to."""
    return next(filter(PCI_ADDRESS.fullmatch, reversed(path.split("/"))), None)


def bus_in(path: str) -> str | None:
    """The same for all entries of a card and of its VFs."""
    address = address_in(path)
    return address and address.rpartition(":")[0]


def number(text: str | None) -> int | None:
    """None for anything but a natural number, such as the kernel's -1 for unknown."""
    return int(text) if text and NUMBER.fullmatch(text) else None


def address_order(address: str) -> tuple[int, str]:
    """Sort key for PCI addresses: a longer domain is a larger one."""
    return len(address), address
