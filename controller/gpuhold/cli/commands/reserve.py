"""kubectl gpu reserve"""

from argparse import ArgumentParser, Namespace

from rich.text import Text

from gpuhold.api import kinds
from gpuhold.api.reservations import Reservation, ReservationPhase
from gpuhold.api.scheduling import LabelSelector
from gpuhold.cli import arguments
from gpuhold.cli.command import Command
from gpuhold.cli.ordering import add_timeout, labels_text, order_and_follow, still_waiting
from gpuhold.cli.output import Report, stamp
from gpuhold.cli.session import CommandError, Session
from gpuhold.cli.timing import add_times, end_hints
from gpuhold.cli.views.reservations import scale_command, summary
from gpuhold.rules.output.wording import blocks_of


async def run(session: Session, options: Namespace) -> Report:
    """Reserves GPUs for the namespace's pods and VMs, which need no change to use them. It holds --replicas blocks,
    each of --count units on one node: all of them or none. They are billed, running or not, until you release them
    or their time is over. With --from they are booked for later, and billed from then. Without --wait, an order that
    cannot be met is refused. Repeating an order changes nothing."""
    wanted = Reservation(
        key="",
        name=options.claim,
        class_name=options.class_name,
        count=options.count,
        replicas=options.replicas,
        node_selector=dict(options.node_selector or ()),
        pod_selector=LabelSelector(dict(options.pod_selector or ())),
    )
    spec = {
        "className": wanted.class_name,
        "count": wanted.count,
        "replicas": wanted.replicas,
        "nodeSelector": wanted.node_selector or None,
        "podSelector": {"matchLabels": wanted.pod_selector.match_labels} if options.pod_selector else None,
    }
    latest = await order_and_follow(
        session, options, kinds.RESERVATION, spec, lambda existing: _check_same(existing, wanted), _is_held
    )
    if not _is_held(latest):
        return Report(summary(latest), [Text(still_waiting(latest, options), "yellow")])
    blocks, hints = blocks_of(latest.replicas, latest), end_hints(latest, options)
    if latest.status.phase is ReservationPhase.SCHEDULED and (start := latest.lifetime.start_at):
        booked = f"Reservation {latest.name} is booked: {blocks}, held and billed from {start:%A} {stamp(start)}."
        return Report(summary(latest), [booked], hints)
    gpu_class = (await session.view([kinds.CLASS])).classes.get(latest.class_name)
    labels = labels_text(latest.pod_selector.match_labels)
    use = (
        f"New pods and VMs in namespace {latest.namespace}{labels and f' with {labels}'} use it if they ask for "
        f"up to {latest.count} of {gpu_class.resource if gpu_class else 'its GPUs'}. Running ones do after a restart."
    )
    return Report(summary(latest), [f"Reservation {latest.name} holds {blocks}."], [*hints, use])


def _is_held(reservation: Reservation) -> bool:
    """Or booked, since nobody waits at a prompt for next week."""
    status = reservation.status
    if status.phase is ReservationPhase.SCHEDULED:
        return reservation.booked_blocks >= reservation.replicas and not reservation.waiting
    return status.phase is ReservationPhase.ACTIVE and status.replicas >= reservation.replicas


def _check_same(existing: Reservation, wanted: Reservation) -> None:
    def fixed(each: Reservation) -> object:
        return each.class_name, each.count, each.node_selector

    nodes = labels_text(existing.node_selector)
    has = f"Reservation {existing.name} is for {blocks_of(existing.replicas, existing)}"
    if fixed(existing) != fixed(wanted):
        has += nodes and f" on nodes with {nodes}"
        raise CommandError(f"{has}; class, count and nodes cannot change. Release it, or choose another name.")
    if existing.replicas != wanted.replicas:
        raise CommandError(f"{has}. To change that, run {scale_command(existing, wanted.replicas)}.")
    if existing.pod_selector != wanted.pod_selector:
        edit = f"kubectl edit gpureservation {existing.name} -n {existing.namespace}"
        raise CommandError(f"Reservation {existing.name} has another podSelector. To change that, run '{edit}'.")


def _add_arguments(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("claim", type=arguments.reservation_name, metavar="NAME")
    flag("--class", dest="class_name", type=arguments.name, required=True, metavar="CLASS", help="see 'classes'")
    flag("--count", type=arguments.count, default=1, metavar="N", help="units of a block; a pod's most (default: 1)")
    flag("--replicas", type=arguments.replicas, default=1, metavar="N", help="blocks, on any nodes (default: 1)")
    flag("--node-selector", type=arguments.labels, action="extend", metavar="K=V,...", help="only nodes so labelled")
    flag("--pod-selector", type=arguments.labels, action="extend", metavar="K=V,...", help="only pods so labelled")
    add_times(parser, "book it from then; needs an end, and a budget with maxAdvance")
    flag("--wait", action="store_true", help="queue when GPUs or budget are short, and wait until it is held")
    add_timeout(parser)


COMMAND = Command(
    name="reserve",
    summary="reserve GPUs on many nodes for unmodified pods",
    examples=(
        "team --class l40s --replicas 6",
        "train --class h100 --count 8 --replicas 4 --wait --timeout 1h",
        "next --class h100 --count 8 --from monday --for 2w",
    ),
    run=run,
    add_arguments=_add_arguments,
    needs_namespace=True,
)
