"""What a step is given."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from gpuhold.api.claims import Claim
from gpuhold.api.pods import Consumer
from gpuhold.rules.cache.sets import ClaimSet
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.fit import search
from gpuhold.rules.fit.demand import Demand
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.fit.volumes import volumes_of_users
from gpuhold.rules.output.refusals import DISABLED, Refusal, no_capacity, no_room_near_volumes


class Context(Struct, frozen=True):
    """One set, at one moment."""

    view: View
    config: Config
    now: datetime
    claims: tuple[Claim, ...]  # In name order.
    # Those that still need a node. A deleted claim does only while it is in use, and a tentative block is left to its
    # reservation.
    live_claims: tuple[Claim, ...]
    # Of those, the Bound and Attached ones.
    holding_claims: tuple[Claim, ...]
    consumers: tuple[Consumer, ...]  # Oldest first.
    # What the earlier steps have put in `Plan.waiting`.
    waiting: Mapping[str, Refusal | None]

    def find_node(self, demand: Demand) -> str | None:
        """A disabled binder finds none."""
        return search.find_node(Trial(self.view), demand) if self.config.enabled else None

    def no_node(self, claims: Sequence[Claim]) -> Refusal:
        if not self.config.enabled:
            return DISABLED
        if any(not claim.is_order and volumes_of_users(self.view, claim) for claim in claims):
            return no_room_near_volumes(claims)
        return no_capacity(claims, self.view.closing_taints(claims[0].class_name))


def context_of(view: View, config: Config, claim_set: ClaimSet, now: datetime) -> Context:
    live = tuple(
        each
        for each in claim_set.claims
        if view.is_in_use(each) or not (each.deleted or each.expired or view.is_tentative(each))
    )
    holding = tuple(claim for claim in live if claim.holds)
    return Context(view, config, now, claim_set.claims, live, holding, claim_set.consumers, waiting={})
