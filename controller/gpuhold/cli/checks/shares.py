"""The doctor's checks of what reservations and on-demand pods depend on: shares, and the webhooks that add them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from msgspec.json import decode

from gpuhold.admission.match_conditions import set_match_conditions
from gpuhold.api import kinds, names
from gpuhold.api.shares import parse_share
from gpuhold.cli.checks.findings import RUN_INSTALL, Finding, Level, Problem, findings_of
from gpuhold.cli.checks.installation import binder_namespace
from gpuhold.cli.output import plural, some
from gpuhold.cli.session import FLEET, Session
from gpuhold.cli.views.occupancy import binder_config, setting
from gpuhold.rules.cache.node_marks import wanted_shares
from gpuhold.rules.cache.view import View

T = TypeVar("T")

VIEW_KINDS = (*FLEET, kinds.RESERVATION)
_READ_THE_LOG = "check that a binder leads, and cure what its log names"
# A share is withdrawn for a second when it changes under waiting pods.
_FURTHER_LOOKS, _PAUSE = 3, 1.3


def needs_shares(view: View) -> bool:
    return bool(view.reservations) or view.cluster_settings.raw_requests == names.ON_DEMAND


def check_reservations(view: View) -> list[Finding]:
    return findings_of(
        "reservations", _soft_holds(view), f"{plural(len(view.reservations), 'reservation')}; none is open to raw pods"
    )


def _soft_holds(view: View) -> Iterator[Problem]:
    if view.reservations and view.cluster_settings.raw_requests == names.ALLOWED:
        keys = tuple(sorted(view.reservations))
        message = f"raw requests are allowed, so no hold is firm, and any pod can take the GPUs of {some(keys)}"
        fix = (
            f"cure what the check 'workloads' names, then set binder_raw_resource_names to {names.ON_DEMAND} and "
            f"{RUN_INSTALL}; an external binder needs --gpu-raw-resource-names={names.ON_DEMAND}"
        )
        yield Problem(Level.WARNING, message, fix, keys)


async def check_shares(session: Session, view: View, namespace: str | None) -> list[Finding]:
    if not view.cluster_settings.publishes_shares:
        return findings_of("shares", unpublished(view), "none are published, and none are needed")

    async def look() -> set[tuple[str, str]]:
        # A budget that is suspended or out of hours withdraws its namespaces' shares.
        return wrong_shares(await session.view((*VIEW_KINDS, kinds.NAMESPACE, kinds.BUDGET, kinds.ACCOUNT)))

    problems = [*await _missing_right(session, view, namespace)]
    if wrong := await _lasting(await look(), look):
        message = "a share is missing or wrong, so pods cannot start there, or can take held GPUs: " + some(
            f"{share} on {node}" for node, share in wrong
        )
        fix = RUN_INSTALL if problems else f"the binder restores shares by itself; {_READ_THE_LOG}"
        problems.append(Problem(Level.FAULT, message, fix, tuple(sorted({node for node, _ in wrong}))))
    if stale := await _lasting(await _stale_webhooks(session), lambda: _stale_webhooks(session)):
        message = (
            f"the match condition lacks the GPU resource names, so GPU pods may be refused or stay raw: {some(stale)}"
        )
        fix = f"the binder writes them by itself; {_READ_THE_LOG}. If it may not patch the webhooks, {RUN_INSTALL}"
        problems.append(
            Problem(Level.FAULT if needs_shares(view) else Level.WARNING, message, fix, tuple(sorted(stale)))
        )
    return findings_of("shares", problems, "every Node has those that it should, and the webhooks know the GPUs' names")


def unpublished(view: View) -> Iterator[Problem]:
    # Where no binder has led yet, the check of the leader says so.
    if needs_shares(view) and setting(view, "term"):
        message = "the binder publishes no shares, so no pod can use a reservation or run on demand"
        external = "start an external binder without --publish-shares=false"
        fix = f"set binder_publish_shares to true and {RUN_INSTALL}, or {external}"
        yield Problem(Level.FAULT, message, fix, tuple(sorted(view.reservations)))


def wrong_shares(view: View) -> set[tuple[str, str]]:
    """Each with its node."""
    config, wrong = binder_config(view), set()
    # Only the leader knows on which node it has withdrawn the spot share for such a pod.
    may_reclaim = any(pod.unschedulable and not (pod.node or pod.gated or pod.is_spot) for pod in view.pods.values())
    for name, node in view.nodes.items():
        wanted = wanted_shares(view, config, name)
        if may_reclaim:
            wanted = {
                share: units for share, units in wanted.items() if share in node.shares or not parse_share(share).spot
            }
        wrong |= {(name, share) for share in wanted | node.shares if wanted.get(share) != node.shares.get(share)}
    return wrong


async def _lasting(found: set[T], look_again: Callable[[], Awaitable[set[T]]]) -> set[T]:
    """A working binder is a moment behind, so only what stays wrong counts."""
    for _ in range(_FURTHER_LOOKS):
        if found:
            await asyncio.sleep(_PAUSE)
            found = found & await look_again()
    return found


async def _missing_right(session: Session, view: View, given: str | None) -> list[Problem]:
    namespace = await binder_namespace(session, given)
    if not namespace:
        return []
    user = f"system:serviceaccount:{namespace}:gpu-binder"
    if await session.may_patch_status(user, "system:serviceaccounts", kinds.NODE):
        return []
    message = "the binder may not patch nodes/status, so it cannot publish shares"
    return [Problem(Level.FAULT if needs_shares(view) else Level.WARNING, message, RUN_INSTALL)]


async def _stale_webhooks(session: Session) -> set[str]:
    """Those whose conditions the binder would change."""
    listed = (await session.view([kinds.SETTINGS])).cluster_settings.values.get("resourceNames")
    found = [decode(raw) for raw in await session.named(kinds.WEBHOOKS, names.WEBHOOKS_NAME)]
    hooks = [hook for configuration in found for hook in configuration.get("webhooks", ())]
    return {hook["name"] for hook in hooks if listed is not None and set_match_conditions([hook], listed.split(","))}
