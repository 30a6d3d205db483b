"""The conditions that keep pods and VMIs without GPUs away from the webhooks. Only the binder knows the names."""

from collections.abc import Sequence

from msgspec.json import encode

from gpuhold.admission.review import Json
from gpuhold.api import names, shares

_NAME = "asks-for-a-gpu"
_OF_A_POD = (
    "(object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(each, "
    "each.?resources.?limits.orValue({{}}).exists(name, name in {names} || name.startsWith('{prefix}')))"
)
_OF_A_VMI = (
    "(object.?spec.?domain.?devices.?gpus.orValue([]) + object.?spec.?domain.?devices.?hostDevices.orValue([]))"
    ".exists(each, each.?deviceName.orValue('') in {names})"
)
_EXPRESSIONS = {
    f"gpu-pods.{names.GROUP}": _OF_A_POD,
    f"exempt-gpu-pods.{names.GROUP}": _OF_A_POD,
    f"gpu-vmis.{names.GROUP}": _OF_A_VMI,
}


def set_match_conditions(webhooks: Sequence[Json], resource_names: Sequence[str]) -> bool:
    """Beside those that the installation set. Returns whether any has changed."""
    changed = False
    for webhook in webhooks:
        if template := _EXPRESSIONS.get(webhook["name"]):
            expression = template.format(names=encode(resource_names).decode(), prefix=shares.PREFIX)
            ours, present = {"name": _NAME, "expression": expression}, webhook.get("matchConditions") or []
            if ours not in present:
                webhook["matchConditions"] = [*(each for each in present if each["name"] != _NAME), ours]
                changed = True
    return changed
