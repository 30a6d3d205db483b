"""What one tenant's objects cost, counted in calls of the rules' functions, which no load on the machine changes."""

import cProfile
from collections import Counter
from datetime import timedelta

import pytest

from gpuhold.api.pods import Pod
from gpuhold.rules.engine.event_queue import EventQueue
from gpuhold.rules.output.events import Event
from lab import stand_ins, vms
from lab.objects import gpu_budget, gpu_claim, gpu_class, namespace, node
from lab.paper_cluster import START, PaperCluster, cluster_with, gated_pod
from lab.tenants import tenant_namespace, tenant_release

TEMPLATE = vms.template_claim("l40s")


def calls_for(work):
    with cProfile.Profile(builtins=False, subcalls=False) as profile:
        work()
    return sum(each.callcount for each in profile.getstats() if "/controller/gpuhold/" in each.code.co_filename)


def affinity(operator, *values, key="zone"):
    terms = [{"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


def selector(zone):
    return {"nodeSelector": {"zone": zone}}


def hand_over(cluster, pod):
    assert cluster.pin(pod)
    cluster.delete("Pod", pod)
    cluster.wait()


@pytest.mark.parametrize(
    "typo",
    [lambda _: selector("typo"), lambda n: selector(f"typo-{n}"), lambda n: affinity("NotIn", "a", f"typo-{n}")],
    ids=["one selector", "many selectors", "many affinities"],
)
def test_pods_that_no_node_suits_make_releases_and_node_events_no_dearer(typo):
    def costs(stuck):
        hosts = (node(f"n{number}", 2, labels={"zone": "a"}) for number in range(5))
        pods = (gated_pod(f"p{number}", [TEMPLATE], **typo(number)) for number in range(stuck))
        cluster = cluster_with(*hosts, gpu_class("l40s"), gpu_claim("a", "l40s"), *pods)
        changes = (
            lambda: cluster.delete("GPUClaim", "a"),
            lambda: cluster.patch("Node", "n1", {"metadata": {"labels": {"rack": "7"}}}),
            lambda: cluster.serve("n2", 4),
        )
        return [calls_for(lambda change=change: (change(), cluster.wait())) for change in changes]

    assert all(beside <= 2 * alone for beside, alone in zip(costs(40), costs(0), strict=True))


@pytest.mark.parametrize(
    ("needs", "labels"),
    [(selector("b"), {"zone": "b"}), (affinity("In", "b"), {"zone": "b"}), (affinity("DoesNotExist"), {"zone": None})],
)
@pytest.mark.parametrize("how", ["relabelled", "relabelled while full", "replaced"])
def test_such_a_pod_starts_once_a_node_suits_it(needs, labels, how):
    hosts = [node("full", 1, labels={"zone": "a"}), node("spare", 2, labels={"zone": "a"})]
    cluster = cluster_with(*hosts, gpu_class("l40s"), gpu_claim("a", "l40s"), gated_pod("p", [TEMPLATE], **needs))
    target = "full" if how == "relabelled while full" else "spare"
    if how == "replaced":
        cluster.delete("Node", target)
        cluster.wait()
        cluster.add(node(target, 2, labels={key: value for key, value in labels.items() if value}))
    else:
        cluster.patch("Node", target, {"metadata": {"labels": labels}})
    cluster.wait()
    cluster.delete("GPUClaim", "a")
    cluster.wait()
    assert cluster.pin("p") == target


def queue_and_hand_over(count):
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"))
    for number in range(count):
        cluster.add(gated_pod(f"p{number}", ["a"]))
        cluster.wait()
    for number in range(count):
        hand_over(cluster, f"p{number}")
    return cluster


def start_a_pod_with_claims(count):
    cluster = cluster_with(node("n", 100), gpu_class("l40s"))
    cluster.add(gated_pod("p", [TEMPLATE] * count))
    # The answers come one by one, and the planner runs after each.
    unanswered = cluster.step()
    while unanswered:
        cluster.send(unanswered.pop(0))
        unanswered += cluster.step()
    assert cluster.pin("p") == "n"


@pytest.mark.parametrize("work", [queue_and_hand_over, start_a_pod_with_claims])
def test_the_cost_of_a_set_grows_no_faster_than_the_set(work):
    assert calls_for(lambda: work(60)) <= 3.5 * calls_for(lambda: work(20))


def test_a_queued_pod_gets_one_event_however_often_the_claim_changes_hands():
    told = Counter((each.about.name, each.reason) for each in queue_and_hand_over(12).planner.events.pending)
    assert told == {(f"p{number}", "ClaimInUse"): 1 for number in range(1, 12)}


@pytest.mark.parametrize("cause", ["arrives", "claim is handed over", "node joins", "binder restarts"])
def test_a_pod_starts_although_many_ahead_of_it_cannot(cause):
    cluster = cluster_with(node("n", 1, labels={"zone": "a"}), gpu_class("l40s"), gpu_claim("a", "l40s"))
    first = [gated_pod("first", ["a"])] if cause == "claim is handed over" else []
    cluster.add(*first, *(gated_pod(f"stuck{number}", ["a"], **selector("typo")) for number in range(10)))
    cluster.wait()
    cluster.add(*(gated_pod(name, ["a"], **selector("b" if cause == "node joins" else "a")) for name in ("z", "y")))
    if cause == "binder restarts":
        cluster.restart()
    cluster.wait(timedelta(minutes=1))
    if first:
        hand_over(cluster, "first")
    elif cause == "node joins":
        cluster.add(node("o", 1, labels={"zone": "b"}))
    cluster.wait()
    assert [bool(cluster.pin(name)) for name in ("z", "y")] == [True, False]
    hand_over(cluster, "z")
    assert cluster.pin("y")
    cluster.delete("Pod", "y")
    cluster.wait()
    # Only the account has a timer left, for the turn of the month.
    assert (cluster.wait(timedelta(hours=1)), cluster.planner.next_deadline) == ([], START.replace(month=2))


def test_a_pod_far_back_does_not_fight_over_the_status_with_a_front_that_is_leaving():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"))
    for number in range(6):
        cluster.add(gated_pod(f"leaving{number}", ["a"], **selector("typo")))
        cluster.patch("Pod", f"leaving{number}", {"metadata": {"finalizers": ["example.com/slow"]}})
        cluster.delete("Pod", f"leaving{number}")
    cluster.add(gated_pod("p", ["a"], **selector("typo")))
    cluster.wait()
    assert cluster.wait(timedelta(minutes=1)) == []
    assert [(each.about.name, each.reason) for each in cluster.planner.events.pending] == [("p", "NodeAffinity")]


def own_budget(number):
    labels = {"plan": "paid", "team": f"t{number}"}
    return namespace(f"t{number}", labels), gpu_budget(f"t{number}", {"total": 1}, labels)


def own_budget_by_expression(number):
    budget = gpu_budget(f"t{number}", {"total": 1})
    rule = {"key": "team", "operator": "In", "values": [f"t{number}", "other"]}
    budget["spec"]["namespaceSelector"] = {"matchExpressions": [rule]}
    return namespace(f"t{number}", {"team": f"t{number}"}), budget


def own_tenant(number):
    return tenant_namespace(f"tenant-t{number}"), tenant_release(f"tenant-t{number}", {"gpu.cozystack.io/total": 1})


@pytest.mark.parametrize("make", [own_budget, own_budget_by_expression, own_tenant])
@pytest.mark.parametrize("namespaces_first", [True, False])
def test_taking_in_namespaces_with_a_limit_each_is_linear(make, namespaces_first):
    def cost(count):
        cluster, (homes, limits) = PaperCluster(*stand_ins.ALL), zip(*map(make, range(count)), strict=True)
        return calls_for(lambda: cluster.add(*(homes + limits if namespaces_first else limits + homes)))

    assert cost(100) <= 11 * cost(10)


@pytest.mark.parametrize(
    ("rule", "capped"),
    [
        (("In", ["a", "b"]), {"a", "b"}),
        (("NotIn", ["a"]), {"b", "none"}),
        (("Exists", []), {"a", "b"}),
        (("DoesNotExist", []), {"none"}),
    ],
)
@pytest.mark.parametrize("last", ["budget", "labels"])
def test_a_budget_follows_changes_to_its_selector_and_to_labels(rule, capped, last):
    plans = {"a": "a", "b": "b", "none": None}
    homes = (namespace(name, {"plan": "old"}) for name in plans)
    cluster = cluster_with(node("n", 3), gpu_class("l40s"), *homes, gpu_budget("cap", {"total": 0}, {"plan": "old"}))
    wanted = {"matchLabels": None, "matchExpressions": [{"key": "plan", "operator": rule[0], "values": rule[1]}]}
    patches = [("Namespace", name, {"metadata": {"labels": {"plan": plan}}}) for name, plan in plans.items()]
    patches.insert(3 if last == "budget" else 0, ("GPUBudget", "cap", {"spec": {"namespaceSelector": wanted}}))
    for patch in patches:
        cluster.patch(*patch)
    cluster.add(*(gpu_claim("c", "l40s", namespace=name) for name in plans))
    cluster.wait()
    assert {name for name in plans if cluster.where(f"{name}/c") == ["Pending:Budget"]} == capped
    cluster.delete("GPUBudget", "cap")
    cluster.wait()
    assert cluster.where(*(f"{name}/c" for name in plans)) == ["n"] * 3


def test_a_flood_of_events_neither_drops_nor_delays_another_namespaces():
    def event(home, number):
        return Event(Pod(key=f"{home}/p{number}", name=f"p{number}", namespace=home), "Capacity", "no room")

    events = EventQueue()
    events.add(event("before", 0))
    for number in range(5000):
        events.add_if_new(event("flood", number), START)
    events.add(event("after", 0))
    assert len(events) == len(events.pending) < 4200
    assert [events.pop().about.namespace for _ in range(4)] == ["before", "flood", "after", "flood"]


def test_work_that_is_cut_off_after_every_piece_comes_to_the_same_end():
    orders = (gpu_claim(name, "l40s") for name in "zyx")
    cluster = cluster_with(gpu_class("l40s"), *orders)
    cluster.add(node("n", 1), node("o", 1))
    cluster.restart()
    costs = []

    def one_piece():
        for write in cluster.planner.next_writes(cluster.now, lambda: True):
            cluster.send(write)

    while cluster.planner.has_work:
        costs.append(calls_for(one_piece))
    assert cluster.where("z", "y", "x") == ["n", "o", "Pending:Capacity"]
    assert len(costs) > 10
    assert max(costs) < sum(costs) / 3
