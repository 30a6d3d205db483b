"""Claims that one VM or consumer names belong on one node. Sets that share a claim are one set."""

from dataclasses import dataclass

from gpuhold.api import kinds
from gpuhold.api.claims import Claim
from gpuhold.api.meta import Subject
from gpuhold.api.pods import Consumer
from gpuhold.rules.store import Store


@dataclass(slots=True)
class ClaimSet:
    claims: list[Claim]  # In name order.
    consumers: list[Consumer]  # Oldest first.
    # Everything that was passed on the way, including claims that are named but do not exist.
    subjects: list[Subject]


def find_set(store: Store, start: Subject) -> ClaimSet:
    subjects = [start]
    seen = {start}
    claims: list[Claim] = []
    consumers: list[Consumer] = []
    for subject in subjects:
        found = store.objects[subject.kind].get(subject.key)
        if subject.kind is kinds.CLAIM:
            neighbours = list(store.named_by[subject.key])
            if found:
                claims.append(found)
        else:
            neighbours = [Subject(kinds.CLAIM, key) for key in store.naming.get(subject, ())]
            if neighbours and isinstance(found, Consumer):
                consumers.append(found)
        subjects += (each for each in neighbours if each not in seen)
        seen.update(neighbours)
    claims.sort(key=lambda claim: claim.key)
    consumers.sort(key=lambda consumer: (consumer.created, consumer.key))
    return ClaimSet(claims, consumers, subjects)
