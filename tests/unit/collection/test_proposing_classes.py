import re

import pytest
from ansible_collections.gpuhold.k8s.plugins.module_utils.catalog_proposal import label_key, propose

from lab.objects import gpu_class, node

GPU = "nvidia.com/gpu"
LABEL = "offer.gpu.cozystack.io/nvidia.com_gpu"


def card(model, resource=GPU, **fields):
    usual = {"vendor": "nvidia", "function": "whole", "driver": "nvidia", "allocatable": 1}
    return usual | {"model": model, "resourceName": resource} | fields


def host(name, *devices, offers=None, labels=None):
    offers = offers or {device["resourceName"]: 1 for device in devices}
    made = node(name, offers, labels=labels)
    made["metadata"]["uid"] = f"uid-{name}"
    return {"metadata": {"name": name}, "status": {"devices": list(devices), "resourceNames": sorted(offers)}}, made


def proposal_for(*hosts, classes=(), other_nodes=()):
    return propose([each[0] for each in hosts], [*(each[1] for each in hosts), *other_nodes], classes)


def specs(proposal):
    return {item["metadata"]["name"]: item["spec"] for item in proposal.classes}


def labels(proposal):
    return {item["metadata"]["name"]: item["metadata"]["labels"] for item in proposal.nodes}


@pytest.mark.parametrize(
    ("device", "name", "mode", "taint"),
    [
        (card("L40S", driver="vfio-pci"), "l40s", "passthrough", GPU),
        (card("GH200", driver="nvgrace_gpu_vfio_pci"), "gh200", "passthrough", GPU),
        (card("A2", function="vf", profile="NVIDIA A2-4Q", allocatable=2), "a2-4q", "vgpu", GPU),
        (card("H100 PCIe"), "h100-pcie", "container", GPU),
        (card("T4", allocatable=4), "t4-shared-x4", "container", GPU),
        (card("MI300X", "amd.com/gpu", vendor="amd", driver="amdgpu"), "mi300x", "container", "amd.com/gpu"),
    ],
)
def test_alike_hosts_give_one_class_and_no_labels(device, name, mode, taint):
    proposal = proposal_for(host("a", device, device), host("b", device))
    assert list(specs(proposal)) == [name]
    spec = specs(proposal)[name]
    assert (spec["mode"], spec.get("profile"), spec.get("nodeSelector")) == (mode, device.get("profile"), None)
    assert spec["tolerations"] == [{"key": taint, "operator": "Exists", "effect": "NoSchedule"}]
    assert (proposal.nodes, proposal.warnings) == ([], [])


def test_only_a_new_class_gets_an_earmark_time():
    assert specs(proposal_for(host("a", card("T4"))))["t4"]["earmarkAfter"] == "30m"
    again = proposal_for(host("a", card("T4")), classes=[gpu_class("t4", GPU)])
    assert (again.classes, "earmarkAfter" in str(again.hardware)) == ([], False)


def test_models_and_slices_under_one_name_each_get_a_class_and_a_label():
    proposal = proposal_for(host("a", card("A10")), host("b", card("T4")), host("c", card("T4", allocatable=4)))
    assert {name: spec["nodeSelector"] for name, spec in specs(proposal).items()} == {
        "a10": labels(proposal)["a"],
        "t4": labels(proposal)["b"],
        "t4-shared-x4": labels(proposal)["c"],
    }
    assert len({each[LABEL] for each in labels(proposal).values()}) == 3


@pytest.mark.parametrize("other", [card("A10"), card("T4", allocatable=2)])
def test_a_mixed_host_is_skipped_and_not_selected(other):
    proposal = proposal_for(host("plain", card("T4")), host("mixed", card("T4"), other))
    assert labels(proposal) == {"plain": specs(proposal)["t4"]["nodeSelector"]}
    (warning,) = proposal.warnings
    assert warning.startswith("Skipped mixed: it mixes ")


def test_a_node_that_is_not_onboarded_is_not_selected():
    proposal = proposal_for(host("a", card("T4")), other_nodes=[node("unknown", {GPU: 8})])
    assert labels(proposal) == {"a": specs(proposal)["t4"]["nodeSelector"]}


def test_a_nodes_shares_are_not_taken_for_gpus():
    gpu_node, plain = host("a", card("T4"))
    with_shares = node("a", {GPU: 1, f"gpuhold.free.t4.{GPU}": 1, f"gpuhold.held.ml.team.{GPU}": 1})
    with_shares["metadata"] = plain["metadata"]
    assert proposal_for((gpu_node, with_shares)) == proposal_for((gpu_node, plain))
    assert list(specs(proposal_for((gpu_node, with_shares)))) == ["t4"]


def test_an_unhealthy_card_does_not_make_a_host_mixed():
    assert list(specs(proposal_for(host("a", card("T4", allocatable=4), card("T4", allocatable=0))))) == [
        "t4-shared-x4"
    ]


def test_mig_instances_are_told_from_whole_cards():
    split = card("A30", None, allocatable=0)
    proposal = proposal_for(
        host("whole", card("A30")),
        host("single", split, offers={GPU: 4}),
        host("named", split, offers={"nvidia.com/mig-1g.6gb": 4}),
    )
    assert set(specs(proposal)) == {"a30", "a30-shared-x4", "a30-mig-1g-6gb"}


def test_a_resource_name_in_use_gets_nothing():
    proposal = proposal_for(host("a", card("T4")), classes=[gpu_class("mine", GPU)])
    assert (proposal.classes, proposal.nodes, proposal.warnings) == ([], [], [])


def test_a_class_that_now_sells_two_models_is_reported():
    proposal = proposal_for(host("a", card("T4")), host("b", card("A10")), classes=[gpu_class("t4", GPU)])
    assert (proposal.classes, proposal.nodes) == ([], [])
    assert proposal.warnings[0].startswith("Class t4 sells A10 (container) and T4 (container) as one.")


def test_later_hosts_are_labelled_for_earlier_classes_and_keep_their_other_labels():
    kept = {label_key("amd.com/gpu"): "mi210-container"}
    proposal = proposal_for(
        host("old", card("T4"), labels={LABEL: "t4-container"}),
        host("new", card("T4"), labels=kept),
        host("other", card("L4")),
        classes=[gpu_class("t4", GPU, nodeSelector={LABEL: "t4-container"})],
    )
    assert proposal.classes == []
    assert labels(proposal) == {"new": kept | {LABEL: "t4-container"}, "other": {LABEL: "l4-container"}}
    (warning,) = proposal.warnings
    assert f"node_selector {{{LABEL}: l4-container}}" in warning


def test_names_never_collide():
    proposal = proposal_for(
        host("a", card("T4"), card("T4", "x.io/a", driver="vfio-pci"), card("T4", "x.io/b", driver="vfio-pci")),
        host("b", card("L4", "x.io/l4")),
        classes=[gpu_class("l4", "x.io/other")],
    )
    assert set(specs(proposal)) == {"t4-container", "t4-passthrough", "t4-passthrough-2", "l4-container"}


def test_long_names_stay_valid_and_distinct():
    resource = "example.com/" + "r" * 63
    proposal = proposal_for(*(host(end, card("M", resource, profile="P (x) " * 20 + end)) for end in "ab"))
    assert len(specs(proposal)) == 2
    for name, spec in specs(proposal).items():
        ((key, value),) = spec["nodeSelector"].items()
        assert all(re.fullmatch(r"\w([-.\w]{0,61}\w)?", text) for text in (name, key.partition("/")[2], value))
