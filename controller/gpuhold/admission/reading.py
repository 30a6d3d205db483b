"""Decoding no more of a tenant's object than the webhooks can look at in a few milliseconds."""

from msgspec import Raw, Struct
from msgspec.json import Decoder, decode, encode

from gpuhold.admission.review import DeniedError, Json

MAX_VALUES = 10_000
MAX_CONTAINERS = 256

_ABSENT = Raw()


class _Container(Struct, rename="camel", omit_defaults=True, gc=False):
    """The fields that a webhook may read or write. The others, such as `env`, can be megabytes."""

    name: Raw = _ABSENT
    resources: Raw = _ABSENT
    restart_policy: Raw = _ABSENT


_fields = Decoder(dict[str, Raw])
_items = Decoder(list[Raw] | None)
_containers = Decoder(list[_Container] | None)


def read_object(raw: Raw) -> Json:
    """The object without its managedFields, and with its containers cut down. A patch leaves the rest as it is."""
    body: Json = _fields.decode(raw)
    if metadata := _open(body, "metadata"):
        metadata.pop("managedFields", None)
    spec = _open(body, "spec")
    for key in spec.keys() & {"containers", "initContainers", "ephemeralContainers"}:
        if len(_items.decode(spec[key]) or ()) > MAX_CONTAINERS:
            raise DeniedError(f"a pod that uses claims may have at most {MAX_CONTAINERS} {key}; split it")
        spec[key] = _containers.decode(spec[key])
    text = encode(body)
    if _has_too_many_values(text):
        raise DeniedError(
            f"the object has more than {MAX_VALUES} fields and list items, too many to check; shorten its longest lists"
        )
    return decode(text, type=Json)


def _open(parent: Json, key: str) -> Json:
    """Decodes one more level in place. What is no JSON object is left for the webhook to complain of."""
    if bytes(memoryview(parent.get(key, b""))[:1]) != b"{":
        return {}
    parent[key] = opened = _fields.decode(parent[key])
    return opened


def _has_too_many_values(text: bytes) -> bool:
    """Counts the punctuation outside strings, which takes a fraction of the time that decoding would."""
    if _punctuation(text) <= MAX_VALUES:
        return False
    # A field has at most four quotes that are not escaped.
    if text.count(b'"') - text.count(b'\\"') > 4 * MAX_VALUES:
        return True
    pieces = text.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')
    return _punctuation(b"".join(pieces[::2])) > MAX_VALUES


def _punctuation(text: bytes) -> int:
    """Each value follows a comma, or is the first in its brackets."""
    return len(text) - len(text.translate(None, b",[{"))
