"""kubectl gpu explain"""

from argparse import ArgumentParser, Namespace
from contextlib import suppress

from gpuhold.api import kinds
from gpuhold.api.claims import Claim
from gpuhold.api.kinds import Kind
from gpuhold.api.meta import ObjectRef, object_key
from gpuhold.cli import arguments
from gpuhold.cli.command import Command
from gpuhold.cli.explaining.claims import explain_claim
from gpuhold.cli.explaining.consumers import explain_consumer
from gpuhold.cli.explaining.reservations import explain_reservation
from gpuhold.cli.output import Report
from gpuhold.cli.session import EVERYTHING, NOUNS, CommandError, ForbiddenError, NotServedError, Order, Session, place
from gpuhold.kube.reflector import header_of
from gpuhold.rules.cache.view import View

_IN_A_NAMESPACE = (kinds.CLAIM, kinds.RESERVATION, kinds.ACCOUNT, kinds.POD, kinds.VMI, kinds.VM, kinds.VOLUME_CLAIM)
_POD_MAKERS = ("deployment", "deploy", "statefulset", "sts", "daemonset", "replicaset", "cronjob", "job")


async def run(session: Session, options: Namespace) -> Report:
    """Says why a claim, a reservation, a pod or a VM waits and what would fix it. For a claim or a reservation it also
    lists the pods and VMs that use it or wait for it. Administrators also see each budget that covers it, and the
    nearest nodes with the reason why each does not take it."""
    if options.kind in (None, *NOUNS):
        order = await _order(session, options.claim, options.kind)
        view, sees_all = await _widest_view(session, order.namespace, order.name)
        if isinstance(order, Claim):
            return explain_claim(view, view.claims.get(order.key, order), session.now(), sees_all=sees_all)
        return explain_reservation(view, view.reservations.get(order.key, order), session.now(), sees_all=sees_all)
    namespace, ref = await _find(session, options.kind, options.claim)
    view, sees_all = await _widest_view(session, namespace, options.claim)
    return explain_consumer(view, ref, session.now(), sees_all=sees_all)


async def _order(session: Session, name: str, kind: Kind | None) -> Order:
    try:
        return await session.order(name, kind)
    except CommandError as error:
        # KIND/NAME reads as NAMESPACE/NAME.
        if session.namespace.partition(".")[0] in _POD_MAKERS:
            raise CommandError(f"{error} For a {session.namespace}, name one of its pods: pod/NAME.") from None
        raise


async def _widest_view(session: Session, namespace: str, name: str) -> tuple[View, bool]:
    """And whether it is the whole cluster."""
    with suppress(ForbiddenError):
        # One small question first, so that a tenant does not fill the audit log with refusals.
        await session.probe(kinds.NODE)
        return await session.view(EVERYTHING), True
    # Claims and blocks that the user may not list would seem to be missing.
    await session.named(kinds.CLAIM, name, namespace)
    return await session.namespace_view(namespace, _IN_A_NAMESPACE), False


async def _find(session: Session, kind: Kind, name: str) -> tuple[str, ObjectRef]:
    """With its namespace. Other commands print a VMI without a VM as vm/NAME too."""
    noun = "pod" if kind is kinds.POD else "VM"
    for each in (kind, kinds.VMI) if kind is kinds.VM else (kind,):
        try:
            found = [header_of(raw).namespace for raw in await session.named(each, name, session.namespace)]
        except NotServedError:
            raise CommandError(f"There is no VM {name}: the cluster has no KubeVirt.") from None
        if len(found) > 1:
            raise CommandError(f"{len(found)} namespaces have a {noun} {name}. Choose one with -n.")
        if found:
            return found[0], ObjectRef(each, object_key(found[0], name))
    raise CommandError(f"There is no {noun} {name} in {place(session.namespace)}.")


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "subject", type=arguments.subject, metavar="NAME", help="or reservation/NAME, pod/NAME or vm/NAME"
    )


COMMAND = Command(
    name="explain",
    summary="why a claim, reservation, pod or VM waits, and the fix",
    examples=("train", "train -n acme", "reservation/team", "pod/trainer", "vm/desktop"),
    run=run,
    add_arguments=_add_arguments,
)
