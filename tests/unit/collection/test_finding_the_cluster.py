import json
from pathlib import Path

import pytest
import yaml

from gpuhold_host.api_errors import ClusterError
from gpuhold_host.kubeconfig import find_cluster, load_configuration


def write(folder, name, current):
    config = {
        "current-context": current,
        "contexts": [{"name": name, "context": {"cluster": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.invalid"}}],
    }
    (folder / name).write_text(json.dumps(config))
    return folder / name


@pytest.mark.parametrize(("first", "chosen"), [("stage", "stage"), ("", "prod")])
def test_of_several_files_the_first_with_a_current_context_decides_as_in_kubectl(tmp_path, first, chosen):
    paths = f"{write(tmp_path, 'stage', first)}:{write(tmp_path, 'prod', 'prod')}"
    assert load_configuration(paths, None).host == f"https://{chosen}.invalid"
    assert find_cluster(paths, None) == (chosen, f"https://{chosen}.invalid")


def test_in_a_pod_a_named_context_never_means_the_pods_own_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    assert str(find_cluster(None, None)) == "this pod's ServiceAccount, server https://[::1]:6443"
    with pytest.raises(ClusterError, match="config does not exist"):
        find_cluster(None, "stage")


@pytest.mark.parametrize(
    "playbook", sorted(Path(__file__).parents[3].glob("playbooks/*.yml")), ids=lambda path: path.stem
)
def test_every_playbook_begins_by_checking_the_inventory(playbook):
    while imported := yaml.safe_load(playbook.read_text())[0].get("ansible.builtin.import_playbook"):
        playbook = playbook.parent / imported
    assert playbook.name == "check_inventory.yml"
