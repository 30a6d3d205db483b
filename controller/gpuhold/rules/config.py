"""What the operator decides with the binder's flags."""

from dataclasses import dataclass
from datetime import timedelta

from gpuhold.api import names, usage


@dataclass(frozen=True)
class Config:
    enabled: bool = True
    grace: timedelta = timedelta(minutes=5)
    namespace: str = "gpuhold-system"
    resource_names: tuple[str, ...] = ()
    raw_requests: str = names.ALLOWED
    publish_shares: bool = True
    protect_nodes: bool = True
    usage_period: str = usage.NO_PERIODS
    # The keys of the namespace labels that usage records carry.
    usage_labels: tuple[str, ...] = ()
    # The leader's term, which its writes carry as their field manager.
    term: str = "gpu-binder"

    @property
    def is_on_demand(self) -> bool:
        return self.publish_shares and self.raw_requests == names.ON_DEMAND
