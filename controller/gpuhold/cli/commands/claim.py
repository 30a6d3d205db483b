"""kubectl gpu claim"""

from argparse import ArgumentParser, Namespace

from rich.text import Text

from gpuhold.api import kinds, names
from gpuhold.api.claims import Claim, decode_claim
from gpuhold.cli import arguments
from gpuhold.cli.command import Command
from gpuhold.cli.ordering import RefusedError, add_timeout, follow, send, time_to_wait, wants_to_wait
from gpuhold.cli.output import Report, some, tell
from gpuhold.cli.session import CommandError, Session
from gpuhold.cli.views.claims import summary
from gpuhold.rules.output.wording import units_of

_NO_ANSWER = "the binder has not answered yet"


async def run(session: Session, options: Namespace) -> Report:
    """Orders GPUs, which are then held on one node and billed, running or not, until you release them. Without
    --wait, an order that cannot be met now is refused. Repeating an order changes nothing."""
    waits = wants_to_wait(options)
    order = await _order(session, options, queue=waits)
    billed = _billing(order.namespace, order.name)
    session.afterword.text = f"The order stands, and {billed}"
    told: set[str] = set()

    def is_settled(found: Claim) -> bool:
        if waits and found.waiting and not found.holds and found.waiting.message not in told:
            told.add(found.waiting.message)
            tell(f"Waiting ({found.waiting.reason}): {found.waiting.message}", "yellow")
        return found.holds or bool(found.deleted) or bool(found.waiting and not waits)

    latest = await follow(session, order, is_settled, time_to_wait(options))
    if not latest or latest.deleted:
        session.afterword.text = ""
        raise CommandError(f"Claim {order.name} was released before it was held.")
    units = units_of(latest.count, latest.class_name)
    if latest.holds:
        use = (
            f"To use it, give a pod or VM the label {names.REFERENCE_LABEL}=true "
            f"and the annotation {names.CLAIMS_ANNOTATION}={latest.name}"
        )
        return Report(summary(latest), [f"Claim {latest.name} holds {units} on node {latest.node}."], [use])
    cause = latest.waiting.message if latest.waiting else _NO_ANSWER
    state = f"Claim {latest.name} is ordered but not held: {cause}."
    if waits:
        raise CommandError(f"Timed out. {state}")
    return Report(summary(latest), [Text(f"{state} It {billed}", "yellow")])


async def _order(session: Session, options: Namespace, *, queue: bool) -> Claim:
    name, selector = options.claim, dict(options.node_selector or ())
    if existing := await _existing(session, options):
        return existing
    # The webhook would queue a mistyped class for ever.
    classes = (await session.view([kinds.CLASS])).classes
    if options.class_name not in classes:
        raise CommandError(f"There is no class {options.class_name}. The catalog has: {some(classes) or 'nothing'}.")
    body = {
        "apiVersion": kinds.CLAIM.api_version,
        "kind": kinds.CLAIM.name,
        "metadata": {"name": name, "annotations": {names.WAIT_ANNOTATION: "true"} if queue else {}},
        "spec": {"className": options.class_name, "count": options.count, "nodeSelector": selector or None},
    }
    path = kinds.CLAIM.path(session.namespace)
    session.afterword.text = f"The order may have arrived, and then {_billing(session.namespace, name)}"
    try:
        return decode_claim(await send(session, "POST", path, body, f"Claim {name} was not ordered"))
    except RefusedError as error:
        # An earlier try may have arrived, though its answer did not.
        if error.status == 409 and (existing := await _existing(session, options)):
            return existing
        session.afterword.text = ""
        raise


async def _existing(session: Session, options: Namespace) -> Claim | None:
    name = options.claim
    wanted = _described(options.count, options.class_name, dict(options.node_selector or ()))
    for existing in await session.claims(session.namespace, name):
        session.afterword.text = ""
        if existing.deleted:
            raise CommandError(f"Claim {name} is still being released. Wait for that, or choose another name.")
        if (has := _described(existing.count, existing.class_name, existing.node_selector)) != wanted:
            raise CommandError(f"Claim {name} is for {has} and cannot change. Release it, or choose another name.")
        return existing
    return None


def _billing(namespace: str, name: str) -> str:
    return f"is billed once it is held; 'kubectl gpu release {name} -n {namespace}' withdraws it."


def _described(count: int, class_name: str, selector: dict[str, str]) -> str:
    labels = ",".join(f"{key}={value}" for key, value in sorted(selector.items()))
    return units_of(count, class_name) + (f" on nodes with {labels}" if labels else "")


def _add_arguments(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("claim", type=arguments.claim_name, metavar="NAME")
    flag("--class", dest="class_name", type=arguments.name, required=True, metavar="CLASS", help="see 'classes'")
    flag("--count", type=arguments.count, default=1, metavar="N", help="units, all on one node (default: 1)")
    flag("--node-selector", type=arguments.labels, action="extend", metavar="K=V,...", help="only nodes so labelled")
    flag("--wait", action="store_true", help="queue when GPUs or budget are short, and wait until it is held")
    add_timeout(parser)


COMMAND = Command(
    name="claim",
    summary="order GPUs",
    examples=("train --class l40s --count 2", "train --class l40s --count 8 --wait --timeout 1h"),
    run=run,
    add_arguments=_add_arguments,
    needs_namespace=True,
)
