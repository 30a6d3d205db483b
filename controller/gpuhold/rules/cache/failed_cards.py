"""Running claims whose pod has a card that has failed. They keep their hold, but their tenant is told."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from gpuhold.api.claims import Claim
from gpuhold.rules.cache.overfull import units_by_resource
from gpuhold.rules.cache.view import View


def when_to_tell(
    view: View, node: str, claims: Sequence[Claim], planned: Mapping[str, datetime], now: datetime, grace: timedelta
) -> dict[str, datetime]:
    """By claim key. A card that is gone counts at once. An unhealthy one may only be a device plugin that restarts."""
    running = [claim for claim in claims if claim.consumer_uid and view.is_running(claim)]
    if not running:
        return {}
    report = view.gpu_nodes.get(node)
    gone, unhealthy = (report.pods_on_missing, report.pods_on_unhealthy) if report else (frozenset(), frozenset())
    in_use, moments = units_by_resource(running), {}
    for claim in running:
        pods = {pod.key for pod in view.ungated_pods(claim.consumer_uid)}
        used = in_use[claim.resource] + view.ledger.account(node, claim.resource).raw
        # Unless the host names the pod, any of those that share too few cards may be the one.
        suspect = used > view.supply.served(node, claim.resource) and not (gone or unhealthy)
        if pods & gone or pods & unhealthy or suspect:
            # After a restart, the claim's own condition shows that the grace period was already over.
            moment = now if pods & gone or claim.says_card_failed else now + grace
            moments[claim.key] = min(moment, planned.get(claim.key, moment))
    return moments
