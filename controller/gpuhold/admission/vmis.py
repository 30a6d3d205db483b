"""The VMI webhook: one `gpus` entry for each unit."""

from collections.abc import Sequence
from copy import deepcopy

from gpuhold.admission.consumers import MIGRATION_LABEL, Claimed, find_claimed, read_references, titles
from gpuhold.admission.review import Admitted, DeniedError, Json, Request, section
from gpuhold.api import kinds
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config


def admit_vmi(view: View, config: Config, request: Request) -> Admitted:
    metadata = request.metadata
    items = find_claimed(view, request.namespace, read_references(metadata))
    if MIGRATION_LABEL in metadata.labels:
        # It would be copied to the launcher, which would then pass for a migration target.
        raise DeniedError(f"a VM that uses {titles(items)} cannot have KubeVirt's label {MIGRATION_LABEL}; remove it")
    _check_classes(view, items)
    for item in items:
        _check_unused(view, item, metadata.name)

    vmi = deepcopy(request.object)
    devices = section(vmi, "spec", "domain", "devices")
    wanted = {
        f"gpuclaim-{number}-{unit}": item.resource for number, item in enumerate(items) for unit in range(item.units)
    }
    gpus: list[Json] = devices.get("gpus") or []
    gpu_names = view.gpu_resource_names(config.resource_names).union(wanted.values())
    own = [each for each in gpus if each.get("name") not in wanted]
    own += (each for each in devices.get("hostDevices") or () if each.get("deviceName") in gpu_names)
    if own:
        raise DeniedError(
            f"the VM uses {titles(items)} and also lists a GPU of its own, {own[0].get('name', '')!r}; remove that "
            "from gpus or hostDevices, in the VM or its instance type, and order every GPU through a claim"
        )
    # Entries under our names are from an earlier pass, or carry the user's display options.
    given = {each["name"]: each for each in gpus}
    devices["gpus"] = [given.get(name, {}) | {"name": name, "deviceName": device} for name, device in wanted.items()]
    return Admitted(vmi)


def _check_classes(view: View, items: Sequence[Claimed]) -> None:
    for item in items:
        if item.gpu_class.spec.mode == "container":
            raise DeniedError(
                f"{item.title}: class {item.gpu_class.name} is for containers; give a VM a passthrough or vgpu class"
            )
        if not view.kubevirt_permits(item.resource):
            raise DeniedError(
                f"{item.title}: KubeVirt's permittedHostDevices omits {item.resource}, so the VM could never start; "
                "ask your administrator to add it",
                provisional=True,
            )
    vgpus = [item for item in items if item.gpu_class.spec.mode == "vgpu"]
    if len({item.gpu_class.name for item in vgpus}) > 1:
        raise DeniedError(f"{titles(vgpus)} are of different vGPU classes, which one VM cannot mix; use one class")


def _check_unused(view: View, item: Claimed, vmi_name: str) -> None:
    user = view.consumers.get(item.claim.consumer_uid) if item.claim else None
    # A VMI of this name is the VM's last run: while it still exists, the API server refuses this one.
    if user and not user.finished and (user.kind, user.name) != (kinds.VMI, vmi_name):
        raise DeniedError(
            f"{item.title} is in use by {user.kind.name} {user.name}; stop that first, or name another claim",
            provisional=True,
        )
