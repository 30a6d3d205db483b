"""Turn the options of an entry or a task into the fields of an object."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from .gpuhold_host.api_client import Json

# By option: the field's name in the API, and what reads the typed value. A reader's ValueError begins with a verb.
Readers = Mapping[str, tuple[str, Callable[[Any], Any]]]


def read_fields(given: Json, readers: Readers) -> Json:
    """Options that are not given are left out. A ValueError's text begins with the option's name."""
    fields = {}
    for option, (field, read) in readers.items():
        if given.get(option) is not None:
            try:
                fields[field] = read(given[option])
            except ValueError as error:
                raise ValueError(f"{option} {error}") from None
    return fields


def read_map(given: Json, readers: Readers, required: Collection[str]) -> Json:
    """For a map of numbers, whose keys are checked here because Ansible cannot explain what a comma does to one."""
    options = {}
    for key, value in given.items():
        if str(key).isdecimal() and value is None:
            raise ValueError("has a number with a comma, at which YAML splits a map in braces. Quote the number")
        if not (option := spelled(key, readers)):
            raise ValueError(f"has the key {key!r}. Use {', '.join(readers)}")
        if option in options:
            raise ValueError(f"has {option} twice. Keep one")
        options[option] = value
    if missing := [option for option in required if options.get(option) is None]:
        raise ValueError(f"needs {' and '.join(missing)}")
    return read_fields(options, readers)


def one_of(*known: str) -> Callable[[Any], str]:
    def read(given: Any) -> str:
        if not (word := spelled(given, known)):
            raise ValueError(f"is {given!r}. Use {' or '.join(known)}")
        return word

    return read


def spelled(word: Any, known: Collection[str]) -> str | None:
    """The known word that this is, in any letter case and with any separators."""
    return next((each for each in known if _bare(each) == _bare(word)), None)


def _bare(word: Any) -> str:
    return re.sub(r"[-_\s]", "", str(word)).lower()
