"""The modules that read the cluster back, beside `kubectl gpu`."""

import json

import pytest
import yaml

from lab import objects
from lab.fleet import Fleet
from lab.plugin import Plugin

pytestmark = pytest.mark.slow
RECORD = {"namespace": "shop", "claim": "old", "claimUID": "u", "className": "shop", "count": 2}
RECORD |= {"from": "2020-01-31T23:00:00Z", "until": "2020-02-01T02:00:00Z", "price": "2.49", "currency": "EUR"}


@pytest.fixture(scope="module")
def results(api, ansible, control_plane, binder):
    """Of one play, by each task's name."""
    fleet = Fleet(api, "shop", {"a": 4})
    api.create(objects.gpu_budget("all", {"total": 9}))
    api.create({"apiVersion": objects.API_VERSION, "kind": "GPUUsageRecord", "metadata": {"name": "u"}, "spec": RECORD})
    fleet.hold("train", "a", 2)
    metadata = {"name": "team", "namespace": "shop"}
    reservation = {"kind": "GPUReservation", "metadata": metadata, "spec": {"className": "shop"}}
    api.create({"apiVersion": objects.API_VERSION} | reservation)
    api.wait_for("GPUReservation", "team", lambda found: found["status"]["heldUnits"] == 1, "shop")
    api.wait_for("GPUBudget", "all", lambda found: found["status"]["used"] == {"total": 3})
    fleet.wait_free(1)

    content = yaml.safe_load(control_plane.kubeconfig.read_text())
    tasks = {
        "classes": ("class", {"kubeconfig": content}),
        "claims": ("claim", {"namespace": "shop", "name": " Train"}),
        "reservations": ("reservation", {}),
        "budgets": ("budget", {}),
        "usage": ("usage", {"start_at": "2020-02-01", "end_at": "2020-03-01", "by": ["namespace", "price"]}),
        "vague": ("usage", {"start_at": "2020-02-01 10:00"}),
        "forbidden": ("claim", {"kubeconfig": control_plane.kubeconfig_for("stranger")}),
    }
    play = [
        {f"gpuhold.k8s.gpu_{noun}_info": {"kubeconfig": control_plane.kubeconfig} | options}
        | {"register": name, "ignore_errors": True, "check_mode": True}
        for name, (noun, options) in tasks.items()
    ]
    saved = ansible.folder / "results.json"
    ansible.tasks([*play, {"copy": {"content": f"{{{{ [{', '.join(tasks)}] | to_json }}}}", "dest": saved}}])
    return dict(zip(tasks, json.loads(saved.read_text()), strict=True))


@pytest.mark.parametrize(
    ("returned", "command", "key", "figure"),
    [
        ("classes", "classes", "free", 1),
        ("reservations", "reservations -A", "heldUnits", 1),
        ("budgets", "budget -A", "limits", [{"key": "total", "used": 3, "limit": 9, "full": False}]),
        ("usage", "usage --cost --month 2020-02 --by namespace,price", "cost", "9.96"),
    ],
)
def test_a_module_gives_what_kubectl_gpu_gives(results, control_plane, returned, command, key, figure):
    (item,) = results[returned][returned]
    assert [item] == Plugin(control_plane.kubeconfig).json(command)["items"]
    assert (item[key], results[returned]["changed"]) == (figure, False)


def test_a_name_chooses_one_item(results):
    assert [(each["name"], each["nodeName"]) for each in results["claims"]["claims"]] == [("train", "shop-a")]


def test_usage_has_its_totals_and_its_window(results):
    totals = [results["usage"][key] for key in ("gpu_hours", "costs", "start_at", "end_at")]
    assert totals == [4, {"EUR": "9.96"}, "2020-02-01T00:00:00Z", "2020-03-01T00:00:00Z"]


def test_an_error_names_the_modules_options(results):
    assert results["vague"]["msg"].startswith("start_at: '2020-02-01 10:00' is ambiguous without a time zone")
    assert results["forbidden"]["msg"].endswith("Name a namespace of yours with the option namespace.")
