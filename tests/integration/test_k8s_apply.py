import json

import pytest
import yaml

from gpuhold_host import api_client
from gpuhold_host.api_client import ApiClient, ClusterError
from lab.objects import namespace, pod

CRD = yaml.safe_load("""
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
""")
WIDGET = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w", "namespace": "shop"}}


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


@pytest.fixture
def apply(ansible, control_plane):
    """Run one task for each set of arguments, in one play, and return their results."""

    def run(*steps):
        defaults = {"kubeconfig": str(control_plane.kubeconfig), "namespace": "default"}
        tasks = [
            {
                "check_mode": step.pop("check_mode", False),
                "gpuhold.k8s.k8s_apply": defaults | step,
                "register": f"step{number}",
                "ignore_errors": True,
            }
            for number, step in enumerate(steps)
        ]
        saved = ansible.folder / "results.json"
        results = ", ".join(task["register"] for task in tasks)
        save = {"copy": {"dest": str(saved), "content": f"{{{{ [{results}] | to_json }}}}"}, "no_log": True}
        output = ansible.tasks([*tasks, save], "--diff", "-vvv").output
        assert "Traceback" not in output
        return json.loads(saved.read_text()), output

    return run


def test_changed_is_truthful_from_creation_to_deletion(apply, api):
    def everything(**data):
        return [CRD, {**namespace("shop"), "spec": None}, WIDGET, config_map("life", **data)]

    results, _ = apply(
        {"definition": everything(a="1"), "check_mode": True},
        {"definition": everything(a="1"), "wait": True},
        {"definition": yaml.safe_dump_all(everything(a="1"))},
        {"definition": everything(b="2"), "check_mode": True},
        {"definition": everything(b="2")},
        {"definition": [CRD, WIDGET], "state": "absent", "check_mode": True},
        {"definition": [CRD, WIDGET], "state": "absent", "wait": True},
        {"definition": [CRD, WIDGET], "state": "absent"},
    )
    assert [result.get("msg") for result in results if result["failed"]] == []
    assert [len(result["changed_objects"]) for result in results] == [4, 4, 0, 1, 1, 2, 2, 0]
    assert [result["changed"] for result in results] == [bool(result["changed_objects"]) for result in results]
    (diff,) = results[3]["diff"]
    assert (diff["before"]["data"], diff["after"]["data"]) == ({"a": "1"}, {"b": "2"})
    assert api.get("ConfigMap", "life")["data"] == {"b": "2"}
    assert api.find("CustomResourceDefinition", "widgets.example.com") is None


def test_refusals_and_timeouts_name_the_object_and_stop_no_other(apply, api):
    api.apply(config_map("theirs", a="1"))
    api.create(config_map("stuck") | {"metadata": {"name": "stuck", "finalizers": ["example.com/keep"]}})
    typo = config_map("typo") | {"dta": {}}
    (refused, forced, unready, stuck), _ = apply(
        {"definition": [config_map("theirs", a="2"), typo, typo | {"kind": "Confmap"}, config_map("fine")]},
        {"definition": config_map("theirs", a="2"), "force_conflicts": True},
        {"definition": pod("idle"), "wait": True, "wait_timeout": 0},
        {"definition": config_map("stuck"), "state": "absent", "wait": True, "wait_timeout": 0},
    )
    assert refused["failed"]
    assert refused["changed_objects"] == ["ConfigMap default/fine"]
    for refusal, cause in zip(refused["refusals"], ['conflict with "lab"', "dta", "no kind Confmap"], strict=True):
        assert cause in refusal
    assert forced["objects"][0]["data"] == {"a": "2"}
    assert unready["changed"]
    assert "Pod default/idle: it is not Ready" in unready["msg"]
    assert "example.com/keep" in stuck["msg"]


def test_secrets_and_credentials_stay_out_of_the_output(apply, api, control_plane):
    kubeconfig = yaml.safe_load(control_plane.kubeconfig.read_text())
    key = kubeconfig["users"][0]["user"]["client-key-data"]
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}
    (_, changed, misspelt), output = apply(
        {"definition": secret | {"stringData": {"same": "hunter1", "new": "hunter2"}}, "check_mode": True},
        {"definition": secret | {"data": {"new": "aHVudGVyMw=="}}, "kubeconfig": kubeconfig},
        {"definition": [], "kubeconfig": kubeconfig, "stat": "absent"},
    )
    assert changed["objects"][0]["apiVersion"] == "v1"
    assert misspelt["failed"]
    assert api.get("Secret", "s")["data"] == {"new": "aHVudGVyMw=="}
    assert [text for text in ("hunter", "aHVudGVy", key) if text in output] == []


def test_the_client_pages_lists(control_plane, api, monkeypatch):
    monkeypatch.setattr(api_client, "PAGE_SIZE", 2)
    listed = ApiClient(str(control_plane.kubeconfig)).items("/api/v1/namespaces")
    assert [item["metadata"]["uid"] for item in listed] == [item["metadata"]["uid"] for item in api.list("Namespace")]


def test_the_client_explains_refusals_and_follows_rotated_credentials(control_plane, tmp_path):
    path = tmp_path / "kubeconfig"
    client = ApiClient(str(path))
    untrusting = yaml.safe_load(control_plane.kubeconfig.read_text())
    untrusting["clusters"][0]["cluster"] = {"server": control_plane.url}
    for text, said in [
        (yaml.safe_dump(untrusting), "TLS with the API server .* certificate authority"),
        (control_plane.kubeconfig_with_token("expired\n").read_text(), "rejected the credentials"),
    ]:
        path.write_text(text)
        with pytest.raises(ClusterError, match=said):
            client.get("/api/v1/nodes/a")
    path.write_text(control_plane.kubeconfig.read_text())
    assert client.get("/api/v1/nodes/a") is None
    with pytest.raises(ClusterError, match=r'"nobody" cannot get .* Use credentials'):
        ApiClient(str(control_plane.kubeconfig_for("nobody"))).get("/api/v1/nodes/a")
