from datetime import timedelta

import pytest

from gpuhold.binder.options import parse_options


def test_defaults():
    options = parse_options([])
    assert (options.namespace, options.enable_gpu, options.leader_elect) == ("gpuhold-system", True, True)
    assert (options.lost_capacity_grace, options.usage_retention) == (timedelta(minutes=5), timedelta(days=400))
    assert (options.gpu_resource_names, options.gpu_raw_resource_names) == ((), "allowed")
    assert options.health_probe_bind_address == (None, 8081)
    assert options.metrics_bind_address == (None, 8080)
    assert options.webhook_bind_address == (None, 9443)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--leader-elect=False", False),
        ("--enable-gpu", True),
        ("--lost-capacity-grace=1m 30s", timedelta(seconds=90)),
        ("--lost-capacity-grace=0", timedelta(0)),
        ("--usage-retention=180d", timedelta(days=180)),
        ("--metrics-bind-address=0", None),
        ("--metrics-bind-address=[::1]:80", ("::1", 80)),
        ("--gpu-resource-names=a.io/x, b.io/y,", ("a.io/x", "b.io/y")),
        ("--gpu-raw-resource-names= Forbidden", "forbidden"),
    ],
)
def test_values_as_people_write_them(flag, value):
    assert getattr(parse_options([flag]), flag[2:].partition("=")[0].replace("-", "_")) == value


@pytest.mark.parametrize(
    ("flag", "advice"),
    [
        ("--leader-elect=maybe", "neither true nor false"),
        ("--lost-capacity-grace=300", "like 30s"),
        ("--usage-retention=-1h", "between 0"),
        ("--usage-retention=12m", "could mean months"),
        ("--usage-retention=6 M", "could mean months"),
        ("--metrics-bind-address=8080", "like :8081"),
        ("--gpu-resource-names=gpu", "such as nvidia.com/gpu"),
    ],
)
def test_a_bad_value_exits_2_with_advice(flag, advice, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse_options([flag])
    assert advice in capsys.readouterr().err
