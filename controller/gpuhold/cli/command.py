"""What each file in `commands` declares."""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gpuhold.cli.output import Report
from gpuhold.cli.session import Session


class Command(NamedTuple):
    name: str
    summary: str
    # What follows `kubectl gpu NAME` in each example.
    examples: tuple[str, ...]
    # Its docstring is the description in --help.
    run: Callable[[Session, Namespace], Awaitable[Report]]
    add_arguments: Callable[[ArgumentParser], None] | None = None
    formats: tuple[str, ...] = ("json", "yaml")
    # Whether it changes a claim or a reservation, which -A could not single out.
    needs_namespace: bool = False
