"""The lab leaves nothing running, sees no real cluster, and says what it lacks."""

import os
import platform
import sys
from pathlib import Path

import psutil
import pytest

from lab import binaries
from lab.ansible import CHECKOUT
from lab.errors import LabError
from lab.process import Process
from lab.waiting import eventually, wait_for

PARENT = """
import pathlib, time
from lab.process import Process
child = Process(["sleep", "600"], pathlib.Path("child.log").absolute())
child.start()
print(child.pid, flush=True)
time.sleep(600)
"""


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_child_ends_when_the_lab_is_killed(tmp_path):
    parent = Process([sys.executable, "-c", PARENT], tmp_path / "parent.log", {"PYTHONPATH": str(CHECKOUT / "tests")})
    parent.start()
    child = int(wait_for(parent.log.read_text))
    assert not has_ended(child)
    parent.kill()
    eventually(lambda: has_ended(child))


def test_tests_have_no_kubeconfig_to_fall_back_on():
    assert Path.home().name.startswith("gpuhold-home-")
    assert not [name for name in os.environ if name.startswith(("KUBECONFIG", "K8S_AUTH_", "KUBERNETES_"))]


def test_another_platform_is_told_how_to_bring_its_own_binaries(monkeypatch):
    monkeypatch.delenv(binaries.OVERRIDE, raising=False)
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(LabError, match=r"this is Darwin .* set GPUHOLD_LAB_BINARIES to a folder"):
        binaries.binary("etcd")


def test_a_folder_of_binaries_that_lacks_one_names_it(monkeypatch, tmp_path):
    monkeypatch.setenv(binaries.OVERRIDE, str(tmp_path))
    with pytest.raises(LabError, match="etcd is missing or not executable"):
        binaries.binary("etcd")
