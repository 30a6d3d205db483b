"""examples/fleet on two real clusters whose Nodes share names. The tests run in order."""

import json
import shutil
from contextlib import ExitStack
from dataclasses import dataclass

import pytest
import yaml

from lab.ansible import CHECKOUT, Ansible
from lab.bad_day import BadDay, bad_day
from lab.binder import Binder, external_mode
from lab.control_plane import ControlPlane
from lab.hosts import h100_host
from lab.ports import free_port

pytestmark = pytest.mark.slow
NODES = {"prod": ("gpu-1", "gpu-2"), "stage": ("gpu-1",)}


@dataclass
class Cluster:
    plane: ControlPlane
    # It counts the requests. It also refuses one in five, which every run must outlast.
    proxy: BadDay
    webhook_port: int

    def names(self, kind):
        return sorted(item["metadata"]["name"] for item in self.plane.api.list(kind))


@pytest.fixture(scope="module")
def stack():
    with ExitStack() as held:
        yield held


@pytest.fixture(scope="module")
def clusters(lab_folder, stack):
    planes = {name: stack.enter_context(ControlPlane(lab_folder / name)) for name in NODES}
    return {name: Cluster(plane, stack.enter_context(bad_day(plane)), free_port()) for name, plane in planes.items()}


@pytest.fixture(scope="module")
def runner(lab_folder):
    return Ansible(lab_folder / "ansible", timeout=550)


@pytest.fixture(scope="module")
def repository(lab_folder, clusters, runner, stack):
    """A copy with the lab's kubeconfigs. Host variables lead each host, and the binder, to the lab."""
    copy = shutil.copytree(CHECKOUT / "examples/fleet", lab_folder / "fleet")
    (copy / "password").write_text("example")
    (copy / "inventory/host_vars").mkdir()
    for name, cluster in clusters.items():
        vault = ["--vault-password-file", str(copy / "password"), f"--output={copy}/kubeconfigs/{name}.vault"]
        runner.run("ansible-vault", "encrypt", *vault, str(cluster.proxy.kubeconfig))
        edit(copy, name, f"https://{name}.example.com:6443", cluster.proxy.url)
        lab = external_mode(cluster.webhook_port) | {"agent_mode": "none", "agent_manage_host": False}
        for node in NODES[name]:
            host = stack.enter_context(h100_host(node, lab_folder / name, cluster.plane.api))
            (copy / f"inventory/host_vars/{node}.{name}.example.com.yml").write_text(json.dumps(host.variables | lab))
    listed = yaml.safe_load((copy / "inventory/hosts.yml").read_text())["gpu_hosts"]["children"]
    simulated = {file.stem for file in (copy / "inventory/host_vars").iterdir()}
    assert {host for group in listed.values() for host in group["hosts"]} == simulated
    return copy


def edit(repository, group, old, new):
    file = repository / f"inventory/group_vars/{group}.yml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture(scope="module")
def run(runner, repository, clusters):
    """No run may send a request to a cluster that its limit leaves out."""
    env = {
        "ANSIBLE_CONFIG": str(repository / "ansible.cfg"),
        "ANSIBLE_COLLECTIONS_PATH": str(runner.folder / "collections"),
        "ANSIBLE_VAULT_PASSWORD_FILE": str(repository / "password"),
        "ANSIBLE_REMOTE_TMP": str(runner.folder / "tmp"),
    }

    def playbook(name, limit, *flags):
        before = {group: cluster.proxy.requests for group, cluster in clusters.items()}
        limited = [f"--limit={limit}"] if limit else []
        done = runner.playbook(repository / name, *limited, *flags, env=env, check=bool(limit))
        asked = [group for group, cluster in clusters.items() if cluster.proxy.requests > before[group]]
        assert asked == ([limit] if limit else [])
        return done

    return playbook


@pytest.mark.parametrize("playbook", ["site.yml", "tenants.yml"])
def test_a_run_on_both_clusters_is_refused(run, playbook):
    done = run(playbook, None)
    assert (done.returncode, "One run acts on one cluster" in done.output) == (2, True), done.output


def test_a_check_shows_the_catalog_and_no_credential_and_changes_nothing(run, clusters):
    prod = clusters["prod"]
    shown = run("site.yml", "prod", "--check", "--diff", "-v").output
    assert ("GPUClass h100" in shown, "GPUBudget trials" in shown, "GPUReservation" in shown) == (True, True, True)
    assert yaml.safe_load(prod.proxy.kubeconfig.read_text())["users"][0]["user"]["token"] not in shown
    assert (prod.names("CustomResourceDefinition"), "acme" in prod.names("Namespace")) == ([], False)


@pytest.mark.parametrize("name", ["prod", "stage"])
def test_a_run_sets_up_its_own_cluster(run, clusters, stack, name):
    cluster = clusters[name]
    # Nothing here runs a Deployment, so the binder is started between the two halves.
    run("site.yml", name, "--skip-tags=tenants")
    flags = ("--gpu-raw-resource-names=on-demand", "--usage-labels=example.com/customer")
    stack.enter_context(Binder(cluster.plane, *flags, webhook_port=cluster.webhook_port))
    cluster.plane.api.wait_for("GPUClass", "h100", lambda found: found["status"]["free"] == 8 * len(NODES[name]))
    run("site.yml", name, "--tags=tenants")

    assert cluster.names("GPUNode") == list(NODES[name])
    assert cluster.plane.api.get("GPUClass", "h100")["spec"]["price"]["spotPerHour"] == "0.90"
    sold = {"prod": (["acme", "trials"], ["training"]), "stage": (["everyone"], [])}
    assert (cluster.names("GPUBudget"), cluster.names("GPUReservation")) == sold[name]


def test_a_second_run_changes_nothing(run, clusters):
    clusters["prod"].plane.api.wait_for_phase("GPUReservation", "training", "Active", "acme")
    assert run("site.yml", "prod").changed == 0


def test_a_renamed_budget_is_pruned_and_the_hold_stays(run, repository, clusters):
    prod = clusters["prod"]
    blocks = [claim["status"] for claim in prod.plane.api.list("GPUClaim")]
    edit(repository, "prod", "  - name: acme\n", "  - name: acme-gold\n")
    run("site.yml", "prod", "--tags=catalog")
    assert (prod.names("GPUBudget"), clusters["stage"].names("GPUBudget")) == (["acme-gold", "trials"], ["everyone"])
    assert [claim["status"] for claim in prod.plane.api.list("GPUClaim")] == blocks != []


def test_the_report_has_the_free_units_and_the_bill(run):
    shown = run("report.yml", "prod").output
    report = json.JSONDecoder().raw_decode(shown, shown.rindex('"msg": ') + len('"msg": '))[0]
    (line,) = report["usage"]
    assert (report["free"], line["label:example.com/customer"], line["type"]) == ({"h100": 8}, "acme", "Held")
    assert float(report["costs"]["EUR"]) == pytest.approx(line["gpuSeconds"] * 2.49 / 3600, abs=0.0051)
