"""A binder that cannot start says why in one line."""

import json
import subprocess

import pytest

from lab.ansible import SCRIPTS
from lab.ports import free_port


def complaint(*flags):
    result = subprocess.run([SCRIPTS / "gpu-binder", *flags], capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == 1
    (line,) = (result.stdout + result.stderr).splitlines()
    return json.loads(line)["message"]


def test_a_missing_kubeconfig(tmp_path):
    assert "does not exist. Check --kubeconfig" in complaint(f"--kubeconfig={tmp_path}/none")


@pytest.mark.parametrize("text", ["", "token: hunter2: [", "- hunter2"])
def test_a_file_that_is_no_kubeconfig_is_not_quoted(tmp_path, text):
    (tmp_path / "config").write_text(text)
    message = complaint(f"--kubeconfig={tmp_path}/config")
    assert "cannot be used" in message
    assert "hunter2" not in message


def test_an_unreachable_server(control_plane, tmp_path):
    address = f"https://127.0.0.1:{free_port()}"
    (tmp_path / "config").write_text(control_plane.kubeconfig.read_text().replace(control_plane.url, address))
    assert f"{address} is unreachable" in complaint(f"--kubeconfig={tmp_path}/config")


def test_credentials_that_the_server_does_not_know(control_plane):
    assert "Renew the kubeconfig" in complaint(f"--kubeconfig={control_plane.kubeconfig_with_token('expired')}")


def test_missing_crds(control_plane):
    message = complaint(f"--kubeconfig={control_plane.kubeconfig}")
    assert "lacks the CRD of GPUClass. Run 'ansible-playbook gpuhold.k8s.install'" in message
