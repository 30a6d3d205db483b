from datetime import timedelta

import pytest

from gpuhold.agent.options import parse_options


def test_the_defaults_and_the_name_from_the_environment(monkeypatch):
    monkeypatch.setenv("NODE_NAME", " GPU-1\r\n")
    options = parse_options([])
    assert (options.node_name, options.interval) == ("gpu-1", timedelta(seconds=30))
    assert (options.sysfs, options.procfs, options.health_probe_bind_address) == ("/sys", "/proc", (None, 8081))
    assert options.pod_resources_socket == "/var/lib/kubelet/pod-resources/kubelet.sock"
    assert parse_options(["--node-name=other"]).node_name == "other"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "set NODE_NAME"),
        (["--node-name=a,status.phase=Failed"], "cannot be a Node's name"),
        (["--node-name=a", "--interval=900ms"], "the least is 1s"),
        (["--node-name=a", "--interval=30"], "like 30s"),
        (["--node-name=a", "--health-probe-bind-address=8081"], "like :8081"),
    ],
)
def test_a_bad_flag_exits_with_2_and_says_the_fix(flags, words, monkeypatch, capsys):
    monkeypatch.delenv("NODE_NAME", raising=False)
    with pytest.raises(SystemExit) as ended:
        parse_options(flags)
    assert ended.value.code == 2
    assert words in capsys.readouterr().err
