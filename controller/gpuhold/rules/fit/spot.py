"""What a new pod with the spot priority must pass. It applies only in on-demand mode."""

from collections.abc import Iterable, Mapping

from gpuhold.api import names
from gpuhold.api.catalog import GPUClass
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.claimed import UnusableError

_REMOVE = f"remove priorityClassName {names.SPOT_PRIORITY_CLASS}"


def check_spot(view: View, namespace: str, labels: Mapping[str, str], classes: Iterable[GPUClass]) -> None:
    if labels.get(names.RESERVATION_LABEL, names.NO_RESERVATION).lower() != names.NO_RESERVATION:
        raise UnusableError(f"a spot pod draws on no reservation; {_REMOVE}, or the label {names.RESERVATION_LABEL}")
    for gpu_class in classes:
        if not gpu_class.spec.spot:
            message = f"class {gpu_class.name} sells no spot GPUs; choose another class, or {_REMOVE}"
            raise UnusableError(message, provisional=True)
    if budget := view.disruption_budget_of(namespace, labels):
        message = (
            f"PodDisruptionBudget {budget.name} selects this spot pod, so the scheduler would preempt other pods in "
            f"its place; change its selector, or {_REMOVE}"
        )
        raise UnusableError(message, provisional=True)


def pinned_spot_error() -> UnusableError:
    return UnusableError(
        f"a spot pod holds nothing, so it can name only claimTemplates, of one class for each resource; {_REMOVE}"
    )
