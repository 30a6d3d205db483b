import pytest

from lab.objects import RESOURCE, gpu_claim, gpu_class, node, pod
from lab.paper_cluster import cluster_with, gpu_node


def taint(key, effect="NoSchedule", **rest):
    return [{"key": key, "effect": effect, **rest}]


@pytest.mark.parametrize(
    ("host", "offer", "serves"),
    [
        pytest.param({}, {}, True, id="plain"),
        pytest.param({"ready": False}, {}, False, id="not ready"),
        pytest.param({"unschedulable": True}, {}, False, id="cordoned"),
        pytest.param({}, {"nodeSelector": {"zone": "a"}}, False, id="label missing"),
        pytest.param({"labels": {"zone": "a"}}, {"nodeSelector": {"zone": "a"}}, True, id="label present"),
        pytest.param({"taints": taint("gpu")}, {}, False, id="NoSchedule"),
        pytest.param({"taints": taint("gpu", "NoExecute")}, {}, False, id="NoExecute"),
        pytest.param({"taints": taint("gpu", "PreferNoSchedule")}, {}, True, id="PreferNoSchedule"),
        pytest.param({"taints": taint("gpu")}, {"tolerations": [{"operator": "Exists"}]}, True, id="all tolerated"),
        pytest.param({"taints": taint("gpu", value="1")}, {"tolerations": [{"key": "gpu", "value": "1"}]}, True),
        pytest.param({"taints": taint("gpu", value="1")}, {"tolerations": [{"key": "gpu", "value": "2"}]}, False),
        pytest.param({"taints": taint("node.kubernetes.io/not-ready")}, {}, True, id="stale not-ready taint"),
        pytest.param({"taints": taint("node.kubernetes.io/disk-pressure")}, {}, False, id="other system taint"),
    ],
)
def test_which_nodes_serve(host, offer, serves):
    cluster = cluster_with(node("n", 2, **host), gpu_class("l40s", **offer), gpu_claim("a", "l40s"))
    assert cluster.where("a") == ["n" if serves else "Pending:Capacity"]
    status = cluster.find("GPUClass", "l40s")["status"]
    assert (status["free"], status["maxFreePerNode"]) == ((1, 1) if serves else (0, 0))


def container(units, **rest):
    return {"name": "c", "resources": {"limits": {RESOURCE: str(units)}}, **rest}


@pytest.mark.parametrize(
    ("spec", "phase", "free"),
    [
        pytest.param({"containers": [container(1), container(2)]}, "Running", 5, id="containers add up"),
        pytest.param({"containers": [container(1)], "initContainers": [container(3)]}, "Pending", 5, id="init"),
        pytest.param(
            {"containers": [container(1)], "initContainers": [container(2, restartPolicy="Always"), container(3)]},
            "Running",
            3,
            id="a sidecar runs beside a later init container",
        ),
        pytest.param(
            {"containers": [container(1)], "initContainers": [container(3), container(1, restartPolicy="Always")]},
            "Running",
            5,
            id="but not beside an earlier one",
        ),
        pytest.param({"containers": [container(4)]}, "Succeeded", 8, id="finished"),
        pytest.param({"containers": [container(12)]}, "Running", 0, id="never below zero"),
    ],
)
def test_raw_pods_lower_the_free_units(spec, phase, free):
    cluster = cluster_with(
        node("n", 8), gpu_class("l40s"), pod("raw", nodeName="n", **spec) | {"status": {"phase": phase}}
    )
    assert cluster.find("GPUClass", "l40s")["status"]["free"] == free


def test_a_degraded_resource_serves_only_its_usable_units():
    report = gpu_node("n", degraded=[{"resourceName": RESOURCE, "usable": 3}])
    assert cluster_with(node("n", 4), gpu_class("l40s"), report).find("GPUClass", "l40s")["status"]["free"] == 3


def test_a_node_that_is_gone_supplies_nothing():
    supply = cluster_with().view.supply
    assert (list(supply.resources("n")), supply.served("n", RESOURCE), supply.installed("n")) == ([], 0, {})


def test_the_rules_cannot_change_the_view():
    view = cluster_with(node("n", 1)).view
    with pytest.raises(TypeError):
        del view.nodes["n"]
