"""The modules gpu_claim and gpu_reservation, with a namespace administrator's rights."""

import json

import pytest

from lab.fleet import Fleet
from lab.objects import gpu_claim, pod
from lab.waiting import eventually

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture(scope="module")
def control_plane_options():
    # It fills the role admin with the rules that are aggregated to it.
    return {"controller_manager": True}


@pytest.fixture(scope="module")
def fleet(api, binder):
    return Fleet(api, "shop", {"a": 4}, maxCount=3)


@pytest.fixture(scope="module")
def run(api, ansible, control_plane, fleet):
    """Runs one task for each set of arguments, and returns their results."""
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "admin"},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": "tenant"}],
    }
    metadata = {"name": "tenant", "namespace": "shop"}
    api.create({"apiVersion": f"{RBAC}/v1", "kind": "RoleBinding", "metadata": metadata} | binding)
    api.wait_for("ClusterRole", "admin", lambda role: "gpuclaims" in str(role["rules"]))
    common = {"kubeconfig": control_plane.kubeconfig_for("tenant"), "namespace": "shop", "class_name": "shop"}
    saved = ansible.folder / "results.json"

    def run_tasks(*tasks, module="gpu_claim"):
        play = [
            {
                f"gpuhold.k8s.{module}": common | {key: value for key, value in task.items() if key != "check_mode"},
                "check_mode": task.get("check_mode", False),
                "register": f"result{number}",
                "ignore_errors": True,
            }
            for number, task in enumerate(tasks)
        ]
        results = ", ".join(task["register"] for task in play)
        ansible.tasks([*play, {"copy": {"content": f"{{{{ [{results}] | to_json }}}}", "dest": saved}}])
        return json.loads(saved.read_text())

    return run_tasks


def test_it_orders_once_keeps_the_hold_from_a_changed_order_and_gives_it_back(run, fleet):
    order = {"name": "train", "class_name": " Shop", "count": "2", "node_selector": {"slot": "a"}, "wait": True}
    absent = {"name": "train", "state": "absent", "wait": True}
    dry = {"check_mode": True}
    results = run(order | dry, order, order, order | {"count": 3}, absent | dry, absent, absent)

    assert [result["changed"] for result in results] == [True, True, False, False, True, True, False]
    assert [result["failed"] for result in results] == [False, False, False, True, False, False, False]
    held = results[1]
    assert (held["phase"], held["node_name"], held["resource_name"]) == ("Bound", "shop-a", fleet.resource)
    assert "is for 2 of class shop on nodes with slot=a, and cannot change to 3" in results[3]["msg"]
    assert results[-1]["phase"] is None
    assert [record["from"] for record in fleet.records()] == [held["held_since"]]


def test_a_reservation_is_ordered_resized_and_given_back(run, api):
    fleet = Fleet(api, "pool", {"a": 2, "b": 2})
    order = {"name": "team", "class_name": "pool", "count": 2, "wait": True, "wait_timeout": 60}
    order |= {"pod_selector": {"tier": 1}, "labels": {"contract": 7}, "annotations": {"paid": True}}
    refused, first, grown, kept, other, too_many = run(
        order | {"replicas": 3},
        order,
        order | {"replicas": "2"},
        order,
        order | {"count": 1},
        order | {"replicas": 3, "wait_timeout": 2},
        module="gpu_reservation",
    )

    def figures(result):
        return [result[key] for key in ("failed", "changed", "phase", "ready", "replicas", "held_units", "reason")]

    assert figures(refused) == [True, False, None, False, 0, 0, "Capacity"]
    assert refused["msg"].endswith("set queue: true.")
    assert figures(first) == [False, True, "Active", True, 1, 2, None]
    assert figures(grown) == [False, True, "Active", True, 2, 4, None]
    assert figures(kept) == [False, False, "Active", True, 2, 4, None]
    assert "cannot change to 1 of class pool. Order another reservation" in other["msg"]
    assert figures(too_many) == [True, True, "Active", False, 2, 4, "Capacity"]
    stored = api.get("GPUReservation", "team", "shop")
    assert stored["spec"]["podSelector"] == {"matchLabels": {"tier": "1"}}
    assert (stored["metadata"]["labels"], stored["metadata"]["annotations"]) == ({"contract": "7"}, {"paid": "true"})

    api.create(pod("user", {fleet.resource: 1}, namespace="shop", labels={"tier": "1"}))
    binding = {"metadata": {"name": "user"}, "target": {"name": "pool-a"}}
    api.request("POST", f"{api.path('Pod', 'user', 'shop')}/binding", binding)
    api.wait_for("GPUReservation", "team", lambda found: found["status"]["usedUnits"] == 1, "shop")
    absent = {"name": "team", "state": "absent", "wait": True}
    (in_use,) = run(absent | {"wait_timeout": 1}, module="gpu_reservation")
    assert "the pods and VMs that use 1 of its units" in in_use["msg"]
    api.delete("Pod", "user", "shop", gracePeriodSeconds=0)
    (gone,) = run(absent, module="gpu_reservation")
    assert figures(gone) == [False, False, None, False, 0, 0, None]


def test_labels_and_annotations_follow_the_task_and_spare_those_of_others(run, fleet, api):
    order = {
        "name": "tagged",
        "labels": {"team": "vision ", "tier": 1},
        "annotations": {"note": "a: {b}", "paid": True},
    }
    first, again, bad = run(order, order, order | {"labels": {"cuda": 12.1}})
    assert (first["changed"], again["changed"], "Quote it" in bad["msg"]) == (True, False, True)
    api.patch("GPUClaim", "tagged", {"metadata": {"labels": {"theirs": "x"}}}, "shop")
    run(order | {"labels": {"team": "vision "}})
    metadata = api.get("GPUClaim", "tagged", "shop")["metadata"]
    assert metadata["labels"] == {"team": "vision", "theirs": "x"}
    assert metadata["annotations"] == {"note": "a: {b}", "paid": "true"}
    api.delete("GPUClaim", "tagged", "shop")
    api.wait_gone("GPUClaim", "tagged", "shop")


def test_an_order_that_cannot_be_met_fails_with_its_own_reason(run, fleet, api):
    fleet.hold("hog", "a", 3)
    order = {"name": "late", "count": 2, "wait": True, "wait_timeout": 3}
    refused, queued = run(order, order | {"queue": True})

    assert (refused["failed"], refused["changed"], refused["phase"]) == (True, False, None)
    assert "2 units of class shop" in refused["msg"]
    assert (refused["reason"], refused["msg"].endswith("set queue: true.")) == ("Capacity", True)
    assert [word for word in ("credentials", "annotat", "webhook") if word in refused["msg"]] == []
    assert (queued["failed"], queued["changed"], queued["reason"]) == (True, True, "Capacity")
    assert fleet.wait_reason("late", "Capacity").rstrip(".") in queued["msg"]

    api.patch("GPUClass", "shop", {"spec": {"maxCount": 1}})
    fleet.wait_reason("late", "MaxCount")
    (hopeless,) = run(order | {"queue": True, "wait_timeout": 3600})
    assert (hopeless["failed"], hopeless["reason"]) == (True, "MaxCount")


def test_a_claim_in_use_outlasts_its_deletion_and_the_user_is_named(run, fleet, api):
    api.create(gpu_claim("busy", "shop", namespace="shop", wait=True))
    fleet.start_pod("notebook", ["busy"])
    eventually(lambda: not api.get("Pod", "notebook", "shop")["spec"].get("schedulingGates"))
    deleted, ordered = run({"name": "busy", "state": "absent", "wait": True, "wait_timeout": 1}, {"name": "busy"})

    assert (deleted["failed"], deleted["changed"], deleted["phase"]) == (True, True, "Attached")
    assert "until the pod notebook has ended" in deleted["msg"]
    assert "is being deleted" in ordered["msg"]
