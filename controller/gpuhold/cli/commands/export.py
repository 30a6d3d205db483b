"""kubectl gpu export"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import AsyncIterator
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.json import decode, encode

from gpuhold.api import kinds
from gpuhold.api.kinds import Kind
from gpuhold.cli.backups.export_file import DECODERS, ExportWriter, writing
from gpuhold.cli.command import Command
from gpuhold.cli.output import Report, plural, stamp, tell
from gpuhold.cli.session import CommandError, NotServedError, Session

Json = dict[str, Any]

_ATTEMPTS = 3
# Release 0.1.0 has neither.
_OPTIONAL = (kinds.RESERVATION, kinds.ACCOUNT)
# A hold that ends meanwhile is then found in its claim, in its record or in both, and never in neither.
_IN_ORDER = (kinds.CLASS, kinds.BUDGET, kinds.RESERVATION, kinds.CLAIM, kinds.USAGE_RECORD)
_METADATA = (
    "name",
    "namespace",
    "uid",
    "creationTimestamp",
    "deletionTimestamp",
    "labels",
    "annotations",
    "finalizers",
)


class _SweptMeanwhileError(Exception):
    pass


class _Export:
    def __init__(self, session: Session, writer: ExportWriter) -> None:
        self._session = session
        self._writer = writer
        self._namespaces: set[str] = set()
        self.counts = Counter(dict.fromkeys((kind.name for kind in DECODERS), 0))
        self.unreadable: list[str] = []

    async def write(self) -> None:
        swept = await self._swept()
        for kind in _IN_ORDER:
            async for body in self._list(kind):
                self._add(kind, body)
        # A record that the binder deletes moves into its account, and would be in the file twice or not at all.
        if swept != await self._swept():
            raise _SweptMeanwhileError
        for body in swept:
            self._add(kinds.ACCOUNT, body)
        async for body in self._list(kinds.NAMESPACE):
            if body["metadata"]["name"] in self._namespaces:
                self._add(kinds.NAMESPACE, {"metadata": body["metadata"]})

    async def _swept(self) -> list[Json]:
        """All else in an account follows from the claims and records."""
        accounts = self._list(kinds.ACCOUNT)
        return [{"metadata": each["metadata"], "swept": each["swept"]} async for each in accounts if each.get("swept")]

    async def _list(self, kind: Kind) -> AsyncIterator[Json]:
        try:
            async for raw in self._session.items(kind):
                body = decode(raw)
                yield body | {"metadata": {key: value for key, value in body["metadata"].items() if key in _METADATA}}
        except NotServedError:
            if kind not in _OPTIONAL:
                raise

    def _add(self, kind: Kind, body: Json) -> None:
        body = {"apiVersion": kind.api_version, "kind": kind.name} | body
        namespace, name = body["metadata"].get("namespace", ""), body["metadata"]["name"]
        try:
            DECODERS[kind](encode(body))
        except (ValueError, OverflowError) as error:  # With it, an import would refuse the whole file.
            self.unreadable.append(f"{kind.name} {namespace}{namespace and '/'}{name} is left out: {error}")
            return
        self._writer.add(body)
        self._namespaces.add(namespace)
        self.counts[kind.name] += 1


async def run(session: Session, options: Namespace) -> Report:
    """Writes the classes, budgets, reservations, claims with their holds, and usage records of the whole cluster to
    one file, with their namespaces' labels. The file appears only once it is whole. 'kubectl gpu import' reads it."""
    if options.namespace:
        raise CommandError("An export is of the whole cluster. Leave out -n; 'kubectl gpu import' takes it.")
    if str(options.file) == "-":
        raise CommandError("An export is written whole or not at all, which a pipe cannot be. Name a file.")
    await session.probe(kinds.USAGE_RECORD)
    for _ in range(_ATTEMPTS):
        now = session.now().replace(microsecond=0)
        try:
            with writing(options.file, now) as writer:
                export = _Export(session, writer)
                await export.write()
        except _SweptMeanwhileError:
            continue
        return _report(export, options.file, now)
    raise CommandError("The binder is deleting old usage records, so nothing was written. Try again in a few minutes.")


def _report(export: _Export, file: Path, now: datetime) -> Report:
    for problem in export.unreadable:
        tell(f"error: {problem}", "red")
    listed = ", ".join(plural(count, kind) for kind, count in export.counts.items() if count) or "nothing"
    data = {"file": str(file), "exportedAt": stamp(now), "objects": dict(export.counts)}
    return Report(data, [f"Exported {listed} to {file}."], failed=bool(export.unreadable))


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="replaced if it exists")


COMMAND = Command(
    name="export",
    summary="save all holds and usage records to a file (administrators)",
    examples=("gpuhold.jsonl",),
    run=run,
    add_arguments=_add_arguments,
)
