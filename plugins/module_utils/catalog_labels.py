"""Read labels as people type them in YAML. Each ValueError's text continues a sentence such as "The class t4 ..."."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from .gpuhold_host.api_client import Json

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}")
_VALUE = re.compile(f"({_NAME})?")


def label_map(labels: Json) -> dict[str, str]:
    return {label_key(key): label_value(key, value) for key, value in labels.items()}


def label_key(key: Any) -> str:
    if not _KEY.fullmatch(text := str(key).strip()):
        raise ValueError(f"names the label {key!r}, which no label can be called. Give a key such as example.com/plan")
    return text


def label_value(key: Any, value: Any) -> str:
    """YAML reads an unquoted true or 8 as something other than text. Of 12.10 it leaves too little to go by."""
    if isinstance(value, float):
        raise ValueError(
            f"gives {key} the number {value}, and YAML drops a number's trailing zeros. Quote it, as in '12.10'"
        )
    if isinstance(value, (list, dict)):
        raise ValueError(f"gives {key} several values. Give one")
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value).strip()
    if not _VALUE.fullmatch(text):
        raise ValueError(
            f"gives {key} the value {value!r}, which no label can have. "
            "Give at most 63 letters, digits, dashes, dots and underscores, without wildcards"
        )
    return text


def unquoted(given: Any, key: str = "") -> Iterator[tuple[str, int]]:
    """The whole numbers and booleans in a label map or a label selector, with their labels' keys."""
    if isinstance(given, int):
        yield key, given
    elif isinstance(given, list):
        for each in given:
            yield from unquoted(each, key)
    elif isinstance(given, dict) and given.keys() >= {"key", "operator"}:
        yield from unquoted(given.get("values"), str(given["key"]).strip())
    elif isinstance(given, dict):
        for name, each in given.items():
            yield from unquoted(each, str(name).strip())


def check_spelling(given: Any, labelled: Iterable[Json]) -> None:
    """Refuse a value that YAML may have rewritten, as it does 010, 535_104 and yes.

    What was typed is gone by now, so the evidence is an object whose label YAML would read as the same value.
    """
    import yaml

    values = list(unquoted(given))
    for item in labelled if values else ():
        for key, value in values:
            text, read = (item["metadata"].get("labels") or {}).get(key), label_value(key, value)
            if text in (None, read):
                continue
            try:
                same = repr(yaml.safe_load(text)) == repr(value)
            except ValueError:  # It looks like a date or a number, and is none.
                same = False
            if same:
                raise ValueError(
                    f"gives {key} a value that YAML reads as {read}, but {item['metadata']['name']} is labelled "
                    f"{key}={text}. Quote it: '{text}' or '{read}'"
                )
