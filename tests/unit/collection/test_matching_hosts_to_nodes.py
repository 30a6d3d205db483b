import pytest
from ansible_collections.gpuhold.k8s.plugins.module_utils.node_matching import Host, match_hosts

from lab.objects import node

NODES = [
    node("gpu1", address="192.0.2.1"),
    node("gpu1.east.example", address="192.0.2.2"),
    node("gpu2.east.example", address="192.0.2.3"),
    node("gpu2.west.example", address="2001:db8::4"),
    node("gpu3.east.example", address="127.0.0.1"),
    node("gpu4"),
]


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        (Host("gpu1"), "gpu1"),
        (Host("GPU1.East.Example."), "gpu1.east.example"),
        (Host("gpu3"), "gpu3.east.example"),
        (Host("gpu4.mgmt.example"), "gpu4"),
        (Host("192.0.2.3"), "gpu2.east.example"),
        (Host("alias", aliases=["", "2001:DB8:0::4"]), "gpu2.west.example"),
        (Host("alias", aliases=["gpu4"]), "gpu4"),
        (Host("gpu2", aliases=["192.0.2.3"]), "gpu2.east.example"),
        (Host("gpu3", aliases=["192.0.2.1"]), "gpu3.east.example"),
        (Host("gpu1", node_name=" GPU4 "), "gpu4"),
    ],
)
def test_a_host_finds_its_node(host, expected):
    assert match_hosts([host], NODES) == ({host.name: expected}, {})


@pytest.mark.parametrize(
    ("host", "said"),
    [
        (Host("gpu9"), "matches no Node. Join it to the cluster, or set its gpu_node_name to one of: gpu1, "),
        (Host("192.0.2.99"), "matches no Node"),
        (Host("tunnel", aliases=["127.0.0.1"]), "matches no Node"),
        (Host("gpu2"), "one of: gpu2.east.example, gpu2.west.example."),
        (Host("gpu2", aliases=["192.0.2.1"]), "matches several Nodes"),
        (Host("gpu1", node_name="gpu3"), "has gpu_node_name 'gpu3', and there is no such Node"),
    ],
)
def test_any_other_host_is_told_what_to_do(host, said):
    matches, problems = match_hosts([host, Host("gpu4")], NODES)
    assert matches == {"gpu4": "gpu4"}
    assert said in problems[host.name]


def test_a_node_goes_to_at_most_one_host():
    matches, problems = match_hosts([Host("gpu4.a"), Host("gpu4.b"), Host("gpu1"), Host("192.0.2.1")], NODES)
    assert matches == {"gpu1": "gpu1"}
    assert problems.keys() == {"gpu4.a", "gpu4.b", "192.0.2.1"}
