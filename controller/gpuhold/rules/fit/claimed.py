"""The units that a new consumer's references stand for. The webhooks ask, and so does the binder for a refused VM."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpuhold.api.catalog import GPUClass
from gpuhold.api.claims import Claim
from gpuhold.api.meta import object_key
from gpuhold.api.names import Reason
from gpuhold.api.references import Reference
from gpuhold.rules.cache.view import View
from gpuhold.rules.output.wording import IS_A_BLOCK, units_of

_MOST_NAMED = 8


class UnusableError(Exception):
    """`provisional` marks a cause that can go away without a change to the consumer."""

    def __init__(self, message: str, *, provisional: bool = False, reason: Reason | None = None) -> None:
        super().__init__(message)
        self.provisional = provisional
        self.reason = reason


class TooManyError(UnusableError):
    """More units of one class than its maxCount."""


class Claimed(NamedTuple):
    """The units that one item of the annotation stands for. `claim` is None for a template."""

    gpu_class: GPUClass
    units: int
    claim: Claim | None = None

    @property
    def resource(self) -> str:
        """A hold can still be under its class's former name."""
        return self.claim.resource if self.claim and self.claim.holds else self.gpu_class.resource

    @property
    def title(self) -> str:
        return f"claim {self.claim.name}" if self.claim else f"the claimTemplate of class {self.gpu_class.name}"


def titles(items: Iterable[Claimed]) -> str:
    distinct = list(dict.fromkeys(item.title for item in items))
    return " and ".join(distinct[:_MOST_NAMED]) + (" and others" if len(distinct) > _MOST_NAMED else "")


def find_claimed(view: View, namespace: str, references: Sequence[Reference]) -> list[Claimed]:
    """Refuses what no new consumer may use."""
    items = [_claimed(view, namespace, reference) for reference in references]
    totals: Counter[str] = Counter()
    for item in items:
        totals[item.gpu_class.name] += item.units
    for name, units in totals.items():
        if units > (most := view.classes[name].max_count):
            raise TooManyError(
                f"{titles(item for item in items if item.gpu_class.name == name)}: {units_of(units, name)} "
                f"exceed the class's maxCount of {most} for one pod or VM; use fewer",
                provisional=True,
                reason=Reason.MAX_COUNT,
            )
    return items


def find_claimed_by_vm(view: View, namespace: str, references: Sequence[Reference]) -> list[Claimed]:
    """Also refuses what only a pod may use."""
    items = find_claimed(view, namespace, references)
    for item in items:
        if item.gpu_class.spec.mode == "container":
            raise UnusableError(
                f"{item.title}: class {item.gpu_class.name} is for containers; give a VM a passthrough or vgpu class"
            )
        if not view.kubevirt_permits(item.resource):
            raise UnusableError(
                f"{item.title}: KubeVirt's permittedHostDevices omits {item.resource}, so the VM could never start; "
                "ask your administrator to add it",
                provisional=True,
            )
    vgpus = [item for item in items if item.gpu_class.spec.mode == "vgpu"]
    if len({item.gpu_class.name for item in vgpus}) > 1:
        raise UnusableError(f"{titles(vgpus)} are of different vGPU classes, which one VM cannot mix; use one class")
    return items


def _claimed(view: View, namespace: str, reference: Reference) -> Claimed:
    if not reference.claim:
        gpu_class = _class(view, reference.class_name, "a claimTemplate")
        if gpu_class.deleted:
            message = f"a claimTemplate names class {gpu_class.name}, which is being withdrawn; choose another"
            raise UnusableError(message, provisional=True, reason=Reason.CLASS_DELETED)
        return Claimed(gpu_class, reference.units)
    title = f"claim {reference.claim}"
    claim = view.claims.get(object_key(namespace, reference.claim))
    if not claim:
        message = f"{title} does not exist in namespace {namespace}; create the GPUClaim first, or correct the name"
        raise UnusableError(message, provisional=True, reason=Reason.CLAIM_MISSING)
    if claim.deleted:
        message = f"{title} is being deleted; name another, or order it again once it is gone"
        raise UnusableError(message, provisional=True, reason=Reason.CLAIM_MISSING)
    if claim.expired:
        raise UnusableError(
            f"{title} has expired; delete it and order anew, or name another", provisional=True, reason=Reason.EXPIRED
        )
    if claim.reservation:
        raise UnusableError(f"{title} {IS_A_BLOCK}")
    if claim.origin:
        raise UnusableError(
            f"{title} was made from another consumer's claimTemplate; use a claim or template of your own"
        )
    return Claimed(_class(view, claim.class_name, title), claim.count, claim)


def _class(view: View, name: str, asker: str) -> GPUClass:
    if name not in view.classes:
        message = f"{asker} names class {name}, which does not exist; 'kubectl get gpuclasses' lists them"
        raise UnusableError(message, provisional=True, reason=Reason.CLASS_NOT_FOUND)
    return view.classes[name]
