import json

import pytest
from ansible_collections.gpuhold.k8s.plugins.filter.resolve_kubeconfig import resolve_kubeconfig
from ansible_collections.gpuhold.k8s.plugins.module_utils.cluster_module import credentials_in

from gpuhold_host.api_client import ApiClient, ClusterError

USERS = [{"name": "u", "user": {"token": "s3cret"}}]
CONTEXTS = [{"name": "lab", "context": {"cluster": "c", "user": "u"}}]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is not a valid kubeconfig"),
        ("users: [{token: s3cret", "is not a valid kubeconfig"),
        ("$ANSIBLE_VAULT;1.1;AES256\n6162\n", r"encrypted with Ansible Vault.*lookup\('file', '/.*from_yaml"),
        ("- s3cret", "is not a valid kubeconfig"),
        (json.dumps({"users": USERS}), "names no cluster"),
        (json.dumps({"users": USERS, "contexts": CONTEXTS}), "has no current context"),
        (json.dumps({"users": USERS, "contexts": CONTEXTS, "current-context": "prod"}), "one of: lab."),
        (json.dumps({"users": USERS, "contexts": CONTEXTS, "current-context": "lab"}), "incomplete context 'lab'"),
    ],
)
def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, text, said):
    path = tmp_path / "config"
    path.write_text(text)
    with pytest.raises(ClusterError, match=said) as error:
        ApiClient(str(path)).get("/version")
    assert str(path) in str(error.value)
    assert "s3cret" not in str(error.value)


def test_a_kubeconfig_given_as_text_is_not_shown_as_a_path():
    text = "users:\n- user: {token: s3cret}\n"
    with pytest.raises(ClusterError, match="from_yaml") as error:
        ApiClient(resolve_kubeconfig(text)).get("/version")
    assert "s3cret" not in str(error.value)
    assert list(credentials_in(text)) == [text]


def test_only_the_secret_parts_of_a_kubeconfig_are_masked():
    plugin = {"args": ["get-token", "--client-secret=a", "--token", "b"], "env": [{"name": "KEY", "value": "c"}]}
    kubeconfig = {"apiVersion": "v1", "users": [*USERS, {"user": {"client-key-data": "d", "exec": plugin}}]}
    assert set(credentials_in(kubeconfig)) == {"s3cret", "--client-secret=a", "b", "c", "d"}
    assert list(credentials_in("/etc/kubernetes/admin.conf")) == []


def test_a_relative_path_starts_where_ansible_was_started(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("K8S_AUTH_KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBECONFIG", "a:/b")
    assert resolve_kubeconfig("admin.conf") == f"{tmp_path}/admin.conf"
    assert resolve_kubeconfig("") == f"{tmp_path}/a:/b"
