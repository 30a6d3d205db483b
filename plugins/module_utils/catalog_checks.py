"""Find where the classes of one resource name do not fit its sellers, and say what to do. No I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

from .catalog_classes import resource_of
from .catalog_hardware import agreed, as_entry, differs
from .catalog_offers import Offer
from .catalog_survey import Seller
from .gpuhold_host.api_client import Json
from .manifests import DefinitionError

NAMES_SHOWN = 3


def check_overlaps(classes: Sequence[Json], listed: Collection[str], sellers: Sequence[Seller]) -> None:
    """A node that two classes have takes new holds of neither."""
    for pair in combinations(sorted(classes, key=lambda item: item["metadata"]["name"] not in listed), 2):
        first, second = (item["metadata"]["name"] for item in pair)
        shared = [each for each in sellers if first in listed and _is_shared(each, *pair)]
        if not shared:
            continue
        fix = "Give them node_selectors or hardware that tell their nodes apart"
        if pair[1]["metadata"].get("deletionTimestamp"):
            fix = (
                f"{second} is being removed, but has those nodes until its last claim ends. Release its claims first, "
                f"or give {first} a node_selector for other nodes"
            )
        elif second not in listed:
            fix = (
                f"List it under the name {second} to replace that class, list both with node_selectors or hardware "
                f"that tell their nodes apart, or end its claims and list it with state: absent"
            )
        raise DefinitionError(
            f"The class {first} overlaps the {'listed' if second in listed else 'published'} class {second}: both "
            f"would sell {resource_of(pair[0])} on {_names(shared)}, so neither could. {fix}. Nothing was changed."
        )


def misfits(resource: str, classes: Sequence[Json], sellers: Sequence[Seller]) -> Iterator[str]:
    """Published classes keep what they have, so say where the hosts have outgrown them."""
    for item in classes:
        name, hardware = item["metadata"]["name"], item["spec"].get("hardware")
        selected = [each for each in sellers if each.is_selected_by(item)]
        served = [each for each in selected if each.serves(item)]
        offers = {offer for each in served for offer in each.offers}
        sorts = {as_entry(sort): sort for each in served if (sort := agreed([each.reported]))}
        apart = any(differs(sort, each.reported) for sort in sorts.values() for each in served)
        if len(offers) > 1 or (apart and not hardware):
            how = f"hardware: {' or '.join(sorted(sorts))}, or " if apart else ""
            yield (
                f"Class {name} sells {_titles(offers) if len(offers) > 1 else 'different hardware'} as one. "
                f"List it in catalog_classes with {how}a node_selector that picks one of them."
            )
        if unknown := [each for each in selected if each not in served and not each.has_other_hardware_than(item)]:
            yield (
                f"Class {name} takes no new holds on {_names(unknown)}, whose GPUNode does not report all of the "
                "class's hardware. Run gpuhold.k8s.onboard there, and check the GPU driver."
            )
        elif sellers and not served:
            found = sorted({as_entry(sort) for each in selected if (sort := agreed([each.reported]))})
            cause = "the labels of its node_selector. Check them, and quote any that look like numbers or booleans"
            if selected:
                cause = f"its hardware. They report {' and '.join(found) or 'mixed hardware'}"
            yield f"Class {name} sells nothing: no Node with {resource} has {cause}."


def skipped(resource: str, seller: Seller) -> str:
    if len(seller.offers) > 1 or len(seller.reported) > 1:
        sorts = _titles(seller.offers) if len(seller.offers) > 1 else "different hardware"
        return (
            f"Skipped {seller.name}: it mixes {sorts} under {resource}, and kubelet could hand out either. "
            "Give each its own resource name in the device plugin."
        )
    return (
        f"Skipped {seller.name}: its GPUNode does not tell which cards {resource} stands for. "
        "Check its device plugin, or list a class in catalog_classes."
    )


def _is_shared(seller: Seller, first: Json, second: Json) -> bool:
    if seller.serves(first) and seller.serves(second):
        return True
    if not all(seller.is_selected_by(item) and not seller.has_other_hardware_than(item) for item in (first, second)):
        return False
    # The node does not report enough. It can turn out to be both, unless the classes contradict each other.
    return not differs(first["spec"].get("hardware") or {}, [second["spec"].get("hardware") or {}])


def _titles(offers: set[Offer]) -> str:
    return " and ".join(f"{offer.title} ({offer.mode})" for offer in sorted(offers))


def _names(sellers: Sequence[Seller]) -> str:
    more = f" and {len(sellers) - NAMES_SHOWN} more" if len(sellers) > NAMES_SHOWN else ""
    return ", ".join(each.name for each in sellers[:NAMES_SHOWN]) + more
