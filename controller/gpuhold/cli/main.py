"""Runs one command, and turns whatever stops it into one line."""

import asyncio
import logging
import os
import signal
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Sequence
from contextlib import suppress

from msgspec import DecodeError

from gpuhold.cli.output import Report, show, tell
from gpuhold.cli.parser import parse_options
from gpuhold.cli.session import Afterword, open_session
from gpuhold.kube.errors import KubeError, UnreachableError


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        details = " ".join(str(getattr(record, name, "")) for name in ("kind", "key", "error"))
        tell(f"warning: {record.getMessage()}: {details}", "yellow")


def main(arguments: Sequence[str] | None = None) -> int:
    afterword, status = Afterword(), 1
    try:
        return _run_and_show(arguments, afterword)
    except KubeError as error:
        advice = ". Check --kubeconfig and --context." if isinstance(error, UnreachableError) else ""
        problem = f"error: {error}{advice}"
    except ArgumentTypeError as error:  # What a time such as "monday" means is known only once we are connected.
        problem, status = f"error: {error}.", 2
    except DecodeError as error:
        problem = f"error: The server's answer is unreadable ({error}). Check that it is the API server you mean."
    except KeyboardInterrupt as stop:
        problem, status = "Interrupted.", 128 + getattr(stop, "signal_number", signal.SIGINT)
    except BrokenPipeError:
        _discard_output()
        problem, status = "", 128 + signal.SIGPIPE
    except OSError as error:
        _discard_output()
        problem = f"error: Cannot write the output: {error.strerror}."
    if line := f"{problem} {afterword.text}".strip():
        with suppress(OSError):
            tell(line, "red")
    return status


def _run_and_show(arguments: Sequence[str] | None, afterword: Afterword) -> int:
    try:
        options = parse_options(arguments)
        # The client library's own log can quote a kubeconfig.
        logging.getLogger().addHandler(logging.NullHandler())
        logging.getLogger("gpuhold").handlers = [_Warnings(logging.WARNING)]
        report = asyncio.run(_run(options, afterword))
        show(report, options.output)
    finally:
        sys.stdout.flush()  # Also after --help, which exits.
    return int(report.failed)


async def _run(options: Namespace, afterword: Afterword) -> Report:
    namespace = "" if options.all_namespaces else options.namespace
    async with open_session(options.kubeconfig, options.context, namespace, afterword) as session:
        report: Report = await options.run(session, options)
        return report


def _discard_output() -> None:
    """Or Python complains when it flushes again on exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
