from types import SimpleNamespace

import pytest

from gpuhold.agent import sync
from gpuhold.agent.options import parse_options


@pytest.mark.parametrize(("interval", "stale_after"), [("1s", 90), ("5m", 900)])
def test_an_agent_whose_syncs_keep_failing_turns_unready(monkeypatch, tmp_path, interval, stale_after):
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(sync, "time", clock)
    syncer = sync.Syncer(parse_options(["--node-name=n", f"--interval={interval}", f"--kubeconfig={tmp_path}/none"]))
    assert not syncer.is_current()
    monkeypatch.setattr(syncer, "_sync", lambda: None)
    syncer.sync()
    monkeypatch.setattr(syncer, "_sync", lambda: 1 / 0)
    ready = []
    for clock.seconds in (stale_after - 1, stale_after):
        syncer.sync()
        ready.append(syncer.is_current())
    assert ready == [True, False]
