"""The annotation with which a consumer names its claims."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple, TypeAlias

import yaml

from gpuhold.api import names
from gpuhold.api.meta import Metadata, short_hash, shorten

MAX_LENGTH = 32 * 1024
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_PLAIN_NAMES = re.compile(r"""(["']?)(?P<names>\w[\w.,\s-]*)\1""")
# A list of items with a template in them is three deep.
_MAX_DEPTH = 8
# A valid item has at most nine of the parser's events. The rest is room for mistakes that get a better message.
_MAX_ITEM_EVENTS = 256
_EXAMPLE = (
    """write "train", "train, eval" or [{"claim": "train"}, {"claimTemplate": {"className": "l40s", "count": 2}}]"""
)


class InvalidReferenceError(ValueError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"annotation {names.CLAIMS_ANNOTATION}: {problem}")


class Reference(NamedTuple):
    """Either a claim's name, or the class and count of a claim to be made."""

    claim: str = ""
    class_name: str = ""
    units: int = 1


class _Collection(NamedTuple):
    is_object: bool
    # An object's keys and values alternate. Unlike a dict, that still shows a repeated key.
    members: list["_Value"]


_Value: TypeAlias = str | _Collection


def template_claim_name(consumer_name: str, consumer_uid: str, item: int) -> str:
    suffix = f"-gpu-{item}-{short_hash(consumer_uid)}"
    return shorten(consumer_name, names.MAX_NAME_LENGTH - len(suffix)) + suffix


def references_of(metadata: Metadata) -> tuple[Reference, ...]:
    """Empty unless the object is a well-formed consumer. Telling people what is wrong is the webhooks' job."""
    if metadata.labels.get(names.REFERENCE_LABEL) != "true":
        return ()
    try:
        return parse_references(metadata.annotations.get(names.CLAIMS_ANNOTATION, ""))
    except InvalidReferenceError:
        return ()


@lru_cache(maxsize=256)
def parse_references(text: str) -> tuple[Reference, ...]:
    if len(text) > MAX_LENGTH:
        raise InvalidReferenceError(f"it is longer than {MAX_LENGTH} characters; name fewer claims")
    references, seen, units = [], set(), 0
    # Tenants write this text, and all others wait while it is read. So reading ends at the first mistake.
    for reference in map(_reference, _items(text)):
        if reference.claim and reference.claim in seen:
            raise InvalidReferenceError(f"claim {reference.claim} is named twice; name it once")
        units += reference.units
        if units > names.MAX_UNITS:
            raise InvalidReferenceError(f"it adds up to more than {names.MAX_UNITS} units; ask for fewer")
        seen.add(reference.claim)
        references.append(reference)
    if not references:
        raise InvalidReferenceError(f"it names no claim; {_EXAMPLE}")
    return tuple(references)


def _items(text: str) -> Iterator[_Value]:
    if plain := _PLAIN_NAMES.fullmatch(text.lstrip("\ufeff").strip()):
        yield from filter(None, map(str.strip, re.split(r"[,\n]", plain["names"])))
        return
    try:
        # JSON is YAML, but for its tabs. The pure Python scanner can spend over a second on a text.
        yield from _yaml_items(yaml.parse(text.replace("\t", " "), Loader=yaml.CBaseLoader))
    except (yaml.YAMLError, UnicodeError) as error:
        problem = getattr(error, "problem", None) or "unreadable text"
        raise InvalidReferenceError(f"it is neither JSON nor YAML ({problem}); {_EXAMPLE}") from None


def _yaml_items(events: Iterator[yaml.Event]) -> Iterator[_Value]:
    """The members of the document's list, or else its one value."""
    anchors: dict[str | None, _Value] = {}
    documents, in_list = 0, False
    for event in events:
        if isinstance(event, yaml.SequenceStartEvent) and not in_list:
            in_list, anchors[event.anchor] = True, _Collection(False, [])
        elif isinstance(event, yaml.NodeEvent):
            yield _value(event, islice(events, _MAX_ITEM_EVENTS), anchors, depth=1 + in_list)
        elif isinstance(event, yaml.DocumentStartEvent) and (documents := documents + 1) > 1:
            raise InvalidReferenceError(f"it has a second YAML document; {_EXAMPLE}")


def _value(first: yaml.Event, rest: Iterator[yaml.Event], anchors: dict[str | None, _Value], depth: int) -> _Value:
    if isinstance(first, yaml.ScalarEvent):
        text = anchors[first.anchor] = first.value.strip()
        return text
    if isinstance(first, yaml.AliasEvent):
        if first.anchor not in anchors:
            raise yaml.MarkedYAMLError(problem="found undefined alias")
        return anchors[first.anchor]
    if depth > _MAX_DEPTH:
        raise InvalidReferenceError(f"it is nested too deeply; {_EXAMPLE}")
    assert isinstance(first, yaml.CollectionStartEvent)
    collection = anchors[first.anchor] = _Collection(isinstance(first, yaml.MappingStartEvent), [])
    for event in rest:
        if isinstance(event, yaml.CollectionEndEvent):
            return collection
        collection.members.append(_value(event, rest, anchors, depth + 1))
    raise InvalidReferenceError(f"one item has too many values; {_EXAMPLE}")


def _reference(item: _Value) -> Reference:
    if isinstance(item, str):
        return Reference(_name(item))
    fields = _fields(item, "claim", "claimTemplate")
    if len(fields) != 1:
        raise InvalidReferenceError(f"each item needs exactly one of claim and claimTemplate; {_EXAMPLE}")
    if "claim" in fields:
        return Reference(_name(_text(fields["claim"])))
    template = _fields(fields["claimTemplate"], "className", "count")
    if "className" not in template:
        raise InvalidReferenceError(f"a claimTemplate needs a className; {_EXAMPLE}")
    count = _text(template["count"]) if "count" in template else "1"
    if not re.fullmatch(r"[1-9][0-9]{0,8}", count):
        raise InvalidReferenceError(f"count {count[:40]!r} is not a whole number from 1 to {names.MAX_UNITS}")
    return Reference(class_name=_name(_text(template["className"])), units=int(count))


def _fields(found: _Value, *known: str) -> dict[str, _Value]:
    if isinstance(found, str) or not found.is_object:
        raise InvalidReferenceError(f"expected an object with {' or '.join(known)}; {_EXAMPLE}")
    spellings = {name.lower(): name for name in known}
    fields = {}
    for key, value in zip(found.members[::2], found.members[1::2], strict=True):
        name = spellings.get(_text(key).lower())
        if name is None:
            raise InvalidReferenceError(f"unknown key {_text(key)[:40]!r}; use {' or '.join(known)}")
        if name in fields:
            raise InvalidReferenceError(f"key {name} is given twice in one item; give each claim its own item")
        fields[name] = value
    return fields


def _text(value: _Value) -> str:
    if not isinstance(value, str):
        raise InvalidReferenceError(f"found a list or an object where a single value belongs; {_EXAMPLE}")
    return value


@lru_cache(maxsize=256)  # With YAML's aliases, a short text can repeat a long name in every item.
def _name(text: str) -> str:
    name = text.lower()
    if "/" in name:
        raise InvalidReferenceError(f"{name[:80]!r} has a slash; claims come from the consumer's own namespace")
    if len(name) > names.MAX_NAME_LENGTH or not _NAME.fullmatch(name):
        raise InvalidReferenceError(f"{text[:80]!r} is not a valid name; {_EXAMPLE}")
    return name
