"""A cluster that is missing, unreachable, or has no gpuhold: each is one clear line."""

from datetime import UTC, datetime

import pytest

from gpuhold.cli.backups.export_file import writing
from lab.plugin import Plugin, run
from lab.ports import free_port

COMMANDS = ("classes", "nodes", "claims", "claim a --class b", "release a", "explain a", "drain-preview a", "usage")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_missing_crd(control_plane, command):
    error = Plugin(control_plane.kubeconfig)(command).error
    assert ("lacks the CRD of GPU" in error, "gpuhold.k8s.install" in error) == (True, True)


def test_an_export_or_an_import_needs_an_installation(control_plane, tmp_path):
    gpu, file = Plugin(control_plane.kubeconfig), tmp_path / "export.jsonl"
    assert ("lacks the CRD of GPU" in gpu(f"export {file}").error, file.exists()) == (True, False)
    with writing(file, datetime.now(UTC)):
        pass
    assert "has no gpuhold, or one too old" in gpu(f"import {file}").error


def test_doctor_names_every_missing_crd(control_plane):
    result = Plugin(control_plane.kubeconfig)("doctor")
    assert result.status == 1
    assert result.rows[:2] == [
        "fault crds missing: GPUAccount, GPUBudget, GPUClaim, GPUClass, GPUNode, GPUReservation, GPUSettings, "
        "GPUUsageRecord",
        "Fix: run 'ansible-playbook gpuhold.k8s.install'",
    ]


@pytest.mark.parametrize("command", [*COMMANDS, "doctor"])
def test_a_server_that_is_down_or_refuses_the_credentials(control_plane, tmp_path, command):
    refused = control_plane.kubeconfig_with_token("a-secret-that-has-expired")
    error = Plugin(refused)(command).error
    assert ("Renew the kubeconfig" in error, "a-secret" in error) == (True, False)
    down = tmp_path / "down"
    down.write_text(refused.read_text().replace(control_plane.url, f"https://127.0.0.1:{free_port()}"))
    assert "is unreachable" in Plugin(down)(command).error


def test_a_kubeconfig_that_is_missing_or_broken(control_plane, tmp_path):
    assert "No cluster is configured" in run("classes").error
    assert "does not exist" in Plugin(tmp_path / "none")("classes").error
    assert "context 'typo'" in Plugin(control_plane.kubeconfig)("classes --context typo").error
    (tmp_path / "broken").write_text("users: [a-secret")
    error = Plugin(tmp_path / "broken")("classes").error
    assert ("cannot be used" in error, "a-secret" in error) == (True, False)
