from collections import Counter

import pytest
from ansible_collections.gpuhold.k8s.plugins.module_utils.catalog_leftovers import (
    Listing,
    class_removals,
    doomed_warnings,
    holds_by_class,
    marked_as_listed,
    unwanted,
)


def published(name, manager="gpuhold-catalog", **metadata):
    return {"metadata": {"name": name, "managedFields": [{"manager": manager}], **metadata}}


CLASSES = [
    marked_as_listed(published("kept")),
    marked_as_listed(published("dropped")),
    published("proposed"),
    published("theirs", "gpuhold-catalog-hardware"),
    published("banned", "kubectl"),
]


@pytest.mark.parametrize(
    ("prune", "proposing", "leaving", "left_over"),
    [
        (False, False, ["banned"], ["dropped", "proposed"]),
        (True, False, ["dropped", "proposed", "banned"], []),
        (False, True, ["banned"], ["dropped"]),
        (True, True, ["dropped", "banned"], []),
    ],
)
def test_only_what_the_role_published_is_pruned_and_proposals_stay_while_it_proposes(
    prune, proposing, leaving, left_over
):
    found = unwanted(CLASSES, Listing(["kept"], ["banned"]), prune, proposing)
    assert [[item["metadata"]["name"] for item in items] for items in found] == [leaving, left_over]


def test_a_class_with_holds_is_removed_only_under_the_binders_finalizer():
    guarded = published("guarded", finalizers=["gpu.cozystack.io/class-protection"])
    removals, warnings = class_removals([guarded, published("bare"), published("idle")], Counter(guarded=2, bare=1))
    assert [item["metadata"]["name"] for item in removals] == ["guarded", "idle"]
    assert "The class bare is not removed" in warnings[1]


def test_a_lost_claim_counts_as_a_hold_and_an_order_does_not():
    claims = [{"spec": {"className": "a"}, "status": {"phase": phase}} for phase in ("Pending", "Bound", "Lost")]
    assert holds_by_class([*claims, {"spec": {"className": "b"}}]) == {"a": 2}


def test_listing_a_deleted_class_again_does_not_pass_in_silence():
    (warning,) = doomed_warnings([published("a", deletionTimestamp="x"), published("b")], Listing(["a", "b"], []))
    assert warning.startswith("The class a is listed, but was deleted")
