"""PodDisruptionBudgets."""

from msgspec.json import decode

from gpuhold.api import kinds
from gpuhold.api.meta import Metadata, Object, Wire
from gpuhold.api.scheduling import LabelSelector


class DisruptionBudget(Object, kw_only=True, frozen=True):
    kind = kinds.DISRUPTION_BUDGET
    selector: LabelSelector


class _Spec(Wire, frozen=True):
    selector: LabelSelector | None = None


class _DisruptionBudget(Wire, frozen=True):
    metadata: Metadata
    spec: _Spec = _Spec()


def decode_disruption_budget(raw: bytes) -> DisruptionBudget | None:
    """None for one without a selector, which selects no pod. An empty selector selects them all."""
    wire = decode(raw, type=_DisruptionBudget)
    selector = wire.spec.selector
    return None if selector is None else DisruptionBudget(**wire.metadata.identity(), selector=selector)
