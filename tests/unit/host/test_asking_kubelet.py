import runpy
import socket
from pathlib import Path

import pytest

from gpuhold_host import kubelet as client
from gpuhold_host.kubelet import KubeletError, PluginDevice, Pod, message_classes, read_kubelet
from lab.kubelet import Kubelet

NAME = "example.com/gpu"
DEVICE = PluginDevice(NAME, "42")


@pytest.fixture
def kubelet():
    with Kubelet() as running:
        running.offer(NAME, [42])
        yield running


def test_one_read_is_two_calls_and_repeats_are_one_device(kubelet):
    kubelet.assign("a", "vm", NAME, [42, 42], container="sidecar")
    kubelet.assign("a", "vm", NAME, [42])
    kubelet.assign("a", "web", NAME, [])
    view = read_kubelet(str(kubelet.socket))
    assert (view.allocatable, view.held) == ({DEVICE}, {Pod("a", "vm"): {DEVICE}})
    assert kubelet.calls == {"GetAllocatableResources": 1, "List": 1}


def test_a_reply_past_grpcs_default_limit_is_read_whole(kubelet):
    for pod in range(250):
        kubelet.assign("a", f"pod-{pod}", NAME, ["x" * 19_000])
    assert len(read_kubelet(str(kubelet.socket)).held) == 250


def test_a_reply_past_16_mib_is_refused_without_a_retry(kubelet):
    kubelet.assign("a", "vm", NAME, ["x" * 2**24])
    with pytest.raises(KubeletError, match="RESOURCE_EXHAUSTED"):
        read_kubelet(str(kubelet.socket))
    assert kubelet.calls["List"] == 1


def test_a_rate_limit_is_retried_but_not_for_ever(kubelet, monkeypatch):
    monkeypatch.setattr(client, "RATE_LIMIT_PAUSES", (0, 0))
    kubelet.rate_limited_calls = 2
    assert read_kubelet(str(kubelet.socket)).allocatable == {DEVICE}
    kubelet.rate_limited_calls = 3
    with pytest.raises(KubeletError, match="rate limit"):
        read_kubelet(str(kubelet.socket))


def test_a_hung_kubelet_meets_the_deadline(kubelet):
    kubelet.delay = 1
    with pytest.raises(KubeletError, match="DEADLINE_EXCEEDED"):
        read_kubelet(str(kubelet.socket), timeout=0.05)


def test_a_restarted_kubelet_is_read_at_once_and_keeps_its_assignments(kubelet):
    kubelet.assign("a", "vm", NAME, [42])
    kubelet.stop()
    with pytest.raises(KubeletError, match=str(kubelet.socket)):
        read_kubelet(str(kubelet.socket))
    kubelet.restart(plugins_register=False)
    view = read_kubelet(str(kubelet.socket))
    assert (view.allocatable, view.held) == (set(), {Pod("a", "vm"): {DEVICE}})


def test_known_sockets_are_tried_past_absent_and_stale_ones(kubelet, monkeypatch):
    absent, stale = (str(kubelet.socket.with_name(name)) for name in ("absent", "stale"))
    with socket.socket(socket.AF_UNIX) as leftover:
        leftover.bind(stale)
    monkeypatch.setattr(client, "KNOWN_SOCKETS", (absent, stale, str(kubelet.socket)))
    assert read_kubelet().allocatable == {DEVICE}
    with pytest.raises(KubeletError, match="UNAVAILABLE"):
        read_kubelet(stale)


def test_a_socket_path_is_not_read_as_a_url(kubelet):
    odd = kubelet.socket.with_name("a b?c#%41")
    odd.symlink_to(kubelet.socket)
    assert read_kubelet(str(odd)).allocatable == {DEVICE}


def test_field_numbers_are_kubelets_and_unknown_fields_are_skipped():
    """The stand-in kubelet shares the descriptor, so these bytes are built without it."""

    def field(number, *parts):
        payload = b"".join(parts)
        return bytes([number << 3 | 2, len(payload)]) + payload

    devices = field(1, b"a.io/gpu"), field(2, b"1"), field(2, b"2"), field(3, field(1))
    container = field(3, field(1, b"main"), field(2, *devices), field(5, field(2, b"claim")))
    reply = field(1, field(1, b"vm"), field(2, b"tenant"), container)
    (pod,) = message_classes()["v1.ListPodResourcesResponse"].FromString(reply).pod_resources
    (offered,) = message_classes()["v1.AllocatableResourcesResponse"].FromString(field(1, *devices)).devices
    assert (pod.namespace, pod.name, pod.containers[0].devices[0]) == ("tenant", "vm", offered)
    assert (offered.resource_name, list(offered.device_ids)) == ("a.io/gpu", ["1", "2"])


def test_the_descriptor_is_current():
    generator = runpy.run_path(str(Path(__file__).parents[3] / "proto/generate.py"))
    assert generator["TARGET"].read_text() == generator["render"](), "run: python proto/generate.py"
