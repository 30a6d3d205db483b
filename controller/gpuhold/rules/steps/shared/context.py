"""What a step is given."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from gpuhold.api.claims import Claim
from gpuhold.api.pods import Consumer
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.fit import search
from gpuhold.rules.fit.demand import Demand
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.output.refusals import DISABLED, Refusal, no_capacity


class Context(Struct, frozen=True):
    """One set, at one moment."""

    view: View
    config: Config
    now: datetime
    claims: tuple[Claim, ...]  # In name order.
    consumers: tuple[Consumer, ...]  # Oldest first.
    # What the earlier steps have put in `Plan.waiting`.
    waiting: Mapping[str, Refusal | None]

    @property
    def live_claims(self) -> list[Claim]:
        """Those that still need a node: a deleted claim does only while it is in use."""
        return [claim for claim in self.claims if not claim.deleted or claim.consumer_uid]

    @property
    def holding_claims(self) -> list[Claim]:
        return [claim for claim in self.claims if claim.holds and (not claim.deleted or claim.consumer_uid)]

    def find_node(self, demand: Demand) -> str | None:
        """A disabled binder finds none."""
        return search.find_node(Trial(self.view), demand) if self.config.enabled else None

    def no_node(self, claims: Sequence[Claim]) -> Refusal:
        return no_capacity(claims) if self.config.enabled else DISABLED
