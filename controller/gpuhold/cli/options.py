"""The commands of kubectl-gpu and their flags."""

import textwrap
from argparse import SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, NoReturn

from gpuhold.cli import arguments, claims, classes, doctor, drain, explain, nodes, orders, usage
from gpuhold.cli.output import tell
from gpuhold.flags import duration

_OVERVIEW = """\
examples:
  kubectl gpu classes                               what can I order?
  kubectl gpu claim train --class l40s --count 2    hold two GPUs
  kubectl gpu explain train                         why does it wait?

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

    def command(name: str, run: object, summary: str, *examples: str) -> Callable[..., object]:
        """`run`'s docstring is the command's description."""
        epilog = "examples:\n" + "\n".join(f"  kubectl gpu {name} {example}".rstrip() for example in examples)
        description = textwrap.fill(" ".join((run.__doc__ or summary).split()), 78)
        subparser = commands.add_parser(name, help=summary, description=description, epilog=epilog)
        subparser.set_defaults(run=run)
        _add_common_flags(subparser, "json", "yaml", *["csv"] * (run is usage.run))
        return subparser.add_argument

    _add_tenant_commands(command)
    _add_administrator_commands(command)
    defaults = Namespace(kubeconfig=None, context=None, namespace=None, all_namespaces=False, output=None)
    options = parser.parse_args(given, defaults)
    if not options.command:
        parser.print_help()
        parser.exit()
    if hasattr(options, "claim"):
        _settle_namespace(options, commands.choices[options.command])
    return options


def _add_common_flags(parser: ArgumentParser, *formats: str) -> None:
    # Without defaults, so that they work both before and after the command.
    flag = parser.add_argument_group("as in kubectl", argument_default=SUPPRESS).add_argument
    flag("--kubeconfig", metavar="FILE", help="default: KUBECONFIG, else ~/.kube/config")
    flag("--context", metavar="NAME", help="default: the current context")
    flag("-n", "--namespace", type=arguments.name, metavar="NAME", help="default: the context's namespace")
    flag("-A", "--all-namespaces", action="store_true", help="look in every namespace")
    flag("-o", "--output", type=arguments.word, choices=formats, help="default: text for people")


def _add_tenant_commands(command: Callable[..., Callable[..., object]]) -> None:
    command("classes", classes.run, "what can be ordered, and how much is free", "", "-o json")
    command("claims", claims.run, "claims, their nodes and their users", "", "-A")

    examples = ("train --class l40s --count 2", "train --class l40s --count 8 --wait --timeout 1h")
    flag = command("claim", orders.claim, "order GPUs", *examples)
    flag("claim", type=arguments.claim_name, metavar="NAME")
    flag("--class", dest="class_name", type=arguments.name, required=True, metavar="CLASS", help="see 'classes'")
    flag("--count", type=arguments.count, default=1, metavar="N", help="units, all on one node (default: 1)")
    flag("--node-selector", type=arguments.labels, action="extend", metavar="K=V,...", help="only nodes so labelled")
    flag("--wait", action="store_true", help="queue when GPUs or budget are short, and wait until it is held")
    flag("--timeout", type=duration, metavar="TIME", help="wait, but at most this long, such as 10m")

    flag = command("release", orders.release, "give a claim's GPUs back", "train", "train --wait")
    flag("claim", type=arguments.claim_name, metavar="NAME")
    flag("--wait", action="store_true", help="wait until its pod or VM has ended and the claim is gone")
    flag("--timeout", type=duration, metavar="TIME", help="wait, but at most this long, such as 10m")

    flag = command("explain", explain.run, "why a claim waits, and what would fix it", "train", "train -n acme")
    flag("claim", type=arguments.claim_name, metavar="CLAIM")


def _add_administrator_commands(command: Callable[..., Callable[..., object]]) -> None:
    flag = command("nodes", nodes.run, "how full each node is; one node's cards (administrators)", "", "gpu-1")
    flag("node", type=arguments.node_name, nargs="?", metavar="NAME")

    flag = command("drain-preview", drain.run, "what a drain would do (administrators)", "gpu-1", "gpu-1 gpu-2")
    flag("nodes", type=arguments.node_name, nargs="+", metavar="NODE")

    examples = ("", "--month 2026-12 -o csv", "--from 2026-12-01 --to 2026-12-08 --by claim -n acme")
    flag = command("usage", usage.run, "GPU-hours for invoices (administrators)", *examples)
    flag("--from", dest="start", type=arguments.moment, metavar="DATE", help="included (default: the month's start)")
    flag("--to", dest="end", type=arguments.moment, metavar="DATE", help="not included (default: now)")
    flag("--month", type=arguments.month, metavar="YYYY-MM", help="one whole month, instead of --from and --to")
    flag("--by", type=arguments.groupings, action="extend", metavar="A,B", help="of namespace,class,claim")

    flag = command("doctor", doctor.run, "find faults, each with its fix (administrators)", "", "-o json")
    flag("--binder-namespace", type=arguments.name, metavar="NAME", help="default: wherever the binder's Lease is")


def _settle_namespace(options: Namespace, parser: ArgumentParser) -> None:
    namespace, options.claim = options.claim
    if namespace and options.namespace not in (None, namespace):
        parser.error(f"{namespace}/{options.claim} contradicts -n {options.namespace}; give one namespace")
    if options.all_namespaces and options.run is not explain.run:
        parser.error("-A does not apply, since a claim is in one namespace; use -n")
    if namespace:
        options.namespace, options.all_namespaces = namespace, False
