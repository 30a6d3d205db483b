"""What the other tests rely on the lab for."""

import shutil

import pytest

from lab import install, objects
from lab.ansible import CHECKOUT
from lab.api import ApiError


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True, "controller_manager": True}


def test_the_scheduler_places_a_pod_on_a_simulated_node(api):
    api.create(objects.node("with-gpus", 2))
    api.create(objects.node("without"))
    api.create(objects.pod("trainer", {objects.RESOURCE: 1}))
    assert api.wait_for("Pod", "trainer", lambda pod: pod["spec"]["nodeName"])["spec"]["nodeName"] == "with-gpus"


def test_the_controller_manager_finishes_a_namespace_deletion(api):
    api.create(objects.namespace("leaving"))
    api.create(objects.pod("idle", namespace="leaving", schedulerName="nobody"))
    api.delete("Namespace", "leaving")
    api.wait_gone("Pod", "idle", "leaving")


def test_a_refused_write_is_explained_and_counted(control_plane):
    with pytest.raises(ApiError, match='"alice" cannot create') as refusal:
        control_plane.api_as("alice").create(objects.namespace("mine"))
    assert refusal.value.status == 403
    control_plane.api.get("Namespace", "default")
    assert [write["verb"] for write in control_plane.writes("alice")] == ["create"]


def test_kubeconfigs_carry_their_identity(control_plane, api):
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}})
    identities = {
        "system:node:a": control_plane.kubeconfig_for("system:node:a", ["system:nodes"]),
        "system:serviceaccount:default:robot": control_plane.kubeconfig_with_token(
            control_plane.token("default", "robot")
        ),
    }
    for user, kubeconfig in identities.items():
        assert user in control_plane.kubectl("auth", "whoami", f"--kubeconfig={kubeconfig}").stdout


def test_ansible_sees_no_ambient_kubeconfig(ansible, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "ambient")
    monkeypatch.setenv("K8S_AUTH_KUBECONFIG", "ambient")
    seen = "{{ lookup('env', 'KUBECONFIG') }}{{ lookup('env', 'K8S_AUTH_KUBECONFIG') }}{{ lookup('env', 'HOME') }}"
    assert ansible.module("debug", {"msg": seen}).result["msg"] == str(ansible.folder)


def test_another_template_variable_or_start_gets_another_recording(control_plane, ansible, monkeypatch, tmp_path):
    shutil.copytree(CHECKOUT / "roles", tmp_path / "roles")
    monkeypatch.setattr(install, "CHECKOUT", tmp_path)
    changes = [
        lambda: None,
        lambda: (tmp_path / "roles/binder/templates/namespace.yaml.j2").write_text("---\n"),
        lambda: monkeypatch.setitem(ansible.variables, "binder_namespace", "elsewhere"),
        lambda: control_plane.api.create(objects.namespace("earlier")),
    ]
    digests = set()
    for change in changes:
        change()
        digests.add(install.digest_of(control_plane, ansible))
    assert len(digests) == len(changes)


@pytest.mark.parametrize("server", ["etcd", "apiserver"])
def test_objects_outlive_a_restart(control_plane, api, server):
    created = api.create(objects.namespace(f"before-{server}"))
    control_plane.restart(getattr(control_plane, server))
    assert api.get("Namespace", f"before-{server}")["metadata"]["uid"] == created["metadata"]["uid"]
