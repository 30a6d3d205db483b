"""The roles' work on the control node ignores what a user's play and inventory say about reaching the hosts."""

import pytest
import yaml

from lab.objects import node

# Whatever took these settings would fail at once, without opening a connection or changing its user.
REMOTE = {
    "ansible_connection": "ssh",
    "ansible_ssh_executable": "/bin/false",
    "ansible_become": True,
    "ansible_become_user": "nobody",
    "ansible_become_exe": "/bin/false",
    "ansible_python_interpreter": "/bin/false",
}
HOST_SETTINGS_STAND = {
    "ansible.builtin.assert": {
        "that": ["ansible_connection == 'ssh'", "ansible_become", "ansible_python_interpreter == '/bin/false'"]
    }
}


@pytest.mark.parametrize("hosts", [["gpu-1"], ["gpu-1", "localhost"]], ids=["implicit localhost", "explicit localhost"])
def test_roles_reach_the_cluster_from_a_play_on_remote_hosts_with_become(ansible, api, tmp_path, hosts):
    if not api.find("Node", "gpu-1"):
        api.create(node("gpu-1", 4))
    budget = f"of-{len(hosts)}-hosts"
    variables = {
        "gpu_kubeconfig": str(ansible.variables["gpu_kubeconfig"]),
        "agent_mode": "none",
        "agent_manage_host": False,
        "catalog_budgets": [{"name": budget, "namespace_selector": {}, "limits": {"total": 1}}],
    }
    inventory = {"all": {"vars": ansible.variables | variables | REMOTE, "hosts": dict.fromkeys(hosts)}}
    tasks = [
        {"ansible.builtin.import_role": {"name": "gpuhold.k8s.binder"}},
        {"ansible.builtin.include_role": {"name": "gpuhold.k8s.agent"}},
        {"ansible.builtin.import_role": {"name": "gpuhold.k8s.catalog"}},
        HOST_SETTINGS_STAND,
    ]
    play = {"hosts": "gpu-1", "become": True, "gather_facts": False, "tasks": tasks}
    (tmp_path / "inventory.yml").write_text(yaml.safe_dump(inventory))
    (tmp_path / "play.yml").write_text(yaml.safe_dump([play]))
    # A user's own file must not stand in for the role's file of that name.
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks/publish.yml").write_text("- ansible.builtin.fail:\n")

    run = ansible.playbook(tmp_path / "play.yml", "-i", str(tmp_path / "inventory.yml"))

    assert list(run.recap) == ["gpu-1"]
    assert api.get("GPUBudget", budget)["spec"]["limits"] == {"total": 1}
