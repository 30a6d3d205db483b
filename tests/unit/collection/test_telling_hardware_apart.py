"""The catalog beside GPUNodes that report their offers."""

import pytest
from ansible_collections.gpuhold.k8s.plugins.module_utils import catalog_classes
from ansible_collections.gpuhold.k8s.plugins.module_utils.catalog_labels import check_spelling
from ansible_collections.gpuhold.k8s.plugins.module_utils.catalog_proposal import propose
from ansible_collections.gpuhold.k8s.plugins.module_utils.manifests import DefinitionError

from lab.objects import gpu_claim, gpu_class, node

GPU = "nvidia.com/gpu"
LABEL = "offer.gpu.cozystack.io/nvidia.com_gpu"
ADDRESS = "0000:41:00.0"
H100 = {"model": "NVIDIA H100", "unit": "card", "perCard": 1}
T4 = H100 | {"model": "Tesla T4"}
MIG = H100 | {"unit": "mig", "perCard": 7}
SLICES = MIG | {"unit": "slice"}
ENTRY = {"name": "mine", "vendor": "nvidia", "model": "T4", "mode": "container", "resource_name": GPU}


def host(name, model, *hardware, resource=GPU, labels=None, status=None, **device):
    """One card. Without `hardware`, its agent is too old to report offers."""
    units = hardware[0].get("perCard", 1) if hardware else 1
    card = {"pciAddress": ADDRESS, "vendor": "nvidia", "model": model, "function": "whole", "driver": "nvidia"}
    if not hardware or hardware[0].get("unit") != "mig":
        card |= {"resourceName": resource, "allocatable": units}
    offers = [each | {"resourceName": resource, "aliases": [model]} for each in hardware]
    made = node(name, {resource: units}, labels=labels)
    made["metadata"]["uid"] = name
    status = {"devices": [card | device], "resourceNames": [resource], "offers": offers, **(status or {})}
    return {"metadata": {"name": name}, "status": status}, made


def published(name, **spec):
    made = gpu_class(name, GPU, **spec)
    made["metadata"]["uid"] = name
    return made


def plan(*hosts, classes=(), **options):
    return propose([each[0] for each in hosts if each[0]], [each[1] for each in hosts], classes, **options)


def hardware(definitions):
    return {item["metadata"]["name"]: item["spec"].get("hardware") for item in definitions}


def test_hardware_alone_tells_proposals_apart():
    hosts = [host("a", "H100", H100), host("b", "T4", T4), host("c", "H100", MIG), host("d", "H100", SLICES)]
    proposal = plan(*hosts, host("e", "H100", H100), (None, node("stranger", {GPU: 8})))
    assert hardware(proposal.classes) == {"h100": H100, "t4": T4, "h100-mig-x7": MIG, "h100-shared-x7": SLICES}
    assert (proposal.nodes, proposal.warnings) == ([], [])
    assert plan(*hosts, classes=proposal.classes) == plan()


def test_models_that_share_their_ids_are_named_by_their_driver():
    small, large = (H100 | {"model": f"Quadro RTX {number}"} for number in (6000, 8000))
    proposal = plan(host("a", "10de-1e30", small), host("b", "10de-1e30", large))
    assert hardware(proposal.classes) == {"quadro-rtx-6000": small, "quadro-rtx-8000": large}


@pytest.mark.parametrize("order", [1, -1])
def test_a_node_that_knows_its_card_by_a_less_exact_name_agrees(order):
    inexact = T4 | {"model": "T4"}
    proposal = plan(*[host("a", "T4", T4), host("b", "T4", inexact)][::order])
    assert hardware(proposal.classes) == {"t4": inexact}


def test_an_unhealthy_slice_makes_no_other_class():
    proposal = plan(host("a", "H100", SLICES), host("b", "H100", SLICES, allocatable=6))
    assert hardware(proposal.classes) == {"h100-shared-x7": SLICES}


def test_a_named_mig_profile_is_one_class_however_many_a_card_has():
    named = "nvidia.com/mig-1g.10gb"
    proposal = plan(host("a", "H100", MIG, resource=named), host("b", "H100", MIG | {"perCard": 2}, resource=named))
    assert hardware(proposal.classes) == {"h100-mig-1g-10gb": {"model": "NVIDIA H100", "unit": "mig"}}


def test_labels_tell_apart_what_hardware_cannot():
    vgpu = {"model": "NVIDIA A10", "unit": "vgpu", "memory": "6Gi"}
    proposal = plan(*(host(end, "A10", vgpu, profile=f"A10-6{end}") for end in "QC"))
    assert [item["spec"]["nodeSelector"] for item in proposal.classes] == [
        item["metadata"]["labels"] for item in proposal.nodes
    ]
    assert hardware(proposal.classes) == {"a10-6c": vgpu, "a10-6q": vgpu}


def test_a_node_with_an_old_agent_still_gets_a_class():
    proposal = plan(host("old", "T4"), host("new", "T4", T4), host("other", "H100", H100))
    assert hardware(proposal.classes) == {"t4": None, "h100": H100}
    assert proposal.classes[1]["spec"]["nodeSelector"] == {LABEL: "t4-container"}
    assert len(proposal.nodes) == 3


@pytest.mark.parametrize("unclear", [[H100, SLICES], [{"model": "NVIDIA H100"}], [{"unit": "card", "perCard": 1}]])
def test_a_node_that_mixes_or_reports_less_is_skipped(unclear):
    proposal = plan(host("a", "H100", *unclear), host("b", "H100", H100))
    assert hardware(proposal.classes) == {"h100": H100}
    assert [warning.partition(":")[0] for warning in proposal.warnings] == ["Skipped a"]


@pytest.mark.parametrize(("model", "other", "name"), [("T4", T4, "t4"), ("H100", MIG, "h100-mig-x7")])
def test_other_hardware_that_joins_gets_a_class_of_its_own(model, other, name):
    proposal = plan(host("a", "H100", H100), host("b", model, other), classes=[published("h100", hardware=H100)])
    assert hardware(proposal.classes) == {name: other}
    assert (proposal.hardware, proposal.nodes, proposal.warnings) == ([], [], [])


@pytest.mark.parametrize("new_classes", [True, False])
def test_an_unlisted_class_gets_the_hardware_of_the_nodes_that_it_selects(new_classes):
    hosts = [host("a", "H100", H100, labels={"zone": "a"}), host("b", "T4", T4)]
    proposal = plan(*hosts, classes=[published("old", nodeSelector={"zone": "a"})], new_classes=new_classes)
    assert [(item["metadata"], item["spec"]) for item in proposal.hardware] == [
        ({"name": "old", "uid": "old"}, {"hardware": H100})
    ]
    assert hardware(proposal.classes) == ({"t4": T4} if new_classes else {})


@pytest.mark.parametrize(
    "other", [host("b", "H100"), (None, node("b", {GPU: 1})), host("b", "T4", T4), host("b", "H100", H100, MIG)]
)
def test_no_hardware_is_added_unless_all_nodes_report_and_agree(other):
    proposal = plan(host("a", "H100", H100), other, classes=[published("old")])
    assert (proposal.hardware, proposal.classes) == ([], [])


def test_a_listed_class_gets_no_hardware():
    assert plan(host("a", "H100", H100), classes=[published("mine")], listed=["mine"]).hardware == []


@pytest.mark.parametrize(
    ("spec", "other", "said"),
    [
        ({}, host("b", "H100", MIG), "hardware: {model: 'NVIDIA H100', unit: 'card', per_card: 1} or {"),
        ({"hardware": H100}, host("b", "H100"), "takes no new holds on b"),
        ({"hardware": T4}, host("b", "H100", H100), "sells nothing: no Node with nvidia.com/gpu has its hardware"),
        ({"nodeSelector": {"rack": "8"}}, host("b", "H100", H100), "has the labels of its node_selector"),
    ],
)
def test_a_class_that_does_not_fit_its_nodes_is_warned_of(spec, other, said):
    (warning,) = plan(host("a", "H100", H100), other, classes=[published("old", **spec)], new_classes=False).warnings
    assert said in warning


@pytest.mark.parametrize(
    ("mine", "theirs", "reported", "overlaps"),
    [
        ({}, {}, [], True),
        ({}, {"hardware": T4}, [T4], True),
        ({"hardware": {"model": " t4"}}, {"hardware": T4}, [T4], True),
        ({"hardware": T4}, {"hardware": T4}, [], True),
        ({"nodeSelector": {"kubernetes.io/os": "linux"}}, {}, [T4], True),
        ({"hardware": {"memory": "15Gi"}}, {}, [T4 | {"memory": "16Gi"}], True),
        ({"hardware": {"memory": "12Gi"}}, {}, [T4 | {"memory": "16Gi"}], False),
        ({"hardware": H100}, {"hardware": T4}, [T4], False),
        ({"hardware": H100}, {"hardware": T4}, [], False),
        ({"nodeSelector": {"zone": "b"}}, {}, [T4], False),
    ],
)
@pytest.mark.parametrize("listed", [["mine"], ["mine", "a-t4"]])
def test_a_listed_class_may_not_share_a_node_with_another(mine, theirs, reported, overlaps, listed):
    hosts, classes = [host("a", "T4", *reported)], [published("a-t4", **theirs), published("mine", **mine)]
    if overlaps:
        with pytest.raises(DefinitionError, match=r"overlaps .* on a, .* tell their nodes apart"):
            plan(*hosts, classes=classes, listed=listed)
    else:
        assert plan(*hosts, classes=classes, listed=listed).classes == []


def remembered(address):
    return {"cardsByResource": [{"resourceName": GPU, "pciAddresses": [address]}]}


@pytest.mark.parametrize(
    ("claim", "status", "withheld"),
    [
        ({"phase": "Attached", "nodeName": "a"}, remembered(ADDRESS), True),
        ({"phase": "Bound", "nodeName": "a"}, {}, True),
        ({"phase": "Lost"}, remembered(ADDRESS), True),
        ({"phase": "Lost"}, {"expected": {GPU: 1}}, True),
        ({"phase": "Lost"}, {}, False),
        ({"phase": "Bound", "nodeName": "a"}, remembered("0000:99:00.0"), False),
        ({"phase": "Bound", "nodeName": "elsewhere"}, remembered(ADDRESS), False),
        ({"phase": "Pending"}, remembered(ADDRESS), False),
    ],
)
def test_cards_that_are_held_under_their_former_name_get_no_second_class(claim, status, withheld):
    hosts = [host("a", "T4", T4, resource="a.io/t4", status=status), host("idle", "T4", T4, resource="a.io/t4")]
    proposal = plan(*hosts, classes=[published("old")], claims=[gpu_claim("x", "old") | {"status": claim}])
    assert len(proposal.classes) == (not withheld)
    patch = (
        """kubectl patch gpuclass old --type merge -p '{"spec": {"source": {"devicePlugin": {"resourceName": "a.io"""
    )
    assert [patch in warning for warning in proposal.warnings] == [True] * withheld


@pytest.mark.parametrize(("given", "kept"), [(None, T4), ({}, None), ({"unit": "MIG"}, {"unit": "mig"})])
def test_an_entry_without_hardware_keeps_that_of_the_published_class(given, kept):
    entry, existing = ENTRY | {"hardware": given}, published("mine", hardware=T4)
    existing["metadata"]["managedFields"] = [{"manager": catalog_classes.HARDWARE_MANAGER}]
    listed = catalog_classes.gpu_class(entry)
    (patch,) = catalog_classes.take_over_hardware(entry, listed, existing)
    assert listed["spec"].get("hardware") == patch.get("spec", {}).get("hardware") == kept


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"node_selector": {"cuda": 12.10}}, "Quote it"),
        ({"node_selector": {"zone": ["a", "b"]}}, "Give one"),
        ({"tolerations": [{"key": "cuda", "value": 12.0}]}, "Quote it"),
        ({"hardware": {"unit": "whole"}}, "Use one of card"),
        ({"hardware": {"memory": "24 GB"}}, "such as 24Gi"),
    ],
)
def test_an_unclear_class_is_refused_by_name(change, complaint):
    with pytest.raises(DefinitionError, match=f"The class mine .*{complaint}"):
        catalog_classes.gpu_class(ENTRY | change)


@pytest.mark.parametrize(
    ("label", "read"), [("010", 8), ("535_104", 535104), ("0x10", 16), ("on", True), ("True", True)]
)
def test_a_value_is_refused_where_a_label_shows_that_yaml_may_have_rewritten_it(label, read):
    nodes = [node(name, labels={"x": name}) for name in ("2024-13-45", "0x_", "1", str(read).lower(), label)]
    check_spelling({"x": read}, nodes[:-1])
    check_spelling({"x": str(read)}, nodes)
    for selector in ({"x": read}, {"matchExpressions": [{"key": "x", "operator": "In", "values": [read]}]}):
        with pytest.raises(ValueError, match=f"Quote it: '{label}'"):
            check_spelling(selector, nodes)
