"""kubectl gpu import"""

import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec import DecodeError

from gpuhold.api import kinds, names
from gpuhold.api.kinds import Kind
from gpuhold.cli.backups.export_file import DECODERS, ExportReader, decode_record
from gpuhold.cli.backups.import_plan import EXISTS, KEPT, QUEUED, SKIPPED, ImportPlan, Planner, Remark
from gpuhold.cli.backups.importing import FAILED, Import
from gpuhold.cli.command import Command
from gpuhold.cli.output import Block, Cell, Report, Table, stamp
from gpuhold.cli.session import FLEET, INSTALL, CommandError, Session

_RESULTS = (KEPT, QUEUED, SKIPPED, FAILED)
_NEEDED = (*FLEET, kinds.NAMESPACE, kinds.BUDGET, kinds.RESERVATION, kinds.ACCOUNT, kinds.VMI)
_MOST_SHOWN = 40
_CRD = Kind("CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions")


async def run(session: Session, options: Namespace) -> Report:
    """Brings what 'kubectl gpu export' saved into this cluster, or with -n one namespace's part. A hold keeps its node
    if the units are free there, and otherwise is queued ahead of new orders. What exists already is left alone, so an
    import that was cut off can be run again. The whole file is checked before anything is written."""
    namespace = "" if options.all_namespaces else options.namespace or ""
    session.afterword.text = "Nothing was changed."
    with _opened(options.file) as file:
        await _check_installation(session)
        plan = await _plan(session, file, namespace)
        if namespace and not _counts(plan, []):
            raise CommandError(f"{options.file} has nothing of namespace {namespace}. Correct -n.")
        writes = Import(session, file, plan)
        if not options.dry_run:
            session.afterword.text = "The import is unfinished; run it again."
            await writes.run()
    session.afterword.text = ""
    return _report(plan, writes.failures, stamp(file.exported_at), dry_run=options.dry_run)


@contextmanager
def _opened(path: Path) -> Iterator[ExportReader]:
    is_piped = str(path) == "-"
    with ExitStack() as stack:
        try:
            source = sys.stdin.buffer if is_piped else stack.enter_context(path.open("rb"))
        except OSError as error:
            raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
        try:
            copy = stack.enter_context(tempfile.TemporaryFile())
            file = ExportReader(source, "The input" if is_piped else str(path), copy)
        except OSError as error:
            raise CommandError(f"Cannot copy {path} to a temporary file: {error.strerror}. Set TMPDIR.") from None
        yield file


async def _check_installation(session: Session) -> None:
    """An older binder would take an imported status at its word, also where the units are another's."""
    found = await session.named(_CRD, f"{kinds.CLAIM.plural}.{names.GROUP}")
    if not any(b'"writtenFor"' in raw for raw in found):
        raise CommandError(f"This cluster has no gpuhold, or one too old to check imported holds. Run '{INSTALL}'.")


async def _plan(session: Session, file: ExportReader, namespace: str) -> ImportPlan:
    """Claims are listed before records, so that a hold which ends meanwhile is found in one of them."""
    planner = Planner(file, await session.cache(_NEEDED), namespace, session.now().replace(microsecond=0))
    async for raw in session.items(kinds.USAGE_RECORD):
        with suppress(DecodeError, OverflowError):
            planner.add_existing(decode_record(raw))
    return planner.plan()


def _counts(plan: ImportPlan, failures: Sequence[tuple[Remark, str]]) -> Counter[tuple[str, str]]:
    """By kind and result."""
    stages = (plan.namespaces, plan.catalog, plan.records, plan.reservations, plan.holds, plan.lost, plan.waiting)
    counts = Counter((item.kind.name, item.result) for stage in stages for item in stage)
    counts.update((each.kind.name, SKIPPED) for each in plan.remarks if each.result == SKIPPED)
    counts[kinds.USAGE_RECORD.name, SKIPPED] += plan.skipped_records
    counts[kinds.USAGE_RECORD.name, KEPT] += len(plan.last_records)
    for remark, planned in failures:
        counts[remark.kind.name, planned] -= 1
        counts[remark.kind.name, FAILED] += 1
    return +counts


def _report(plan: ImportPlan, failures: Sequence[tuple[Remark, str]], exported_at: str, *, dry_run: bool) -> Report:
    counts, failed = _counts(plan, failures), {remark[:2] for remark, _ in failures}
    remarks = [remark for remark, _ in failures]
    remarks += sorted((each for each in plan.remarks if each[:2] not in failed), key=lambda each: each.result)
    by_kind = {kind.name: {result: counts[kind.name, result] for result in _RESULTS} for kind in DECODERS}
    items = [
        {"kind": each.kind.name, "name": each.key, "result": each.result, "reason": each.reason} for each in remarks
    ]
    data = {"exportedAt": exported_at, "dryRun": dry_run, "objects": by_kind, "items": items}

    rows: list[tuple[Cell, ...]] = [
        (kind, *results.values()) for kind, results in by_kind.items() if any(results.values())
    ]
    blocks: list[Block] = [Table(("KIND", *map(str.upper, _RESULTS)), rows)]
    # After a second run that would be every object.
    notable = [each for each in remarks if each.reason != EXISTS]
    if notable:
        shown = [(each.kind.name, *each[1:]) for each in notable[:_MOST_SHOWN]]
        blocks += ["", Table(("KIND", "NAME", "RESULT", "REASON"), shown)]
    hints = []
    if len(remarks) > min(len(notable), _MOST_SHOWN):
        hints.append("-o json lists every object that is not kept, also those that exist already.")
    if dry_run:
        hints.append(f"A dry run of the export of {exported_at}: nothing was changed.")
    elif failures:
        hints.append("Cure what failed, and run the import again.")
    else:
        hints.append(
            f"Imported the export of {exported_at}. 'kubectl gpu claims -A' shows the holds as the binder adopts them."
        )
    return Report(data, blocks, [*hints], failed=bool(failures))


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="an export, or - for standard input")
    parser.add_argument("--dry-run", action="store_true", help="say what would be kept, queued and skipped")


COMMAND = Command(
    name="import",
    summary="bring an export's holds and usage records back (administrators)",
    examples=("gpuhold.jsonl --dry-run", "gpuhold.jsonl", "gpuhold.jsonl -n acme"),
    run=run,
    add_arguments=_add_arguments,
)
