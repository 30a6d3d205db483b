"""The VMI webhook: one `gpus` entry for each unit.

KubeVirt retries a refused VMI up to 1,000 s later. So a claim that is in use is no reason to refuse: the launcher
waits for it at the gate, as any pod does.
"""

from collections.abc import Collection, Iterator, Sequence

from gpuhold.admission.consumers import MIGRATION_LABEL, Claimed, find_claimed, read_references, titles
from gpuhold.admission.review import Admitted, DeniedError, Json, Request, copied, section
from gpuhold.api import kinds, names
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config


def admit_vmi(view: View, config: Config, request: Request) -> Admitted:
    metadata = request.metadata
    items = find_claimed(view, request.namespace, read_references(metadata), by_vm=True)
    if MIGRATION_LABEL in metadata.labels:
        # It would be copied to the launcher, which would then pass for a migration target.
        raise DeniedError(f"a VM that uses {titles(items)} cannot have KubeVirt's label {MIGRATION_LABEL}; remove it")
    if names.ADDED_CLAIMS_ANNOTATION in metadata.annotations:
        # Its launcher would pass for a copy of an unmodified pod.
        raise DeniedError(f"only the binder sets the annotation {names.ADDED_CLAIMS_ANNOTATION}; remove it")
    wanted = {
        f"gpuclaim-{number}-{unit}": item.resource for number, item in enumerate(items) for unit in range(item.units)
    }
    gpu_names = view.gpu_resource_names(config.resource_names).union(wanted.values())
    domain = (request.object.get("spec") or {}).get("domain") or {}
    _check_devices(domain.get("devices") or {}, items, wanted, gpu_names)
    _check_resources(domain.get("resources") or {}, items, gpu_names)

    vmi = copied(request.object)
    devices = section(vmi, "spec", "domain", "devices")
    # Entries under our names are from an earlier pass, or carry the user's display options.
    given = {each["name"]: each for each in devices.get("gpus") or ()}
    devices["gpus"] = [given.get(name, {}) | {"name": name, "deviceName": device} for name, device in wanted.items()]
    return Admitted(vmi, tuple(_claims_in_use(view, items, metadata.name)))


def _check_devices(devices: Json, items: Sequence[Claimed], ours: Collection[str], gpu_names: Collection[str]) -> None:
    own = [each for each in devices.get("gpus") or () if each.get("name") not in ours]
    own += (each for each in devices.get("hostDevices") or () if each.get("deviceName") in gpu_names)
    if own:
        raise DeniedError(
            f"the VM uses {titles(items)} and also lists a GPU of its own, {own[0].get('name', '')!r}; remove that "
            "from gpus or hostDevices, in the VM or its instance type, and order every GPU through a claim"
        )


def _check_resources(resources: Json, items: Sequence[Claimed], gpu_names: Collection[str]) -> None:
    """KubeVirt copies these over what it counts for the `gpus` entries, so even a 0 would change the launcher."""
    places = [
        f"{name} in domain.resources.{side}"
        for side in ("limits", "requests")
        for name in resources.get(side) or ()
        if name in gpu_names
    ]
    if places:
        raise DeniedError(
            f"the VM uses {titles(items)} and also has {' and '.join(places)}; remove that, since the claimed GPUs "
            "are filled in, and order every GPU through a claim"
        )


def _claims_in_use(view: View, items: Sequence[Claimed], vmi_name: str) -> Iterator[str]:
    for item in items:
        user = view.consumers.get(item.claim.consumer_uid) if item.claim else None
        # A VMI of this name is the VM's last run.
        if user and not user.finished and (user.kind, user.name) != (kinds.VMI, vmi_name):
            yield f"{item.title} is in use by {user.kind.name} {user.name}; the VM starts when that has ended"
