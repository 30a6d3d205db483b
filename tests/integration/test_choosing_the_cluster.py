"""Two real clusters in one kubeconfig. `prod` is the current context, and no run here may write to it."""

import re

import pytest
import yaml

from lab import objects
from lab.ansible import Ansible
from lab.control_plane import ControlPlane

PURGE = ("gpuhold.k8s.uninstall", "-e", "gpu_purge=true")
PLUGIN = {"plugin": "gpuhold.k8s.gpu_nodes", "context": "stage"}
SETTINGS = {"binder_mode": "external", "agent_mode": "none", "agent_manage_host": False, "ansible_connection": "local"}
STAGE = {"gpu_context": "stage"}


def fleet(prod_hosts, stage_hosts):
    groups = {
        name: {"hosts": {host: {"gpu_node_name": "gpu-2"} for host in hosts}, "vars": {"gpu_context": name}}
        for name, hosts in (("prod", prod_hosts), ("stage", stage_hosts))
    }
    return {"all": {"vars": SETTINGS}, "gpu_hosts": {"children": groups}}


TWO_GROUPS = fleet(["prod-2"], ["stage-2"])


@pytest.fixture(scope="module")
def stage(lab_folder):
    with ControlPlane(lab_folder / "stage") as plane:
        plane.api.create(objects.node("gpu-2"))
        yield plane


@pytest.fixture(scope="module")
def runner(lab_folder, control_plane, stage):
    # Something for a purge to take.
    control_plane.api.create(objects.node("gpu-2", labels={"gpu.cozystack.io/agent": "systemd"}))
    config = {"current-context": "prod", "clusters": [], "users": [], "contexts": []}
    for name, plane in (("prod", control_plane), ("stage", stage)):
        own = yaml.safe_load(plane.kubeconfig.read_text())
        config["clusters"].append(own["clusters"][0] | {"name": name})
        config["users"].append(own["users"][0] | {"name": name})
        config["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    made = Ansible(lab_folder / "ansible")
    (made.folder / ".kube").mkdir()
    (made.folder / ".kube/config").write_text(yaml.safe_dump(config))
    return made


@pytest.fixture
def run(runner, control_plane, tmp_path):
    """Run a playbook on a folder of inventory files, given by name."""

    def with_inventory(files, *arguments):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        before = control_plane.writes("admin")
        result = runner.run("ansible-playbook", *arguments, "-i", str(tmp_path), check=False)
        assert control_plane.writes("admin") == before, result.output
        return result

    return with_inventory


@pytest.fixture
def refusal(run, stage):
    def message(files, *arguments):
        before = stage.writes("admin")
        result = run(files, *arguments)
        assert (result.returncode, result.changed) == (2, 0), result.output
        assert stage.writes("admin") == before
        (fatal,) = re.findall(r"^fatal: .*", result.output, re.MULTILINE)
        return fatal

    return message


@pytest.mark.parametrize("playbook", ["uninstall", "offboard"])
def test_a_plugin_that_fails_stops_the_playbook(refusal, playbook):
    # stage has no CRDs yet, so the plugin's request is refused.
    files = {"stage.gpu_nodes.yml": PLUGIN, "vars.yml": {"all": {"vars": SETTINGS}}}
    said = refusal(files, f"gpuhold.k8s.{playbook}", "-e", "gpu_purge=true")
    assert "stage.gpu_nodes.yml could not be read" in said


def test_an_inventory_that_does_not_exist_is_refused(refusal):
    assert "stgae.yml does not exist" in refusal({}, *PURGE, "-i", "stgae.yml")


@pytest.mark.parametrize(("pattern", "term"), [("staging", "staging"), ("gpu_hosts:!prdo", "prdo"), ("", "")])
def test_a_mistyped_pattern_is_refused(refusal, pattern, term):
    said = refusal({"hosts.yml": TWO_GROUPS}, *PURGE, "-e", f"gpu_hosts_pattern={pattern}")
    assert f"'{term}' matches no host. Name a host, or one of these groups: all, gpu_hosts, prod, stage." in said


@pytest.mark.parametrize(
    ("files", "arguments", "who"),
    [
        pytest.param({"hosts.yml": TWO_GROUPS}, ["gpuhold.k8s.site"], "host stage-2", id="two groups"),
        pytest.param(
            {"hosts.yml": fleet(["gpu-2"], ["gpu-2"])},
            ["gpuhold.k8s.site", "--limit", "prod"],
            "host gpu-2 in group prod",
            id="one name in both",
        ),
        pytest.param(
            {"hosts.yml": {"gpu_hosts": {}}, "group_vars/gpu_hosts.yml": STAGE},
            PURGE,
            "group gpu_hosts",
            id="a group without hosts",
        ),
        pytest.param(
            {"hosts.yml": TWO_GROUPS}, [*PURGE, "-e", "gpu_hosts_pattern=!prod"], "group stage", id="only an exclusion"
        ),
        pytest.param(
            {"hosts.yml": {"gpu_hosts": {"hosts": {"gpu-2": SETTINGS}}}, "host_vars/localhost.yml": STAGE},
            PURGE,
            "host localhost",
            id="localhost's variables",
        ),
    ],
)
def test_two_clusters_are_refused(refusal, stage, control_plane, files, arguments, who):
    said = refusal(files, *arguments)
    assert f"and {who} has context" in said
    assert stage.url in said
    assert control_plane.url in said


def test_a_context_that_refers_to_an_undefined_variable_is_refused(refusal):
    assert "'typo' is undefined" in refusal({"hosts.yml": {"all": {"vars": {"gpu_context": "{{ typo }}"}}}}, *PURGE)


def test_another_cluster_than_the_expected_one_is_refused(refusal, control_plane):
    said = refusal({"hosts.yml": {"all": {"vars": {"gpu_expected_cluster": "stage"}}}}, *PURGE)
    assert f"gpu_expected_cluster is stage, but this run would act on context prod, server {control_plane.url}" in said


def test_a_check_with_only_variables_names_the_cluster_first_and_last(run, stage):
    variables = SETTINGS | STAGE | {"gpu_expected_cluster": f" {stage.url}/"}
    result = run({"hosts.yml": {"all": {"vars": variables}}}, "gpuhold.k8s.install", "--check")
    assert result.returncode == 0, result.output
    name = f"context stage, server {stage.url}"
    assert result.output.index(f"Cluster: {name}") < result.output.index("changed: [")
    assert f"Only checked the cluster of {name}" in result.output.rpartition("TASK [")[2]


def test_a_pattern_chooses_one_groups_cluster(run, stage):
    result = run({"hosts.yml": TWO_GROUPS}, "gpuhold.k8s.install", "-e", "gpu_hosts_pattern=stage")
    assert result.returncode == 0, result.output
    assert f"Ran on the cluster of context stage, server {stage.url}" in result.output
    assert stage.api.find("Namespace", "gpuhold-system")


def test_a_current_context_that_is_switched_during_the_run_is_refused(runner, run, tmp_path_factory, stage):
    kubeconfig = tmp_path_factory.mktemp("switched") / "config"
    config = yaml.safe_load((runner.folder / ".kube/config").read_text())
    kubeconfig.write_text(yaml.safe_dump(config | {"current-context": "stage"}))
    budgets = [{"name": "all", "namespace_selector": {}, "limits": {"total": 1}}]
    publish = {"include_role": {"name": "gpuhold.k8s.catalog"}, "vars": {"catalog_budgets": budgets}}
    switch = {"copy": {"src": str(runner.folder / ".kube/config"), "dest": str(kubeconfig)}}
    play = kubeconfig.with_name("play.yml")
    play.write_text(
        yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": [publish, switch, publish]}])
    )
    result = run({"hosts.yml": {"all": {"vars": {"gpu_kubeconfig": str(kubeconfig)}}}}, str(play))
    assert f"The current context changed during this run, from context stage, server {stage.url}" in result.output


def test_a_plugin_that_lists_no_host_keeps_the_run_to_its_cluster(run, refusal, stage):
    files = {"stage.gpu_nodes.yml": PLUGIN | {"label_selector": "rack=none"}}
    assert f"stage.gpu_nodes.yml has context stage, server {stage.url}" in refusal(files, *PURGE)

    result = run(files, *PURGE, "-e", "gpu_context=stage", "--check")
    assert re.search(rf'"Cluster: context stage, server {stage.url}",\s+"A purge would destroy', result.output)
