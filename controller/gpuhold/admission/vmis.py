"""The VMI webhook: one `gpus` entry for each unit."""

from collections.abc import Sequence
from copy import deepcopy

from gpuhold.admission.consumers import MIGRATION_LABEL, Share, find_shares, read_references, titles
from gpuhold.admission.review import Admitted, DeniedError, Json, Request, section
from gpuhold.api import kinds
from gpuhold.rules.policy import Policy
from gpuhold.rules.store import Store


def admit_vmi(store: Store, policy: Policy, request: Request) -> Admitted:
    metadata = request.metadata
    shares = find_shares(store, request.namespace, read_references(metadata))
    if MIGRATION_LABEL in metadata.labels:
        # It would be copied to the launcher, which would then pass for a migration target.
        raise DeniedError(f"a VM that uses {titles(shares)} cannot have KubeVirt's label {MIGRATION_LABEL}; remove it")
    _check_classes(store, shares)
    for share in shares:
        _check_unused(store, share, metadata.name)

    vmi = deepcopy(request.object)
    devices = section(vmi, "spec", "domain", "devices")
    wanted = {
        f"gpuclaim-{item}-{unit}": share.resource for item, share in enumerate(shares) for unit in range(share.units)
    }
    gpus: list[Json] = devices.get("gpus") or []
    gpu_names = store.gpu_resource_names(policy.resource_names).union(wanted.values())
    own = [each for each in gpus if each.get("name") not in wanted]
    own += (each for each in devices.get("hostDevices") or () if each.get("deviceName") in gpu_names)
    if own:
        raise DeniedError(
            f"the VM uses {titles(shares)} and also lists a GPU of its own, {own[0].get('name', '')!r}; remove that "
            "from gpus or hostDevices, in the VM or its instance type, and order every GPU through a claim"
        )
    # Entries under our names are from an earlier pass, or carry the user's display options.
    given = {each["name"]: each for each in gpus}
    devices["gpus"] = [given.get(name, {}) | {"name": name, "deviceName": device} for name, device in wanted.items()]
    return Admitted(vmi)


def _check_classes(store: Store, shares: Sequence[Share]) -> None:
    for share in shares:
        if share.gpu_class.spec.mode == "container":
            raise DeniedError(
                f"{share.title}: class {share.gpu_class.name} is for containers; give a VM a passthrough or vgpu class"
            )
        if not store.kubevirt_permits(share.resource):
            raise DeniedError(
                f"{share.title}: KubeVirt's permittedHostDevices omits {share.resource}, so the VM could never start; "
                "ask your administrator to add it",
                provisional=True,
            )
    vgpus = [share for share in shares if share.gpu_class.spec.mode == "vgpu"]
    if len({share.gpu_class.name for share in vgpus}) > 1:
        raise DeniedError(f"{titles(vgpus)} are of different vGPU classes, which one VM cannot mix; use one class")


def _check_unused(store: Store, share: Share, vmi_name: str) -> None:
    user = store.consumers.get(share.claim.consumer_uid) if share.claim else None
    # A VMI of this name is the VM's last run: while it still exists, the API server refuses this one.
    if user and not user.finished and (user.kind, user.name) != (kinds.VMI, vmi_name):
        raise DeniedError(
            f"{share.title} is in use by {user.kind.name} {user.name}; stop that first, or name another claim",
            provisional=True,
        )
