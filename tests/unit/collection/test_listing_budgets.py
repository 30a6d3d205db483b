import pytest
from ansible_collections.gpuhold.k8s.plugins.module_utils.catalog_budgets import (
    gpu_budget,
    unknown_classes,
    unused_selectors,
)
from ansible_collections.gpuhold.k8s.plugins.module_utils.manifests import DefinitionError

ENTRY = {"name": "acme", "limits": {"total": 1}, "namespace_selector": {}}
EXISTS = [{"key": "plan", "operator": "Exists"}]
EITHER = [{"key": "plan", "operator": "In", "values": ["a", "b"]}]


@pytest.mark.parametrize(
    ("given", "selector"),
    [
        ({}, {}),
        ({"paid": True, "tier": 2}, {"matchLabels": {"paid": "true", "tier": "2"}}),
        ({"matchLabels": {"tier": 2}}, {"matchLabels": {"tier": "2"}}),
        ({"matchExpressions": EXISTS}, {"matchExpressions": EXISTS}),
        ({"plan": ["a", "b"]}, {"matchExpressions": EITHER}),
        ({"matchLabels": {"plan": ["a", " b"], "x": 1}}, {"matchLabels": {"x": "1"}, "matchExpressions": EITHER}),
        ({" plan": "a "}, {"matchLabels": {"plan": "a"}}),
        ({"match_labels": {"plan": "a"}}, {"matchLabels": {"plan": "a"}}),
        ({"MatchExpressions": [{"key": "plan ", "operator": "exists"}]}, {"matchExpressions": EXISTS}),
        (
            {"match_expressions": [{"key": "tier", "operator": "not_in", "values": 0}]},
            {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["0"]}]},
        ),
    ],
)
def test_a_selector_is_a_label_map_or_the_full_form(given, selector):
    assert gpu_budget(ENTRY | {"namespace_selector": given})["spec"]["namespaceSelector"] == selector


@pytest.mark.parametrize("names", [["a b"], ["B, a"], ["a\r\nb\r\n", ""], [" a", "b", "a"]])
def test_namespaces_are_read_as_people_type_them(names):
    selector = gpu_budget(ENTRY | {"namespace_selector": None, "namespaces": names})["spec"]["namespaceSelector"]
    assert selector["matchExpressions"][0]["values"] == ["a", "b"]


def test_a_name_that_kubernetes_would_refuse_is_refused_with_the_fix():
    assert gpu_budget(ENTRY | {"name": " Acme"})["metadata"]["name"] == "acme"
    with pytest.raises(DefinitionError, match=r"The budget team_a .* as in team-a"):
        gpu_budget(ENTRY | {"name": "team_a"})


@pytest.mark.parametrize(
    ("selector", "warned"),
    [({}, False), ({"plan": ["a", "b"]}, False), ({"plan": "A"}, True), ({"namespaces": ["acme"]}, True)]
    + [
        ({"matchExpressions": [{"key": "plan", "operator": operator, "values": values}]}, warned)
        for operator, values, warned in [("NotIn", ["a"], True), ("Exists", [], False), ("DoesNotExist", [], True)]
    ],
)
def test_a_budget_that_selects_no_namespace_is_warned_of(selector, warned):
    budget = gpu_budget(ENTRY | {"namespace_selector": selector})
    assert len(unused_selectors([budget], [{"metadata": {"labels": {"plan": "a"}}}])) == warned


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
        ({"namespace_selector": None, "namespaces": [" "]}, "at least one name"),
        *(({"namespace_selector": None, "namespaces": [name]}, "whole name") for name in ("acme-*", "a_b", "a;b", "*")),
        *(({"namespace_selector": {"plan": value}}, "no label can have") for value in ("a*", "a,b", "a b", "!a")),
        ({"namespace_selector": {"plan!": "a"}}, "no label can be called"),
        ({"namespace_selector": {"plan": []}}, "need values"),
        ({"namespace_selector": {"labels": {"plan": "a"}}}, "several values"),
        ({"namespace_selector": {"tier": [1.10]}}, "Quote it"),
        ({"namespace_selector": {"matchExpressions": EXISTS[0]}}, "no list"),
        ({"namespace_selector": {"matchExpressions": [{"key": "a", "operator": "In", "value": "b"}]}}, "Give it key"),
        ({"namespace_selector": {"matchExpressions": [{"key": "a", "operator": "="}]}}, "Use one of In"),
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
