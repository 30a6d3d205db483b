"""What an operator sees, and the knobs that Ansible users expect. Each run builds on the one before."""

import re
from contextlib import ExitStack

import pytest
import yaml

from lab import objects
from lab.hosts import l40s_host

BUDGETS = [{"name": "all", "namespace_selector": {}, "limits": {"total": 1}}]


@pytest.fixture(scope="module")
def hosts(lab_folder, api):
    with ExitStack() as stack:
        yield {name: stack.enter_context(l40s_host(name, lab_folder, api)).variables for name in "abc"}


def reported(api):
    return [each["metadata"]["name"] for each in api.list("GPUNode")]


def ending(run):
    return run.output.rpartition("TASK [")[2]


def test_the_first_check_shows_the_classes_and_no_wall_of_manifests(hosts, ansible, api):
    ansible.hosts = {"a": hosts["a"]}
    run = ansible.playbook("gpuhold.k8s.site", "--check", "--diff")
    assert "+++ after: GPUClass l40s" in run.output
    assert "Classes:  1 (l40s)" in ending(run)
    assert len(run.output.splitlines()) < 300
    assert api.list("CustomResourceDefinition") == []
    assert api.find("Namespace", "gpuhold-system") is None


def test_a_failure_in_one_batch_keeps_the_run_from_the_next(hosts, ansible, api):
    ansible.hosts = {"a": hosts["a"], "stray": hosts["b"], "b": hosts["b"], "c": hosts["c"]}
    run = ansible.playbook(
        "gpuhold.k8s.site", variables={"gpu_serial": "1, 2", "gpu_max_fail_percentage": 0}, check=False
    )
    assert run.returncode == 2
    assert reported(api) == ["a"]


def test_a_host_that_stops_answering_counts_against_its_batch(hosts, ansible, api, tmp_path):
    # Exits as ssh does for a host that is down, without opening a connection.
    ssh = tmp_path / "ssh"
    ssh.write_text("#!/bin/sh\nexit 255\n")
    ssh.chmod(0o755)
    silent = {"ansible_connection": "ssh", "ansible_ssh_executable": ssh, "agent_manage_host": False}
    limits = {"gpu_serial": "2", "gpu_max_fail_percentage": "49%"}
    ansible.hosts = {"a": hosts["a"], "b": hosts["b"] | silent | limits, "c": hosts["c"]}
    run = ansible.playbook("gpuhold.k8s.onboard", check=False)
    assert "1 of this batch's 2 hosts failed or stopped answering: b." in run.output
    assert reported(api) == ["a"]


def test_site_works_under_the_free_strategy_and_ends_with_one_screen(hosts, ansible, api):
    ansible.hosts = hosts | {"c": hosts["c"] | {"binder_replicas": 3}}
    local = ansible.folder / "host_vars/localhost.yml"
    local.parent.mkdir()
    local.write_text(yaml.safe_dump({"catalog_budgets": BUDGETS}))
    run = ansible.playbook("gpuhold.k8s.site", "--skip-tags", "install", env={"ANSIBLE_STRATEGY": "free"})
    local.unlink()

    assert reported(api) == ["a", "b", "c"]
    assert "Apply the CRDs" not in run.output
    assert "[WARNING]: catalog_budgets of localhost is ignored" in run.output
    assert "[WARNING]: binder_replicas of c is ignored" in run.output
    for line in "Nodes:    3 (a, b, c)", "Cards:    12 (12 L40S)", "Classes:  1 (l40s)", "Warnings: catalog_budgets of":
        assert line in ending(run)
    assert len(ending(run).splitlines()) <= 24
    assert len(re.findall(r"^skipping: \[a\]", run.output, re.MULTILINE)) <= 6


def test_a_tag_runs_its_part_alone_and_a_mistyped_one_is_refused(hosts, ansible, api, control_plane):
    start = len(control_plane.writes("admin"))
    ansible.playbook("gpuhold.k8s.site", "--tags", "catalog", variables={"catalog_budgets": BUDGETS})
    assert {event["objectRef"]["resource"] for event in control_plane.writes("admin")[start:]} == {"gpubudgets"}

    run = ansible.playbook("gpuhold.k8s.site", "--tags", "catalogue", check=False)
    assert run.returncode
    assert "No task has the tag catalogue" in run.output


@pytest.mark.slow
def test_offboard_stops_after_a_batch_with_a_failure(hosts, installed, ansible, api, monkeypatch):
    monkeypatch.setattr(ansible, "hosts", {"stray": hosts["a"], "b": hosts["b"], "c": hosts["c"]})
    for name in "bc":
        api.apply({"apiVersion": objects.API_VERSION, "kind": "GPUNode", "metadata": {"name": name}})
    limits = {"gpu_serial": 2, "gpu_max_fail_percentage": 0}
    run = ansible.playbook("gpuhold.k8s.offboard", "--limit=all", variables=limits, check=False)
    assert (run.returncode, "If its Node is gone" in run.output, "c" in reported(api)) == (2, True, True)


def test_offboard_warns_of_each_node_that_can_still_get_holds(hosts, ansible, api, control_plane):
    control_plane.kubectl("cordon", "c").check_returncode()
    run = ansible.playbook("gpuhold.k8s.offboard", "--limit", "b,c")
    assert reported(api) == ["a"]
    assert re.search(r"WARNING.*Orders can still be held on b, where .* kubectl cordon b$", run.output, re.MULTILINE)


def test_a_users_play_is_told_that_the_agent_needs_the_linear_strategy(hosts, ansible):
    play = {"hosts": "a,b", "gather_facts": False, "strategy": "free", "roles": ["gpuhold.k8s.agent"]}
    (ansible.folder / "free.yml").write_text(yaml.safe_dump([play]))
    assert "Give this play strategy: linear" in ansible.playbook(ansible.folder / "free.yml", check=False).output


def test_localhost_does_not_publish_the_catalog_for_hosts_that_have_all_failed(hosts, ansible):
    # Ansible stops by itself only when they all fail in one play. Here one fails a play before the other.
    ansible.hosts = {"stray": hosts["b"], "b": hosts["b"] | {"agent_mode": "ssh"}}
    run = ansible.playbook("gpuhold.k8s.site", "--skip-tags", "install", check=False)
    assert "Every GPU host has failed" in run.output
