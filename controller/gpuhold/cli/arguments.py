"""Values as people type them. Each public function is an argparse `type`."""

import re
from argparse import ArgumentTypeError

from gpuhold.api import kinds, names
from gpuhold.api.kinds import Kind
from gpuhold.api.reservations import MAX_REPLICAS

LABEL_GROUPING = "label:"
GROUPINGS = ("namespace", "class", "claim", "reservation", "type", "price", "budget", f"{LABEL_GROUPING}KEY")

_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
_LONGEST_LABEL = 63
# Without "vms", which is a likely name for a namespace.
_SHORT_NAMES = {
    kinds.CLAIM: (),
    kinds.RESERVATION: ("reservation",),
    kinds.POD: ("po",),
    kinds.VM: ("vm",),
    kinds.VMI: ("vmi",),
}
_KINDS = {each: kind for kind, short in _SHORT_NAMES.items() for each in (kind.name.lower(), kind.plural, *short)}


def word(text: str) -> str:
    return text.strip().lower()


def name(text: str) -> str:
    if not _NAME.fullmatch(word(text)):
        raise ArgumentTypeError(f"{text[:80]!r} is not a name; use letters, digits, dashes and dots")
    return word(text)


def node_name(text: str) -> str:
    """Also as `kubectl get -o name` prints it."""
    return name(re.sub(r"^(gpu)?nodes?(\.[a-z.]+)?/", "", word(text)))


def claim_name(text: str) -> tuple[str | None, str]:
    """NAME, NAMESPACE/NAME, or as `kubectl get -o name` prints it."""
    prefix, slash, rest = word(text).rpartition("/")
    is_kind = prefix.removesuffix(f".{names.GROUP}") in (kinds.CLAIM.name.lower(), kinds.CLAIM.plural)
    return name(prefix) if slash and not is_kind else None, name(rest)


def reservation_name(text: str) -> tuple[str | None, str]:
    kind, (namespace, found) = subject(text)
    if kind not in (None, kinds.RESERVATION) or "." in found or len(found) > _LONGEST_LABEL:
        raise ArgumentTypeError(
            f"{text[:80]!r} is not a reservation's name; use up to {_LONGEST_LABEL} letters, digits and dashes"
        )
    return namespace, found


def order(text: str) -> tuple[Kind | None, tuple[str | None, str]]:
    """A subject that is a claim or a reservation. Here pod/NAME can only mean a namespace that is called pod."""
    kind, place = subject(text)
    return (kind, place) if kind in (kinds.CLAIM, kinds.RESERVATION) else (None, claim_name(text))


def subject(text: str) -> tuple[Kind | None, tuple[str | None, str]]:
    """[NAMESPACE/][KIND/]NAME. Without a kind it is a claim or a reservation."""
    *parts, last = word(text).split("/")
    kind = _KINDS.get(re.sub(r"\.(kubevirt\.io|gpu\.cozystack\.io)$", "", parts[-1])) if parts else None
    if kind:
        return kind, claim_name("/".join([*parts[:-1], last]))
    return None, claim_name(text)


def count(text: str) -> int:
    return _whole_number(text, 1, names.MAX_UNITS)


def replicas(text: str) -> int:
    return _whole_number(text, 0, MAX_REPLICAS)


def _whole_number(text: str, least: int, most: int) -> int:
    if not re.fullmatch(r"\d{1,9}", text.strip()) or not least <= int(text) <= most:
        raise ArgumentTypeError(f"{text[:80]!r} is not a whole number from {least} to {most}")
    return int(text)


def labels(text: str) -> list[tuple[str, str]]:
    pairs = [re.fullmatch(r"\s*([\w./-]+)\s*==?\s*([\w.-]*)\s*", part) for part in text.split(",")]
    if not all(pairs):
        raise ArgumentTypeError(f"{text[:80]!r} is not a list of labels; write zone=a,disk=fast")
    return [(pair[1], pair[2]) for pair in pairs if pair]


def groupings(text: str) -> list[str]:
    chosen = []
    for each in text.replace(",", " ").split() or [""]:
        # A label's key keeps its case.
        if label := re.fullmatch(r"label[:=]([\w./-]+)", each, re.IGNORECASE):
            chosen.append(LABEL_GROUPING + label[1])
        elif word(each) in GROUPINGS:
            chosen.append(word(each))
        else:
            raise ArgumentTypeError(f"{text[:80]!r} is not a combination of {','.join(GROUPINGS)}")
    return chosen
