"""The inventory plugin gpu_nodes, through real Ansible."""

import json

import pytest
import yaml

from lab import objects
from lab.ansible import CHECKOUT, Ansible
from lab.waiting import wait_for

TEMPLATE = "{{ 6 * 7 }}"
FLEET = {
    "a": ("192.0.2.1", [("nvidia", "A10", "pf"), ("nvidia", "A10", "vf"), ("nvidia", "H100 SXM5 80GB", "whole")]),
    "b": ("192.0.2.2", [("amd", "MI250X/MI250", "whole")]),
    "odd": ("-oProxyCommand=false", [("nvidia", TEMPLATE, "whole")]),
}


@pytest.fixture(scope="module")
def runner(control_plane, api):
    control_plane.kubectl("create", "-f", str(CHECKOUT / "roles/binder/files/crds/gpunodes.yaml")).check_returncode()
    wait_for(lambda: not control_plane.kubectl("get", "gpunodes").returncode, "the CRD")
    api.create(objects.node("cpu-only"))
    for name, (address, cards) in FLEET.items():
        api.create(objects.node(name, address=address, labels={"zone": f"z-{name}"}))
        api.create({"apiVersion": objects.API_VERSION, "kind": "GPUNode", "metadata": {"name": name}})
        devices = [
            {"pciAddress": f"0000:4{index}:00.0", "vendor": vendor, "model": model, "function": function}
            for index, (vendor, model, function) in enumerate(cards)
        ]
        api.patch_status("GPUNode", name, {"devices": devices})
    api.create({"apiVersion": objects.API_VERSION, "kind": "GPUNode", "metadata": {"name": "node-is-gone"}})
    return Ansible(control_plane.folder / "ansible")


@pytest.fixture
def source(runner, control_plane):
    def write(**options):
        path = runner.folder / "lab.gpu_nodes.yml"
        settings = {"plugin": "gpuhold.k8s.gpu_nodes", "kubeconfig": str(control_plane.kubeconfig), **options}
        path.write_text(yaml.safe_dump(settings))
        return str(path)

    return write


def test_hosts_are_grouped_by_vendor_model_and_the_users_own_keys(runner, source, control_plane):
    path = source(
        compose={"cards": "gpu_count * 10"},
        groups={"big": "gpu_count > 1"},
        keyed_groups=[{"key": "gpu_node_labels.zone", "prefix": "zone"}],
        label_selector="zone != z-odd",
    )
    runner.run("ansible-inventory", "-i", path, "--list", "--output", "listed.json")
    listed = json.loads((runner.folder / "listed.json").read_text(), object_hook=lambda v: v.get("__ansible_unsafe", v))
    assert {name: group["hosts"] for name, group in listed.items() if "hosts" in group} == {
        "gpu_hosts": ["a", "b"],
        **{name: ["a"] for name in ("gpu_vendor_nvidia", "gpu_model_a10", "gpu_model_h100_sxm5_80gb")},
        **{name: ["a"] for name in ("big", "zone_z_a")},
        **{name: ["b"] for name in ("gpu_vendor_amd", "gpu_model_mi250x_mi250", "zone_z_b")},
    }
    expected = {"ansible_host": "192.0.2.1", "gpu_node_name": "a", "gpu_count": 2, "cards": 20}
    variables = listed["_meta"]["hostvars"]["a"]
    assert variables == variables | expected | {"gpu_kubeconfig": str(control_plane.kubeconfig)}


def test_what_a_node_wrote_stays_text(runner, source):
    path = source(compose={"first": "gpu_models | first"}, strict=True)
    message = "msg='{{ gpu_models[0] }},{{ gpu_devices[0].model }},{{ first }},{{ ansible_host }}'"
    run = runner.run("ansible", "odd", "-i", path, "-m", "debug", "-a", message)
    assert run.result["msg"] == f"{TEMPLATE},{TEMPLATE},{TEMPLATE},odd"


def test_the_cache_answers_until_it_is_flushed_or_the_question_changes(runner, source, api):
    cached = {"cache": True, "cache_plugin": "jsonfile", "cache_connection": str(runner.folder / "cache")}
    message = "msg='{{ gpu_node_labels.zone }},{{ gpu_models[0] }}'"

    def seen(*flags, **options):
        path = source(**cached, **options)
        return runner.run("ansible", "odd", "-i", path, "-m", "debug", "-a", message, *flags).result["msg"]

    assert seen() == f"z-odd,{TEMPLATE}"
    api.patch("Node", "odd", {"metadata": {"labels": {"zone": "new"}}})
    assert seen() == f"z-odd,{TEMPLATE}"
    assert seen(label_selector="zone") == f"new,{TEMPLATE}"
    assert seen("--flush-cache") == f"new,{TEMPLATE}"


def test_an_encrypted_kubeconfig_is_read_and_handed_on_but_never_listed(runner, source, control_plane):
    password, file = runner.folder / "password", runner.folder / "encrypted.kubeconfig"
    password.write_text("open sesame")
    unlock = f"--vault-password-file={password}"
    runner.run("ansible-vault", "encrypt", unlock, str(control_plane.kubeconfig), f"--output={file}")
    path = source(kubeconfig=str(file))

    assert "Pass --ask-vault-pass" in " ".join(runner.run("ansible-inventory", "-i", path, "--list").output.split())
    listed = runner.run("ansible-inventory", "-i", path, "--list", unlock).output
    assert ("192.0.2.1" in listed, "client-key-data" in listed) == (True, False)
    message = "msg='{{ gpu_kubeconfig.clusters[0].cluster.server }}'"
    assert (
        runner.run("ansible", "a", "-i", path, "-m", "debug", "-a", message, unlock).result["msg"] == control_plane.url
    )


def test_a_wrong_context_is_named(runner, source):
    run = runner.run("ansible-inventory", "-i", source(context="prod"), "--list")
    assert "has no context 'prod'" in " ".join(run.output.split())
