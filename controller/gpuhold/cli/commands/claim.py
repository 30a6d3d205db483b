"""kubectl gpu claim"""

from argparse import ArgumentParser, Namespace

from rich.text import Text

from gpuhold.api import kinds, names
from gpuhold.api.claims import Claim
from gpuhold.cli import arguments
from gpuhold.cli.command import Command
from gpuhold.cli.ordering import add_timeout, labels_text, order_and_follow, still_waiting
from gpuhold.cli.output import Report
from gpuhold.cli.session import CommandError, Session
from gpuhold.cli.timing import add_times, end_hints
from gpuhold.cli.views.claims import summary
from gpuhold.rules.output.wording import units_of


async def run(session: Session, options: Namespace) -> Report:
    """Orders GPUs, which are then held on one node and billed, running or not, until you release them or
    their time is over. Without --wait, an order that cannot be met now is refused. Repeating an order changes
    nothing."""
    selector = dict(options.node_selector or ())

    def check_same(existing: Claim) -> None:
        has = _described(existing.count, existing.class_name, existing.node_selector)
        if has != _described(options.count, options.class_name, selector):
            raise CommandError(
                f"Claim {existing.name} is for {has} and cannot change. Release it, or choose another name."
            )

    spec = {"className": options.class_name, "count": options.count, "nodeSelector": selector or None}
    latest = await order_and_follow(session, options, kinds.CLAIM, spec, check_same, lambda claim: claim.holds)
    if not latest.holds:
        return Report(summary(latest), [Text(still_waiting(latest, options), "yellow")])
    units = units_of(latest.count, latest.class_name)
    use = (
        f"To use it, give a pod or VM the label {names.REFERENCE_LABEL}=true "
        f"and the annotation {names.CLAIMS_ANNOTATION}={latest.name}"
    )
    return Report(
        summary(latest),
        [f"Claim {latest.name} holds {units} on node {latest.node}."],
        [*end_hints(latest, options), use],
    )


def _described(count: int, class_name: str, selector: dict[str, str]) -> str:
    return units_of(count, class_name) + (f" on nodes with {labels_text(selector)}" if selector else "")


def _add_arguments(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("claim", type=arguments.claim_name, metavar="NAME")
    flag("--class", dest="class_name", type=arguments.name, required=True, metavar="CLASS", help="see 'classes'")
    flag("--count", type=arguments.count, default=1, metavar="N", help="units, all on one node (default: 1)")
    flag("--node-selector", type=arguments.labels, action="extend", metavar="K=V,...", help="only nodes so labelled")
    add_times(parser, "only now; to book GPUs for later, use 'reserve'")
    flag("--wait", action="store_true", help="queue when GPUs or budget are short, and wait until it is held")
    add_timeout(parser)


COMMAND = Command(
    name="claim",
    summary="order GPUs",
    examples=(
        "train --class l40s --count 2",
        "notebook --class l40s --for 8h --idle-timeout 1h",
        "train --class l40s --count 8 --wait --timeout 1h",
    ),
    run=run,
    add_arguments=_add_arguments,
    needs_namespace=True,
)
