import pytest

from lab.binder import USER

GROUP = "gpu.cozystack.io"


@pytest.fixture(scope="module")
def installed(control_plane, ansible):
    """By the playbook itself, never from a recording."""
    ansible.playbook("gpuhold.k8s.install")
    return control_plane


def test_a_second_install_changes_nothing(installed, ansible):
    run = ansible.playbook("gpuhold.k8s.install")
    assert run.changed == 0
    assert "Could not match" not in run.output


@pytest.mark.parametrize(
    ("user", "verb", "group", "resource", "allowed"),
    [
        (USER, "watch", "", "pods", True),
        (USER, "patch", GROUP, "gpuclaims/status", True),
        (USER, "get", "", "secrets", False),
        (USER, "patch", "", "nodes", False),
        (USER, "delete", GROUP, "gpuclasses", False),
        ("tenant", "list", GROUP, "gpuclasses", True),
        ("tenant", "patch", GROUP, "gpuclasses", False),
        ("tenant", "get", GROUP, "gpunodes", False),
    ],
)
def test_privileges(installed, api, user, verb, group, resource, allowed):
    resource, _, subresource = resource.partition("/")
    attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    spec = {"user": user, "groups": ["system:authenticated"], "resourceAttributes": attributes}
    review = api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
    assert review["status"]["allowed"] == allowed


def test_the_deployment_is_awaited_and_external_mode_removes_it(installed, ansible, api):
    variables = {"binder_mode": "deployment", "binder_image": "example.com/gpuhold:1", "binder_wait_timeout": 0}
    run = ansible.playbook("gpuhold.k8s.install", variables=variables, check=False)
    assert "Timed out waiting for Deployment gpuhold-system/gpu-binder" in run.output
    pod = api.get("Deployment", "gpu-binder", "gpuhold-system")["spec"]["template"]["spec"]
    assert pod["serviceAccountName"] == "gpu-binder"
    assert pod["containers"][0]["image"] == "example.com/gpuhold:1"

    assert ansible.playbook("gpuhold.k8s.install").changed == 2
    assert api.find("Deployment", "gpu-binder", "gpuhold-system") is None
