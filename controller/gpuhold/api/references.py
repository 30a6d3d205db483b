"""The annotation with which a consumer names its claims."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import yaml

from gpuhold.api import names
from gpuhold.api.meta import Metadata, short_hash, shorten

MAX_LENGTH = 32 * 1024
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_PLAIN_NAMES = re.compile(r"""(["']?)(?P<names>\w[\w.,\s-]*)\1""")
# A list of items with a template in them is three deep. Composing recurses in C, so depth is checked first.
_MAX_DEPTH = 8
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
    if plain := _PLAIN_NAMES.fullmatch(text.lstrip("\ufeff").strip()):
        references = tuple(Reference(_name(part)) for part in re.split(r"[,\n]", plain["names"]) if part.strip())
    else:
        references = tuple(_reference(item) for item in _items(text))
    if not references:
        raise InvalidReferenceError(f"it names no claim; {_EXAMPLE}")
    seen: set[str] = set()
    for reference in references:
        if reference.claim and reference.claim in seen:
            raise InvalidReferenceError(f"claim {reference.claim} is named twice; name it once")
        seen.add(reference.claim)
    if sum(reference.units for reference in references) > names.MAX_UNITS:
        raise InvalidReferenceError(f"it adds up to more than {names.MAX_UNITS} units; ask for fewer")
    return references


def _items(text: str) -> list[yaml.Node]:
    text = text.replace("\t", " ")  # JSON is YAML, but for its tabs.
    try:
        # Tenants write this text, and the pure Python scanner can spend over a second on it while all others wait.
        _check_depth(yaml.parse(text, Loader=yaml.CBaseLoader))
        # Nodes, unlike dicts, still show a repeated key.
        root = yaml.compose(text, Loader=yaml.CBaseLoader)
    except (yaml.YAMLError, UnicodeError) as error:
        problem = getattr(error, "problem", None) or "unreadable text"
        raise InvalidReferenceError(f"it is neither JSON nor YAML ({problem}); {_EXAMPLE}") from None
    if root is None:
        return []
    return list(root.value) if isinstance(root, yaml.SequenceNode) else [root]


def _check_depth(events: Iterable[yaml.Event]) -> None:
    depth = 0
    for event in events:
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise InvalidReferenceError(f"it is nested too deeply; {_EXAMPLE}")


def _reference(item: yaml.Node) -> Reference:
    if isinstance(item, yaml.ScalarNode):
        return Reference(_name(item.value))
    fields = _fields(item, "claim", "claimTemplate")
    if len(fields) != 1:
        raise InvalidReferenceError(f"each item needs exactly one of claim and claimTemplate; {_EXAMPLE}")
    if "claim" in fields:
        return Reference(_name(_text(fields["claim"])))
    template = _fields(fields["claimTemplate"], "className", "count")
    if "className" not in template:
        raise InvalidReferenceError(f"a claimTemplate needs a className; {_EXAMPLE}")
    count = _text(template["count"]).strip() if "count" in template else "1"
    if not re.fullmatch(r"[1-9][0-9]{0,8}", count):
        raise InvalidReferenceError(f"count {count[:40]!r} is not a whole number from 1 to {names.MAX_UNITS}")
    return Reference(class_name=_name(_text(template["className"])), units=int(count))


def _fields(node: yaml.Node, *known: str) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        raise InvalidReferenceError(f"expected an object with {' or '.join(known)}; {_EXAMPLE}")
    spellings = {name.lower(): name for name in known}
    fields = {}
    for key, value in node.value:
        name = spellings.get(_text(key).strip().lower())
        if name is None:
            raise InvalidReferenceError(f"unknown key {_text(key)[:40]!r}; use {' or '.join(known)}")
        if name in fields:
            raise InvalidReferenceError(f"key {name} is given twice in one item; give each claim its own item")
        fields[name] = value
    return fields


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise InvalidReferenceError(f"found a list or an object where a single value belongs; {_EXAMPLE}")
    return str(node.value)


def _name(text: str) -> str:
    name = text.strip().lower()
    if "/" in name:
        raise InvalidReferenceError(f"{name[:80]!r} has a slash; claims come from the consumer's own namespace")
    if len(name) > names.MAX_NAME_LENGTH or not _NAME.fullmatch(name):
        raise InvalidReferenceError(f"{text.strip()[:80]!r} is not a valid name; {_EXAMPLE}")
    return name
