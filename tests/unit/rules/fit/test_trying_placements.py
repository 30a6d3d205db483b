import pytest

from gpuhold.rules.fit.demand import demand_of
from gpuhold.rules.fit.order_checks import check_order
from gpuhold.rules.fit.search import find_node
from gpuhold.rules.fit.trial import Trial
from lab.objects import RESOURCE, gpu_budget, gpu_claim, gpu_class, node
from lab.paper_cluster import cluster_with


def unplaced(cluster, *counts):
    cluster.add(*(gpu_claim(f"c{number}", "l40s", count) for number, count in enumerate(counts)))
    return [cluster.view.claims[f"default/c{number}"] for number in range(len(counts))]


@pytest.mark.parametrize(
    ("placement", "counts", "expected"),
    [
        ("Pack", [1, 1, 1, 1], ["small", "small", "medium", "medium"]),
        ("Pack", [4, 1, 3, 3, 2, 1], ["large", "large", "medium", None, "small", None]),
        ("Spread", [1, 1, 1, 1, 1], ["large", "large", "large", "medium", "large"]),
        ("Spread", [4, 2, 2, 2, 1], ["large", "medium", "small", None, "large"]),
    ],
)
def test_a_trial_places_as_the_binder_would_one_after_another(placement, counts, expected):
    cluster = cluster_with(
        node("small", 2), node("medium", 3), node("large", 5), gpu_class("l40s", placement=placement)
    )
    view, claims = cluster.view, unplaced(cluster, *counts)
    trial, chosen = Trial(view), []
    for claim in claims:
        chosen.append(find_node(trial, demand_of(view, [claim])))
        if chosen[-1]:
            trial.place(claim, chosen[-1])
    assert chosen == expected
    assert (view.free_units("l40s").total, view.room("large", RESOURCE)) == (10, 5)
    cluster.wait()
    assert cluster.where(*(claim.name for claim in claims)) == [each or "Pending:Capacity" for each in expected]


def test_a_claim_counts_against_budgets_once_and_on_both_nodes_of_a_move():
    offers = [node("n", 2), node("o", 4), gpu_class("l40s"), gpu_budget("all", {"l40s": 4})]
    cluster = cluster_with(*offers, gpu_claim("held", "l40s"))
    first, second, third = unplaced(cluster, 2, 1, 1)
    trial = Trial(cluster.view)
    trial.place(cluster.view.claims["default/held"], "o")
    trial.order(first)
    trial.place(first, "o")
    assert check_order(trial, second) is None
    trial.order(second)
    assert check_order(trial, third).refusal.reason == "Budget"
    assert [(trial.free("l40s", name), trial.room(name, RESOURCE)) for name in "no"] == [(1, 1), (1, 1)]
