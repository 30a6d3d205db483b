"""What pods and VMIs have in common: from the annotation to the units that it stands for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gpuhold.admission.review import DeniedError
from gpuhold.api import names
from gpuhold.api.meta import Metadata
from gpuhold.api.references import InvalidReferenceError, Reference, parse_references
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit import claimed
from gpuhold.rules.fit.claimed import Claimed, UnusableError, titles

__all__ = ["MIGRATION_LABEL", "Claimed", "denying", "find_claimed", "read_references", "titles"]

MIGRATION_LABEL = "kubevirt.io/migrationJobUID"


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


def find_claimed(view: View, namespace: str, references: Sequence[Reference], *, by_vm: bool = False) -> list[Claimed]:
    """Refuses what no new consumer may use."""
    find = claimed.find_claimed_by_vm if by_vm else claimed.find_claimed
    with denying():
        return find(view, namespace, references)


@contextmanager
def denying() -> Iterator[None]:
    """Turns the rules' refusal into the webhook's."""
    try:
        yield
    except UnusableError as error:
        raise DeniedError(str(error), provisional=error.provisional, reason=error.reason) from None
