"""What pods and VMIs have in common: from the annotation to the units that it stands for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpuhold.admission.review import DeniedError
from gpuhold.api import names
from gpuhold.api.catalog import GPUClass
from gpuhold.api.claims import Claim
from gpuhold.api.meta import Metadata, object_key
from gpuhold.api.references import InvalidReferenceError, Reference, parse_references
from gpuhold.rules.cache.view import View
from gpuhold.rules.output.wording import units_of

MIGRATION_LABEL = "kubevirt.io/migrationJobUID"
_MOST_NAMED = 8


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


def read_references(metadata: Metadata) -> tuple[Reference, ...]:
    value = metadata.labels.get(names.REFERENCE_LABEL, "")
    if value != "true":
        raise DeniedError(
            f'label {names.REFERENCE_LABEL} is {value!r}; write "true" to use claims, '
            f"or remove it and the annotation {names.CLAIMS_ANNOTATION}"
        )
    try:
        return parse_references(metadata.annotations.get(names.CLAIMS_ANNOTATION, ""))
    except InvalidReferenceError as error:
        raise DeniedError(str(error)) from None


def find_claimed(view: View, namespace: str, references: Sequence[Reference]) -> list[Claimed]:
    """Refuses what no new consumer may use."""
    items = [_claimed(view, namespace, reference) for reference in references]
    totals: Counter[str] = Counter()
    for item in items:
        totals[item.gpu_class.name] += item.units
    for name, units in totals.items():
        if units > (most := view.classes[name].max_count):
            raise DeniedError(
                f"{titles(item for item in items if item.gpu_class.name == name)}: {units_of(units, name)} "
                f"exceed the class's maxCount of {most} for one pod or VM; use fewer",
                provisional=True,
            )
    return items


def _claimed(view: View, namespace: str, reference: Reference) -> Claimed:
    if not reference.claim:
        gpu_class = _class(view, reference.class_name, "a claimTemplate")
        if gpu_class.deleted:
            message = f"a claimTemplate names class {gpu_class.name}, which is being withdrawn; choose another"
            raise DeniedError(message, provisional=True)
        return Claimed(gpu_class, reference.units)
    title = f"claim {reference.claim}"
    claim = view.claims.get(object_key(namespace, reference.claim))
    if not claim:
        message = f"{title} does not exist in namespace {namespace}; create the GPUClaim first, or correct the name"
        raise DeniedError(message, provisional=True)
    if claim.deleted:
        message = f"{title} is being deleted; name another, or order it again once it is gone"
        raise DeniedError(message, provisional=True)
    if claim.origin:
        raise DeniedError(
            f"{title} was made from another consumer's claimTemplate; use a claim or template of your own"
        )
    return Claimed(_class(view, claim.class_name, title), claim.count, claim)


def _class(view: View, name: str, asker: str) -> GPUClass:
    if name not in view.classes:
        message = f"{asker} names class {name}, which does not exist; 'kubectl get gpuclasses' lists them"
        raise DeniedError(message, provisional=True)
    return view.classes[name]
