"""The file of an export. Each line is JSON: a header, then one object a line, and last their number and checksum."""

import hashlib
import os
import tempfile
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated, Any

from msgspec import Meta, Struct
from msgspec.json import decode, encode

from gpuhold.api import kinds
from gpuhold.api.catalog import decode_budget, decode_class, decode_namespace
from gpuhold.api.claims import decode_claim
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import Metadata, Wire
from gpuhold.api.reservations import decode_reservation
from gpuhold.api.usage import UsageRecord, decode_account
from gpuhold.cli.session import CommandError

FORMAT, VERSION = "gpuhold-export", 1
# Twice what the API server takes.
_LONGEST_LINE = 6 * 1024 * 1024


def decode_record(raw: bytes) -> UsageRecord:
    return decode(raw, type=UsageRecord)


DECODERS: dict[Kind, Callable[[bytes], Any]] = {
    kinds.NAMESPACE: decode_namespace,
    kinds.CLASS: decode_class,
    kinds.BUDGET: decode_budget,
    kinds.ACCOUNT: decode_account,
    kinds.USAGE_RECORD: decode_record,
    kinds.RESERVATION: decode_reservation,
    kinds.CLAIM: decode_claim,
}
_KINDS = {(kind.api_version, kind.name): kind for kind in DECODERS}
_NAMESPACED = (kinds.ACCOUNT, kinds.RESERVATION, kinds.CLAIM)


class _Format(Struct):
    format: str
    version: int


class Header(_Format, rename="camel"):
    exported_at: Annotated[datetime, Meta(tz=True)]


class _Trailer(Struct):
    objects: int
    sha256: str


class _Line(Wire, frozen=True):
    api_version: str = ""
    kind: str = ""
    metadata: Metadata = Metadata()
    sha256: str = ""


class ExportWriter:
    def __init__(self, file: IO[bytes], exported_at: datetime) -> None:
        self._file = file
        self._digest = hashlib.sha256()
        self._objects = 0
        self._write(Header(FORMAT, VERSION, exported_at))

    def add(self, body: dict[str, Any]) -> None:
        self._write(body)
        self._objects += 1

    def finish(self) -> None:
        self._write(_Trailer(self._objects, self._digest.hexdigest()))

    def _write(self, value: object) -> None:
        line = encode(value)
        self._digest.update(line)
        self._file.write(line + b"\n")


@contextmanager
def writing(path: Path, exported_at: datetime) -> Iterator[ExportWriter]:
    """The file appears, or replaces an older one, only once it is whole. Only its owner can read it."""
    path = path.resolve()
    try:
        if path.exists() and not path.is_file():
            raise CommandError(f"{path} is not a regular file. Name a file for the export.")
        descriptor, unfinished = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
        try:
            with open(descriptor, "wb") as file:
                writer = ExportWriter(file, exported_at)
                yield writer
                writer.finish()
                file.flush()
                os.fsync(descriptor)
            Path(unfinished).replace(path)
        finally:
            Path(unfinished).unlink(missing_ok=True)
    except OSError as error:
        raise CommandError(f"Cannot write {path}: {error.strerror}. Any earlier file of that name is intact.") from None


class ExportReader:
    """Checks the whole source when it is made, and keeps each object's position in a copy.

    With the copy a pipe will do, and what was checked cannot change meanwhile.
    """

    def __init__(self, source: IO[bytes], name: str, copy: IO[bytes]) -> None:
        self._copy = copy
        self._name = name
        self.positions: dict[Kind, list[int]] = {kind: [] for kind in DECODERS}
        lines = self._lines(source)
        _, _, first = next(lines, (0, 0, b""))
        self.exported_at = self._read_header(first).exported_at
        self._check(lines, hashlib.sha256(first))
        copy.flush()

    def read(self, position: int) -> bytes:
        self._copy.seek(position)
        return self._copy.readline()

    def objects(self, kind: Kind) -> Iterator[tuple[int, Any]]:
        """Decoded, each with its position."""
        return ((position, DECODERS[kind](self.read(position))) for position in self.positions[kind])

    def _lines(self, source: IO[bytes]) -> Iterator[tuple[int, int, bytes]]:
        """With number and position. A copy through Windows may have gained a byte order mark and other line ends."""
        for number, line in enumerate(iter(lambda: source.readline(_LONGEST_LINE), b""), 1):
            if text := (line.removeprefix(BOM_UTF8) if number == 1 else line).strip():
                yield number, self._copy.tell(), text
                self._copy.write(text + b"\n")

    def _read_header(self, line: bytes) -> Header:
        try:
            found = decode(line, type=_Format)
            if found.format == FORMAT and found.version > VERSION:
                raise CommandError(
                    f"{self._name} has format version {found.version}, and this kubectl gpu reads only {VERSION}. "
                    "Use the release that wrote it, or a later one."
                )
            if (found.format, found.version) == (FORMAT, VERSION):
                return decode(line, type=Header)
        except (ValueError, RecursionError):
            pass
        raise CommandError(
            f"{self._name} is not a file that 'kubectl gpu export' wrote. If it is compressed or in UTF-16, convert it."
        )

    def _check(self, lines: Iterator[tuple[int, int, bytes]], digest: "hashlib._Hash") -> None:
        for number, position, line in lines:
            try:
                found = decode(line, type=_Line)
                if found.sha256:
                    trailer = decode(line, type=_Trailer)
                    break
                self.positions[_kind_of(found, line)].append(position)
            except (ValueError, OverflowError, RecursionError) as error:
                problem = f"is damaged in line {number} ({error})" if next(lines, None) else "is cut short"
                raise self._unusable(problem) from None
            digest.update(line)
        else:
            raise self._unusable("is cut short")
        if next(lines, None):
            raise self._unusable(f"goes on after its end in line {number}")
        if trailer != _Trailer(sum(map(len, self.positions.values())), digest.hexdigest()):
            raise self._unusable("has been changed since the export: its checksum is wrong")

    def _unusable(self, problem: str) -> CommandError:
        return CommandError(f"{self._name} {problem}. Use an intact copy, or an earlier export.")


def _kind_of(found: _Line, line: bytes) -> Kind:
    kind = _KINDS.get((found.api_version, found.kind))
    if not kind:
        raise ValueError("an export has no such kind")
    if not found.metadata.name or bool(found.metadata.namespace) != (kind in _NAMESPACED):
        raise ValueError("its name or namespace is wrong")
    DECODERS[kind](line)
    return kind
