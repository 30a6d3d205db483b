import runpy
import subprocess
import sys
import zipfile

import pytest

from gpuhold_host.kubelet import KNOWN_SOCKETS
from lab.ansible import CHECKOUT

FILES = CHECKOUT / "roles/agent/files"
SURVEY = runpy.run_path(FILES / "survey.py")


def touch(root, *paths):
    for path in paths:
        (root / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        (root / path.lstrip("/")).touch()


def bundle(*flags):
    return subprocess.run([sys.executable, FILES / "bundle.py", *flags], capture_output=True, text=True, check=False)


def test_the_role_looks_for_the_socket_where_the_facts_do():
    assert tuple(SURVEY["SOCKETS"]) == KNOWN_SOCKETS


@pytest.mark.parametrize("kubeconfig", SURVEY["KUBECONFIGS"])
def test_each_distributions_credentials_are_found_unless_others_are_chosen(tmp_path, kubeconfig):
    touch(tmp_path, kubeconfig, "/own.conf")
    assert SURVEY["survey"]("", "", str(tmp_path), str(tmp_path))["kubeconfig"] == kubeconfig
    assert SURVEY["survey"]("/own.conf", "", str(tmp_path), str(tmp_path))["kubeconfig"] == "/own.conf"


def test_all_that_is_missing_is_named_with_its_fix(tmp_path, monkeypatch):
    with monkeypatch.context() as old:
        old.setattr(sys, "version_info", (3, 9, 2))
        old.setitem(sys.modules, "ensurepip", None)
        missing = " ".join(SURVEY["survey"]("", "", str(tmp_path), str(tmp_path))["missing"])
    for fix in "agent_python", "python3.9-venv", "agent_mode=daemonset", "agent_host_kubeconfig", "resources_socket":
        assert fix in missing


def test_an_interrupted_install_is_not_taken_for_a_whole_one(tmp_path):
    touch(tmp_path, "whole/bin/gpu-node-agent", "half/bin/python")
    found = SURVEY["survey"]("", "", str(tmp_path), str(tmp_path))
    assert (len(found["releases"]), found["complete"]) == (2, [str(tmp_path / "whole")])


def test_the_bundle_has_the_collections_own_code_and_its_digest_follows_the_wheels(tmp_path):
    assert "make wheelhouse" in bundle("--wheelhouse", tmp_path).stderr
    touch(tmp_path, "hatchling-1.whl", "gpuhold-0.0.1.whl")
    first = bundle("--wheelhouse", tmp_path, "--output", tmp_path / "bundle.zip").stdout
    with zipfile.ZipFile(tmp_path / "bundle.zip") as packed:
        assert "source/controller/gpuhold/agent/main.py" in packed.namelist()
        assert [name for name in packed.namelist() if name.endswith(".whl")] == ["wheels/hatchling-1.whl"]
    assert bundle("--wheelhouse", tmp_path).stdout == first
    touch(tmp_path, "grpcio-2.whl")
    assert bundle("--wheelhouse", tmp_path).stdout != first
