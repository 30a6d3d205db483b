import pytest
from ansible_collections.gpuhold.k8s.plugins.module_utils.catalog_budgets import gpu_budget, unknown_classes
from ansible_collections.gpuhold.k8s.plugins.module_utils.manifests import DefinitionError

ENTRY = {"name": "acme", "limits": {"total": 1}, "namespace_selector": {}}
EXISTS = [{"key": "plan", "operator": "Exists"}]


@pytest.mark.parametrize(
    ("given", "selector"),
    [
        ({}, {}),
        ({"paid": True, "tier": 2}, {"matchLabels": {"paid": "true", "tier": "2"}}),
        ({"matchLabels": {"tier": 2}}, {"matchLabels": {"tier": "2"}}),
        ({"matchExpressions": EXISTS}, {"matchExpressions": EXISTS}),
    ],
)
def test_a_selector_is_a_label_map_or_the_full_form(given, selector):
    assert gpu_budget(ENTRY | {"namespace_selector": given})["spec"]["namespaceSelector"] == selector


def test_limits_are_read_as_people_type_them():
    limits = {" L40S ": " 4", "gpu.cozystack.io/total": 0}
    assert gpu_budget(ENTRY | {"limits": limits})["spec"]["limits"] == {"l40s": 4, "total": 0}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"namespace_selector": None}, "needs either namespaces"),
        ({"namespace_selector": None, "namespaces": []}, "at least one name"),
        ({"namespaces": ["acme"]}, "needs either namespaces"),
        ({"namespace_selector": {"matchLabels": {}, "plan": "trial"}}, "mixed form"),
        ({"namespace_selector": {"matchLabels": "plan=trial"}}, "mixed form"),
        ({"limits": {}}, "has no limits"),
        ({"limits": {"l40s": 1, "L40S": 2}}, "limits l40s twice"),
        *(({"limits": {"l40s": count}}, "whole number") for count in (-1, 1.5, True, None, "four", "")),
    ],
)
def test_an_unclear_budget_is_refused_by_name(change, complaint):
    with pytest.raises(DefinitionError, match=f"The budget acme .*{complaint}"):
        gpu_budget(ENTRY | change)


def test_a_limit_for_a_class_that_does_not_exist_is_warned_of():
    budget = gpu_budget(ENTRY | {"limits": {"l40": 1, "l40s": 1, "total": 1}})
    (warning,) = unknown_classes([budget], [{"metadata": {"name": "l40s"}}])
    assert "limits l40, " in warning
    assert "l40s, total" in warning
