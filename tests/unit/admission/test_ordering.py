from dataclasses import replace

import pytest

from gpuhold.admission.review import DeniedError
from gpuhold.api.names import MAX_UNITS
from lab.objects import API_VERSION, gpu_claim

FINALIZER = "gpu.cozystack.io/claim-protection"
WAIT = "gpu.cozystack.io/wait"
BUDGET = {
    "apiVersion": API_VERSION,
    "kind": "GPUBudget",
    "metadata": {"name": "small"},
    "spec": {"namespaceSelector": {}, "limits": {"shared": 0}},
}


def order(*arguments, **metadata):
    claim = gpu_claim("new", *arguments)
    claim["metadata"] |= metadata
    return claim


def test_an_order_that_fits_gets_the_finalizer_beside_its_own(admit):
    admitted = admit(order("l40s", 2, finalizers=["example.com/mine"]))
    assert admitted.object["metadata"]["finalizers"] == ["example.com/mine", FINALIZER]
    assert (admitted.warnings, admitted.provisional) == ((), False)
    assert admit(admitted.object).object == admitted.object


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (("l40s", 3), "claim new (Capacity): no node has room for 3 units of class l40s"),
        (("shared", 1), "claim new (Budget): 1 unit of class shared would exceed GPUBudget small, which allows 0"),
        (("h100", 1), "claim new (ClassNotFound)"),
    ],
)
def test_a_shortage_is_refused_or_with_the_annotation_queued(cluster, admit, spec, expected):
    cluster.add(BUDGET)
    with pytest.raises(DeniedError, match=f"annotate it with {WAIT}") as refusal:
        admit(order(*spec, annotations={WAIT: "false"}))
    assert str(refusal.value).startswith(expected)
    assert refusal.value.provisional
    queued = admit(order(*spec, annotations={WAIT: " True\n"}))
    assert expected in queued.warnings[0]
    assert queued.object["metadata"]["finalizers"] == [FINALIZER]


def test_what_waiting_cannot_cure_is_refused_even_with_the_annotation(cluster, admit):
    with pytest.raises(DeniedError, match="maxCount of 3"):
        admit(order("l40s", 4, annotations={WAIT: "true"}))
    cluster.delete("GPUClass", "l40s")
    with pytest.raises(DeniedError, match="being withdrawn"):
        admit(order("l40s", annotations={WAIT: "true"}))


def test_an_unclear_wait_annotation_is_refused(admit):
    with pytest.raises(DeniedError, match=r"claim new: annotation .* is '10m'; write"):
        admit(order("l40s", annotations={WAIT: "10m"}))


def test_a_disabled_binder_says_so(cluster, admit):
    cluster.config = replace(cluster.config, enabled=False)
    with pytest.raises(DeniedError, match="--enable-gpu=false"):
        admit(order("l40s"))


@pytest.mark.parametrize("spec", [("l40s", 0), ("l40s", "two"), ("l40s", 2000), ("L40S", 1), (None, 1)])
def test_an_invalid_order_is_left_to_the_schema(admit, spec):
    assert admit(order(*spec)).object == order(*spec)


def test_a_name_that_is_taken_is_left_to_the_api_server(admit):
    assert admit(order("l40s", 3, name="train")).warnings == ()


def test_an_order_in_a_namespace_not_yet_seen_waits_for_its_budgets(admit):
    assert admit(order("l40s", namespace="brand-new")).provisional


def test_an_update_gets_the_finalizer_back_unless_the_claim_is_being_deleted(admit):
    assert admit(order("gone", 99), operation="UPDATE").object["metadata"]["finalizers"] == [FINALIZER]
    deleting = order("l40s", deletionTimestamp="2030-01-01T00:00:00Z")
    assert admit(deleting, operation="UPDATE").object == deleting


@pytest.mark.parametrize(("annotations", "provisional"), [({}, True), ({WAIT: "true"}, False)])
def test_a_taken_name_is_looked_up_again_unless_the_order_would_queue_anyway(admit, annotations, provisional):
    admitted = admit(order("l40s", 3, name="train", annotations=annotations))
    assert admitted.provisional is provisional
    assert admitted.object["metadata"]["finalizers"] == [FINALIZER]


def test_the_name_of_a_claim_that_is_being_deleted_does_not_excuse_an_order(cluster, admit):
    cluster.patch("GPUClaim", "train", {"metadata": {"finalizers": [FINALIZER]}})
    cluster.delete("GPUClaim", "train")
    with pytest.raises(DeniedError, match=r"claim train \(Capacity\)"):
        admit(order("l40s", 3, name="train"))


def test_a_name_is_taken_only_in_its_own_namespace(admit):
    with pytest.raises(DeniedError, match=r"claim train \(Capacity\)"):
        admit(order("l40s", 3, name="train", namespace="other"))


@pytest.mark.parametrize(("metadata", "title"), [({"generateName": "job-"}, "claim job-"), ({}, "claim ")])
def test_an_order_without_a_name_is_called_by_its_prefix(admit, metadata, title):
    with pytest.raises(DeniedError, match=rf"^{title} \(Capacity\)"):
        admit(order("l40s", 3) | {"metadata": {"namespace": "default"} | metadata})


def test_the_largest_count_that_the_schema_allows_is_judged_here(admit):
    with pytest.raises(DeniedError, match="maxCount of 3") as refusal:
        admit(order("l40s", MAX_UNITS))
    assert refusal.value.provisional


def test_a_status_that_comes_with_an_order_is_ignored(admit):
    with pytest.raises(DeniedError, match="Capacity"):
        admit(order("l40s", 3) | {"status": {"phase": 7}})


def test_a_disabled_binder_refuses_at_once_or_queues(cluster, admit):
    cluster.config = replace(cluster.config, enabled=False)
    with pytest.raises(DeniedError) as refusal:
        admit(order("l40s"))
    assert refusal.value.provisional is False
    assert admit(order("l40s", annotations={WAIT: "true"})).warnings[0].startswith("queued claim new (Disabled)")


def test_a_long_wait_annotation_is_quoted_in_part(admit):
    with pytest.raises(DeniedError, match=r"is 'x{40}'; write"):
        admit(order("l40s", annotations={WAIT: "x" * 500}))


def test_the_request_is_left_as_it_came_so_that_the_patch_shows_the_finalizer(admit):
    body = order("l40s")
    assert admit(body).object != body == order("l40s")
