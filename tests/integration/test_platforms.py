"""Installing on clusters whose platform has rules of its own."""

import pytest

from gpuhold.binder.options import parse_options
from lab.binder import NAMESPACE
from lab.waiting import eventually

RBAC = "rbac.authorization.k8s.io"
VARIABLES = {
    "binder_mode": "deployment",
    "binder_image": "example.com/gpuhold:1",
    "binder_wait": False,
    "binder_catalog_readers": ["gpu users", {"kind": "ServiceAccount", "name": "portal", "namespace": "shop"}],
    "binder_host_network": "true",
    "binder_webhook_port": "10260",
    "binder_metrics_port": 10261,
    "binder_probe_port": 10262,
}


@pytest.fixture(scope="module")
def control_plane_options():
    return {"controller_manager": True}


@pytest.fixture(scope="module")
def installed(ansible):
    ansible.playbook("gpuhold.k8s.install", variables=VARIABLES)


def may(api, user, groups, verb, resource):
    attributes = {"verb": verb, "group": "gpu.cozystack.io", "resource": resource}
    spec = {"user": user, "groups": ["system:authenticated", *groups], "resourceAttributes": attributes}
    return api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})["status"][
        "allowed"
    ]


def test_only_the_named_readers_are_bound_to_the_catalog(installed, api):
    assert may(api, "ada", ["gpu users"], "list", "gpuclasses")
    assert may(api, "system:serviceaccount:shop:portal", [], "list", "gpuclasses")
    assert not may(api, "ada", [], "list", "gpuclasses")


def test_aks_is_told_to_leave_the_webhooks_alone(installed, api):
    annotations = api.get("MutatingWebhookConfiguration", "gpuhold")["metadata"]["annotations"]
    assert annotations["admissions.enforcer/disabled"] == "true"


def test_on_the_hosts_network_pods_are_admitted_and_listen_where_the_services_point(installed, api):
    pod = eventually(lambda: api.list("Pod", NAMESPACE))[0]["spec"]
    (container,) = pod["containers"]
    options = parse_options(container["args"])
    assert pod["hostNetwork"]
    assert {each["name"]: each["hostPort"] for each in container["ports"]} == {
        "webhook": options.webhook_bind_address.port,
        "metrics": options.metrics_bind_address.port,
        "probes": options.health_probe_bind_address.port,
    }
    assert options.webhook_bind_address.port == 10260
    # With as many Nodes as replicas, an extra replica would wait for its ports for ever.
    assert api.get("Deployment", "gpu-binder", NAMESPACE)["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0


@pytest.mark.parametrize(("level", "orders"), [("tenant", True), ("tenant-admin", True), ("tenant-view", False)])
def test_cozystacks_roles_take_in_ours(installed, api, level, orders):
    selector = {"matchLabels": {f"rbac.cozystack.io/aggregate-to-{level}": "true"}}
    named = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": level}}
    api.create(named | {"kind": "ClusterRole", "aggregationRule": {"clusterRoleSelectors": [selector]}})
    grant = {"roleRef": {"kind": "ClusterRole", "name": level}, "subjects": [{"kind": "Group", "name": level}]}
    api.create(named | {"kind": "ClusterRoleBinding"} | grant)
    eventually(lambda: may(api, "ada", [level], "list", "gpuclaims"))
    assert may(api, "ada", [level], "create", "gpuclaims") == orders


def test_a_second_binder_in_another_namespace_is_refused_with_the_steps(installed, ansible, api):
    run = ansible.playbook("gpuhold.k8s.site", variables=VARIABLES | {"binder_namespace": "gpuhold-2"}, check=False)
    assert (run.returncode, run.changed) == (2, 0)
    assert f"The binder is installed in the namespace {NAMESPACE}, and binder_namespace is gpuhold-2" in run.output
    assert "run gpuhold.k8s.uninstall" in run.output
