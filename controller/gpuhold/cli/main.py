"""Runs one command, and turns whatever stops it into one line."""

import asyncio
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Sequence

from msgspec import DecodeError

from gpuhold.cli.output import Report, show, tell
from gpuhold.cli.parser import parse_options
from gpuhold.cli.session import open_session
from gpuhold.kube.errors import KubeError, UnreachableError

_INTERRUPTED = 130
_BROKEN_PIPE = 141


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        details = " ".join(str(getattr(record, name, "")) for name in ("kind", "key", "error"))
        tell(f"warning: {record.getMessage()}: {details}", "yellow")


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_options(arguments)
    # The client library's own log can quote a kubeconfig.
    logging.getLogger().addHandler(logging.NullHandler())
    logging.getLogger("gpuhold").handlers = [_Warnings(logging.WARNING)]
    try:
        report = asyncio.run(_run(options))
        show(report, options.output)
        sys.stdout.flush()
    except KubeError as error:
        advice = ". Check --kubeconfig and --context." if isinstance(error, UnreachableError) else ""
        tell(f"error: {error}{advice}", "red")
        return 1
    except DecodeError as error:
        tell(f"error: The server's answer is unreadable ({error}). Check that it is the API server you mean.", "red")
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Or Python complains when it flushes again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    return int(report.failed)


async def _run(options: Namespace) -> Report:
    namespace = "" if options.all_namespaces else options.namespace
    async with open_session(options.kubeconfig, options.context, namespace) as session:
        report: Report = await options.run(session, options)
        return report
