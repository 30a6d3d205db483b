"""A catalog that a repository owns. The tests run in order."""

import pytest

from lab import objects
from lab.fleet import Fleet
from lab.waiting import eventually


def entry(name, resource):
    return {"name": name, "vendor": "nvidia", "model": "L40S", "mode": "passthrough", "resource_name": resource}


def budget(name, total):
    return {"name": name, "namespaces": ["shop"], "limits": {"total": total}}


@pytest.fixture(scope="module")
def publish(ansible, api, binder):
    def run(*flags, check=True, **variables):
        named = {f"catalog_{name}": value for name, value in variables.items()}
        return ansible.playbook("gpuhold.k8s.catalog", *flags, variables=named, check=check)

    return run


@pytest.fixture(scope="module")
def shop(api, publish):
    """The role's classes shop, which has a hold, and idle; its budget acme; and a class and a budget made by hand."""
    fleet = Fleet(api, "shop", {"a": 4})
    api.create(objects.node("spare", {"example.com/idle": 2}))
    api.create(objects.gpu_class("by-hand", "example.com/other"))
    api.create(objects.gpu_budget("by-hand", {"total": 9}))
    classes = [entry("shop", fleet.resource) | {"default": "yes"}, entry("idle", "example.com/idle")]
    publish(classes=classes, budgets=[budget("acme", 2)])
    assert api.get("GPUClass", "shop")["spec"]["default"] is True
    fleet.hold("train", "a")
    return fleet


def names(api, kind):
    return {item["metadata"]["name"] for item in api.list(kind)}


def test_leftovers_are_named_then_shown_then_pruned(shop, publish, api, control_plane):
    renamed = {"classes": [entry("shop", shop.resource)], "budgets": [budget("acme-gold", 4)]}
    said = " ".join(publish(**renamed).output.split())
    assert "The budget acme was published by this role and is not listed, but it still caps" in said
    assert ("The class idle was published" in said, "by-hand was published" in said) == (True, False)

    renamed["classes"].append(entry("spare", "example.com/idle"))
    shown = publish("--check", "--diff", **renamed, prune=True).output
    assert ("--- before: GPUBudget acme\n" in shown, "--- before: GPUClass idle\n" in shown) == (True, True)
    assert ("acme" in names(api, "GPUBudget"), "idle" in names(api, "GPUClass")) == (True, True)

    start = len(control_plane.writes("admin"))
    publish(**renamed, prune="yes")
    writes = [(each["verb"], each["objectRef"]["name"]) for each in control_plane.writes("admin")[start:]]
    assert writes[-2:] == [("delete", "idle"), ("delete", "acme")]
    assert names(api, "GPUBudget") == {"acme-gold", "by-hand"}
    eventually(lambda: names(api, "GPUClass") == {"shop", "spare", "by-hand"})


def test_a_class_in_use_is_not_renamed_over_and_its_removal_ends_no_hold(shop, publish, api):
    held = shop.status("train")
    absent = {"name": " Shop", "state": "absent"}
    refused = publish(classes=[absent, entry("store", shop.resource)], check=False)
    assert "shop is being removed, but has those nodes until its last claim ends" in refused.output
    assert "deletionTimestamp" not in api.get("GPUClass", "shop")["metadata"]

    gone = {"classes": [absent], "budgets": [{"name": name, "state": "absent"} for name in ("by-hand", "never-was")]}
    assert "goes with its last hold. It has 1 claim." in " ".join(publish(**gone).output.split())
    assert publish(**gone).changed == 0
    assert api.get("GPUClass", "shop")["metadata"]["deletionTimestamp"]
    assert (shop.status("train"), names(api, "GPUBudget")) == (held, {"acme-gold"})
    api.delete("GPUClaim", "train", "shop")
    api.wait_gone("GPUClass", "shop")
