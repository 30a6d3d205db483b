"""Turn what an operator typed, PCI addresses or models, into a host's GPUs."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from .card_names import short_name
from .models import MODELS, NAMESAKES, VENDORS, model_name
from .pci import Bus, Gpu
from .pci_ids import listed_names

# lspci leaves the domain out, and nvidia-smi pads it to eight digits.
ADDRESS = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")
IDS = re.compile(r"([0-9a-f]{4})[:-]([0-9a-f]{4})")
# YAML reads an unquoted 0000:41:00.0 as a number in base 60.
YAML_NUMBER = re.compile(r"[0-9]+\.[0-9]+")


@dataclass
class Selection:
    gpus: dict[str, Gpu] = field(default_factory=dict)
    other_addresses: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def select(bus: Bus, entries: Iterable[str]) -> Selection:
    """A model means whole cards, never their VFs. One that this host lacks is no error: fleets are mixed."""
    selection = Selection()
    for entry in filter(None, map(str.strip, entries)):
        if match := ADDRESS.fullmatch(entry.lower()):
            address = f"{int(match[1] or '0', 16):04x}:{match[2]}"
            if address in bus.gpus:
                selection.gpus[address] = bus.gpus[address]
            else:
                selection.other_addresses.append(address)
        elif ids := _ids_of(entry, bus):
            cards = [gpu for gpu in bus.gpus.values() if not gpu.parent and (gpu.vendor_id, gpu.device_id) in ids]
            selection.gpus.update((card.address, card) for card in cards)
            if not cards:
                selection.warnings.append(f"There is no {entry} here. {summary(bus)}")
        else:
            selection.errors.append(_not_understood(bus, entry))
    return selection


def summary(bus: Bus) -> str:
    cards = [
        f"{gpu.address} ({model_name(gpu.vendor_id, gpu.device_id)})" for gpu in bus.gpus.values() if not gpu.parent
    ]
    return f"This host has {', '.join(cards)}." if cards else "This host has no GPUs."


def _ids_of(model: str, bus: Bus) -> set[tuple[str, str]]:
    """Never by the driver's name for a card, which is gone once the card is bound."""
    if match := IDS.fullmatch(model.lower()):
        return {(match[1], match[2])}
    table = [((vendor_id, each), name) for vendor_id, names in MODELS.items() for each, name in names.items()]
    table += [(ids, name) for name, ids in NAMESAKES.items()]
    return _called(model, table) or _called(model, listed_names(bus.sysfs).items())


def _called(model: str, names: Iterable[tuple[tuple[str, str], str]]) -> set[tuple[str, str]]:
    wanted = _plain(model)
    return {ids for ids, name in names if wanted in map(_plain, (name, short_name(name), VENDORS[ids[0]] + name))}


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _not_understood(bus: Bus, entry: str) -> str:
    if YAML_NUMBER.fullmatch(entry):
        return f'YAML took an unquoted PCI address for the number {entry}. Quote it, as in "0000:41:00.0".'
    names = sorted({name for table in MODELS.values() for name in table.values()})
    close = [name for name in names if _plain(name).startswith(_plain(entry))][:5]
    close = close or difflib.get_close_matches(entry.upper(), names)
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    return f"{entry!r} is not a PCI address, a known model, or IDs such as 10de:26b9.{hint} {summary(bus)}"
