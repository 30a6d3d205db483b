"""On generated and damaged hosts, the agent and the two modules write the same GPUNode, and none crashes."""

import importlib
import json
import random

import pytest
import yaml
from ansible.module_utils.testing import patch_module_args

from gpuhold.agent.options import parse_options
from gpuhold.agent.sync import Syncer
from lab import hosts, objects
from lab.ansible import CHECKOUT
from lab.damage import damage

BUILDERS = [hosts.l40s_host, hosts.h100_host, hosts.a10_vgpu_host, hosts.mi300x_host, hosts.bare_host]
RESOURCES = [hosts.L40S, hosts.NVIDIA_GPU, hosts.A10_VGPU, hosts.AMD_GPU, "example.com/nic", ""]
ODD_IDS = ["", "0", "1", "40", "041", "../..", "9" * 5000, "GPU-", "\0", "٣", "0000:41:00.0", "card0-0", "ffff:ff:ff.7"]
NODES = ("by-agent", "by-modules")


@pytest.fixture(scope="module", autouse=True)
def nodes_with_pods(api):
    api.create(yaml.safe_load((CHECKOUT / "roles/binder/files/crds/gpunodes.yaml").read_text()))
    api.path("GPUNode")
    for name in NODES:
        api.create(objects.node(name))
        for pod in ("live", "done"):
            api.create(objects.pod(f"{pod}-{name}", nodeName=name))
        api.patch_status("Pod", f"done-{name}", {"phase": "Succeeded"})


@pytest.fixture
def run_module(monkeypatch, capsys):
    monkeypatch.syspath_prepend(CHECKOUT)

    def run(module, /, **arguments):
        with patch_module_args(arguments | {"_ansible_no_log": True}), pytest.raises(SystemExit) as ended:
            importlib.import_module(f"plugins.modules.{module}").main()
        result = json.loads(capsys.readouterr().out)
        assert ended.value.code == 0, result
        return result

    return run


def host_fields(api, name):
    found = api.find("GPUNode", name)
    # Only an agent keeps a heartbeat.
    return found and json.dumps(found.get("status", {}) | {"heartbeat": None}, sort_keys=True).replace(name, "NODE")


def stir_kubelet(host, chance):
    resource = chance.choice(
        [name for name in RESOURCES if host.kubelet.offered(name) or chance.random() < 0.3] or [""]
    )
    ids = host.kubelet.offered(resource) + chance.sample(ODD_IDS, chance.choice([0, 0, 2]))
    pod, held = chance.choice(["live", "done", "deleted"]), chance.sample(ids, min(len(ids), 2))
    for name in NODES:
        host.kubelet.assign("default", f"{pod}-{name}", resource, held)
    host.kubelet.offer(resource, [each for each in ids if chance.random() < 0.9])
    if chance.random() < 0.2:
        host.kubelet.restart(plugins_register=chance.random() < 0.5)


@pytest.mark.parametrize("seed", range(20))
def test_both_write_the_same_status(seed, api, control_plane, tmp_path, run_module, caplog):
    chance = random.Random(seed)
    api.delete_all("GPUNode")
    with BUILDERS[seed % len(BUILDERS)]("host", tmp_path) as host:
        places = {"sysfs": host.sysfs.sys, "procfs": host.sysfs.proc, "pod_resources_socket": host.kubelet.socket}
        flags = [f"--{name.replace('_', '-')}={path}" for name, path in places.items()]
        syncer = Syncer(parse_options([*flags, "--node-name=by-agent", f"--kubeconfig={control_plane.kubeconfig}"]))
        for step in range(5):
            syncer.sync()
            assert [record.error for record in caplog.records if record.levelname == "ERROR"] == []
            facts = run_module("gpu_facts", **{name: str(path) for name, path in places.items()})["ansible_facts"]
            run_module("gpu_node", name="by-modules", facts=facts["gpu"], kubeconfig=str(control_plane.kubeconfig))
            assert host_fields(api, "by-agent") == host_fields(api, "by-modules")
            assert step or bool(host_fields(api, "by-agent")) == bool(host.cards)

            stir_kubelet(host, chance)
            if step == 0 and host.cards:
                chance.choice([host.sysfs.remove, host.sysfs.stop_answering])(chance.choice(host.cards))
            for _ in range(chance.randrange(12)):
                damage(host.sysfs, chance)
