import pytest
import yaml

from gpuhold.binder.options import parse_options
from lab.ansible import CHECKOUT, Ansible
from lab.binder import NAMESPACE

VARIABLES = {
    "binder_mode": "deployment",
    "binder_image": "example.com/gpuhold:1",
    "binder_image_pull_secrets": "one, two",
    "binder_node_selector": {"infra": True},
    "binder_resource_names": "a.io/x, b.io/y",
    "binder_lost_capacity_grace": "1h 30m",
    "binder_monitoring_labels": {"release": "prometheus"},
    "binder_wait": False,
    "agent_mode": "daemonset",
    "agent_wait": False,
    "catalog_classes": [
        {"name": "l40s", "vendor": "nvidia", "model": "L40S", "mode": "container", "resource_name": "nvidia.com/gpu"}
    ],
    "catalog_budgets": [{"name": "acme", "namespaces": ["acme"], "limits": {"l40s": 2}}],
}


def stand_in_crd(kind):
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced",
            "versions": versions,
        },
    }


@pytest.fixture(scope="module")
def offline(lab_folder):
    """A control node that knows no cluster."""
    return Ansible(lab_folder / "offline")


@pytest.fixture(scope="module")
def folder(offline):
    offline.playbook("gpuhold.k8s.render", variables=VARIABLES | {"binder_monitoring": "always"})
    return offline.folder / "gpuhold-manifests"


@pytest.fixture(scope="module")
def rendered(folder):
    return read(folder)


def read(folder):
    found = [item for path in folder.iterdir() for item in yaml.safe_load_all(path.read_text())]
    return {(item["kind"], item["metadata"]["name"]): item for item in found}


def test_the_fields_that_the_binder_owns_are_left_out(rendered):
    assert "spec" not in rendered["GPUSettings", "cluster"]
    webhooks = rendered["MutatingWebhookConfiguration", "gpuhold"]["webhooks"]
    assert {key for webhook in webhooks for key in webhook["clientConfig"]} == {"service"}
    assert [name for kind, name in rendered if kind in ("Secret", "ConfigMap", "Lease")] == ["gpuhold-dashboard"]


def test_gitops_never_prunes_a_crd_or_the_example_claim(rendered):
    claim = yaml.safe_load((CHECKOUT / "examples/gitops-claim.yaml").read_text())
    for item in [claim, *(item for (kind, _), item in rendered.items() if kind == "CustomResourceDefinition")]:
        assert item["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"] == "disabled"
        assert "Prune=false" in item["metadata"]["annotations"]["argocd.argoproj.io/sync-options"]


def test_the_roles_variables_reach_the_pod(rendered):
    pod = rendered["Deployment", "gpu-binder"]["spec"]["template"]["spec"]
    options = parse_options(pod["containers"][0]["args"])
    assert (options.gpu_resource_names, options.lost_capacity_grace.seconds) == (("a.io/x", "b.io/y"), 5400)
    assert pod["imagePullSecrets"] == [{"name": "one"}, {"name": "two"}]
    assert pod["nodeSelector"]["infra"] == "true"


def test_shares_and_node_protection_can_be_turned_off_and_by_default_need_no_new_flag(offline, rendered):
    def flags(found):
        return found["Deployment", "gpu-binder"]["spec"]["template"]["spec"]["containers"][0]["args"]

    off = {"binder_publish_shares": "no", "binder_protect_nodes": False, "gpu_render_dir": offline.folder / "off"}
    off |= {"binder_usage_period": " Month", "binder_usage_labels": "team, example.com/Plan"}
    offline.playbook("gpuhold.k8s.render", variables=VARIABLES | {"binder_monitoring": "always"} | off)
    without = read(offline.folder / "off")
    assert rendered.keys() - without.keys() == {
        (kind, "gpuhold:share-publisher") for kind in ("ClusterRole", "ClusterRoleBinding")
    }
    options = parse_options(flags(without))
    assert (options.publish_shares, options.protect_nodes) == (False, False)
    assert (options.usage_period, options.usage_labels) == ("month", ("team", "example.com/Plan"))
    assert [
        flag
        for flag in flags(rendered)
        if flag.startswith(("--publish", "--protect", "--usage-period", "--usage-labels"))
    ] == []


def test_the_files_are_what_the_playbooks_apply(folder, rendered, control_plane, ansible, api):
    for kind in ("ServiceMonitor", "PrometheusRule"):
        api.create(stand_in_crd(kind))
    ansible.playbook("gpuhold.k8s.site", variables=VARIABLES)
    assert api.get("PrometheusRule", "gpu-binder", NAMESPACE)["metadata"]["labels"]["release"] == "prometheus"

    applied = {event["objectRef"]["name"] for event in control_plane.writes("admin") if event["verb"] == "patch"}
    assert applied == {name for _, name in rendered} >= {"l40s", "acme", "gpuhold-spot"}
    # Without --force-conflicts, as an apply by hand would be.
    difference = control_plane.kubectl("diff", "--server-side", "-f", str(folder))
    assert difference.returncode == 1, difference.stderr
    changed = [line for line in difference.stdout.splitlines() if line.startswith(("+ ", "- "))]
    assert [line for line in changed if not any(word in line for word in ("annotations:", "argocd", "fluxcd"))] == []

    ansible.playbook("gpuhold.k8s.install", variables=VARIABLES | {"binder_monitoring": "never"})
    assert api.list("PrometheusRule") + api.list("ServiceMonitor") == []
    assert api.find("ConfigMap", "gpuhold-dashboard", NAMESPACE) is None


def test_every_hosts_mode_is_rendered_and_the_daemonset_takes_its_own_hosts_variables(lab_folder):
    mixed = Ansible(lab_folder / "mixed")
    mixed.hosts = {
        "a": {"agent_mode": "none", "agent_interval": "5s"},
        "b": {"agent_mode": "daemonset", "agent_image": "example.com/agent:1", "agent_interval": "1m"},
        "c": {"agent_mode": "systemd"},
    }
    mixed.playbook("gpuhold.k8s.render", variables={"binder_mode": "external"}, env={"ANSIBLE_STRATEGY": "free"})
    found = list(yaml.safe_load_all((mixed.folder / "gpuhold-manifests/3-agent.yaml").read_text()))
    assert "gpuhold:gpunode-writer:kubelets" in [item["metadata"]["name"] for item in found]
    (container,) = next(item for item in found if item["kind"] == "DaemonSet")["spec"]["template"]["spec"]["containers"]
    assert (container["image"], container["args"][0]) == ("example.com/agent:1", "--interval=1m")


@pytest.mark.parametrize(
    ("playbook", "variables", "said"),
    [
        ("render", {}, "gpuhold.k8s.image"),
        ("render", VARIABLES | {"binder_usage_retention": 400}, "binder_usage_retention must be a duration"),
        ("render", {"binder_mode": "external", "agent_mode": "daemonset"}, "The agent DaemonSet has no image"),
        ("render", VARIABLES | {"agent_interval": 30}, "agent_interval must be a duration"),
        ("render", VARIABLES | {"binder_raw_resource_names": "no"}, "must be one of: allowed, forbidden"),
        ("render", VARIABLES | {"agent_mode": "ssh"}, "must be one of: daemonset, systemd, none"),
        ("image", {"binder_image": "gpuhold"}, "a name with a registry and a tag"),
        ("image", {"binder_image": "localhost/gpuhold:1", "image_wheelhouse": "nowhere"}, "holds no wheel"),
    ],
)
def test_bad_variables_are_refused_with_the_fix(offline, playbook, variables, said):
    run = offline.playbook(f"gpuhold.k8s.{playbook}", variables=variables, check=False)
    assert run.returncode
    assert said in run.output
