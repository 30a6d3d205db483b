"""What the operator decides with the binder's flags."""

from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True)
class Config:
    enabled: bool = True
    grace: timedelta = timedelta(minutes=5)
    namespace: str = "gpuhold-system"
    resource_names: tuple[str, ...] = ()
    raw_requests: str = "allowed"
    # The leader's term, which its writes carry as their field manager.
    term: str = "gpu-binder"
