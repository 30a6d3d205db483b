"""The command line. To add a command, write it in a file of `commands` and list it in COMMANDS."""

import textwrap
from argparse import SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, NoReturn

from gpuhold.cli import arguments
from gpuhold.cli.command import Command
from gpuhold.cli.commands import (
    budget,
    calendar,
    claim,
    claims,
    classes,
    doctor,
    drain_preview,
    explain,
    export,
    extend,
    import_,
    maintenance,
    nodes,
    queue,
    release,
    reservations,
    reserve,
    usage,
)
from gpuhold.cli.output import tell

# In the order of --help: those for tenants, then those for administrators.
COMMANDS = tuple(
    module.COMMAND
    for module in (
        *(classes, claims, claim, reservations, reserve, extend, release, explain, budget, usage, calendar),
        *(nodes, queue, drain_preview, maintenance, export, import_, doctor),
    )
)

_OVERVIEW = """\
examples:
  kubectl gpu classes                                  what can I order?
  kubectl gpu reserve team --class l40s --replicas 6   six GPUs for my pods
  kubectl gpu claim train --class l40s --count 2       two for one pod or VM
  kubectl gpu explain train                            why does it wait?
  kubectl gpu budget                                   what may I use, at what cost?

'kubectl gpu COMMAND --help' has each command's flags and examples."""


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        tell(f"error: {message}. See '{self.prog} --help'.", "red")
        self.exit(2)


def parse_options(given: Sequence[str] | None = None) -> Namespace:
    parser = _Parser(prog="kubectl gpu", description="Order, hold and account for GPUs.", epilog=_OVERVIEW)
    parser.add_argument("--version", action="version", version=version("gpuhold"))
    _add_common_flags(parser, "json", "yaml")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")

    subparsers = {command.name: _add_command(commands.add_parser, command) for command in COMMANDS}
    defaults = Namespace(kubeconfig=None, context=None, namespace=None, all_namespaces=False, output=None)
    options = parser.parse_args(given, defaults)
    if not options.command:
        parser.print_help()
        parser.exit()
    if hasattr(options, "subject"):
        options.kind, options.claim = options.subject
    if hasattr(options, "claim"):
        _settle_namespace(options, subparsers[options.command])
    return options


def _add_command(add_parser: Callable[..., ArgumentParser], command: Command) -> ArgumentParser:
    epilog = "examples:\n" + "\n".join(f"  kubectl gpu {command.name} {each}".rstrip() for each in command.examples)
    description = textwrap.fill(" ".join((command.run.__doc__ or command.summary).split()), 78)
    parser = add_parser(command.name, help=command.summary, description=description, epilog=epilog)
    parser.set_defaults(run=command.run, needs_namespace=command.needs_namespace)
    _add_common_flags(parser, *command.formats)
    if command.add_arguments:
        command.add_arguments(parser)
    return parser


def _add_common_flags(parser: ArgumentParser, *formats: str) -> None:
    # Without defaults, so that they work both before and after the command.
    flag = parser.add_argument_group("as in kubectl", argument_default=SUPPRESS).add_argument
    flag("--kubeconfig", metavar="FILE", help="default: KUBECONFIG, else ~/.kube/config")
    flag("--context", metavar="NAME", help="default: the current context")
    flag("-n", "--namespace", type=arguments.name, metavar="NAME", help="default: the context's namespace")
    flag("-A", "--all-namespaces", action="store_true", help="look in every namespace")
    flag("-o", "--output", type=arguments.word, choices=formats, help="default: text for people")


def _settle_namespace(options: Namespace, parser: ArgumentParser) -> None:
    namespace, options.claim = options.claim
    if namespace and options.namespace not in (None, namespace):
        parser.error(f"{namespace}/{options.claim} contradicts -n {options.namespace}; give one namespace")
    if options.all_namespaces and options.needs_namespace:
        parser.error("-A does not apply, since a claim or a reservation is in one namespace; use -n")
    if namespace:
        options.namespace, options.all_namespaces = namespace, False
