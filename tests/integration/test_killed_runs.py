"""Runs that are killed, and run again. The tests run in order.

Only a write changes what the next run finds. So each run is killed at the first write that no earlier run has sent,
after the API server has taken it and before the answer. Every state in between is then one run's starting point.
"""

import asyncio
import json
import re
import sys
import threading

import pytest

from chaos.proxy import EventLoop, Proxy
from lab import objects
from lab.ansible import SCRIPTS
from lab.api import APPLY_PATCH, ApiError
from lab.bad_day import administrator
from lab.process import Process, tail
from lab.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]
GROUP = "gpu.cozystack.io"
STAGES = ("install", "catalog", "uninstall", "purge")
CLASS = {"vendor": "nvidia", "model": "L40S", "mode": "passthrough", "resource_name": objects.RESOURCE}
# No binder answers the webhooks, and a policy looks at every pod: the worst case for pods without GPUs.
VARIABLES = {
    "binder_mode": "deployment",
    "binder_image": "example.com/gpuhold:1",
    "binder_wait": False,
    "binder_raw_resource_names": "forbidden",
    "catalog_classes": [CLASS | {"name": "l40s"}],
    "catalog_budgets": [{"name": "gold", "namespace_selector": {}, "limits": {"total": 4}}],
    "catalog_prune": True,
}


class Tripwire(Proxy):
    """While `armed`, the first new write is the last request to reach the API server."""

    def __init__(self, plane, loop):
        super().__init__(plane, loop)
        self.kubeconfig = administrator(plane, self.url)
        self.armed = self.closed = False
        self.tripped = threading.Event()
        self.writes = set()

    async def ask(self, request):
        body = re.sub(rb'"resourceVersion": ?"\d+",? ?', b"", await request.read())
        write = (request.path, request.method, body)
        is_new = request.method != "GET" and "dryRun" not in request.query and write not in self.writes
        if self.closed:
            await asyncio.Future()
        if is_new:
            self.writes.add(write)
        if is_new and self.armed:
            self.closed = True
            await super().ask(request)
            self.tripped.set()
            await asyncio.Future()
        return await super().ask(request)


@pytest.fixture(scope="module")
def control_plane_options():
    return {"controller_manager": True, "audit": False}


@pytest.fixture(scope="module")
def wire(control_plane):
    with EventLoop() as loop, Tripwire(control_plane, loop) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def commands(ansible, wire):
    """The playbook uninstall reaches the cluster through one module, which starts several times faster alone."""
    ansible.variables = VARIABLES | {"gpu_kubeconfig": wire.kubeconfig}
    ansible.write_inventory()
    found = {name: [SCRIPTS / "ansible-playbook", f"gpuhold.k8s.{name}"] for name in ("install", "catalog")}
    for name in "uninstall", "purge":
        file = ansible.folder / f"{name}.json"
        arguments = {"kubeconfig": str(wire.kubeconfig), "purge": name == "purge"}
        file.write_text(json.dumps({"ANSIBLE_MODULE_ARGS": arguments}))
        found[name] = [sys.executable, "-m", "ansible_collections.gpuhold.k8s.plugins.modules.gpu_uninstall", file]
    env = ansible.env | {"PYTHONPATH": f"{ansible.env['PYTHONPATH']}:{ansible.folder / 'collections'}"}
    return {name: Process(command, ansible.folder / f"{name}.log", env) for name, command in found.items()}


@pytest.fixture(scope="module")
def finish(api, wire, commands):
    """Runs a stage until it ends by itself. Returns the number of kills, and how the cluster then stands."""
    api.wait_for("ServiceAccount", "default", bool)

    def run(stage):
        if stage in PREPARE:
            PREPARE[stage](api)
        process, kills = commands[stage], 0
        while True:
            wire.closed = False
            wire.tripped.clear()
            process.start()
            try:
                while process.running and not wire.tripped.wait(0.3):
                    api.request("POST", api.path("Pod"), objects.pod("web"), dryRun="All")
            finally:
                # Ansible's workers are in sessions of their own, and only it can end them.
                status = process.terminate()
            if not wire.tripped.is_set():
                assert status == 0, tail(process.log)
                return kills, {path: found for path, _, _ in wire.writes if (found := content(api, path))}
            kills += 1

    return run


def add_leftovers(api):
    """A budget that the role once published, for it to prune."""
    budget = objects.gpu_budget("silver", {"total": 2})
    api.request("PATCH", api.path("GPUBudget", "silver"), budget, APPLY_PATCH, fieldManager="gpuhold-catalog")


def add_holds(api):
    """As a binder would have left them. The webhooks are away meanwhile, since nothing answers them."""
    api.create(objects.node("a", {objects.RESOURCE: 4, "gpuhold.free/l40s": 2}, labels={f"{GROUP}/agent": "none"}))
    (webhooks,) = api.list("MutatingWebhookConfiguration")
    api.delete("MutatingWebhookConfiguration", webhooks["metadata"]["name"])
    for name in "one", "two":
        claim = objects.gpu_claim(name, "l40s")
        claim["metadata"]["finalizers"] = [f"{GROUP}/claim-protection"]

        def accepted(claim=claim):
            try:
                return api.create(claim)
            except ApiError as error:
                raise AssertionError(error) from None

        eventually(accepted)
    del webhooks["metadata"]["resourceVersion"]
    api.create(webhooks | {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"})


PREPARE = {"catalog": add_leftovers, "uninstall": add_holds}


def content(api, path):
    """Without what the API server and its controllers fill in."""
    try:
        found = api.request("GET", path)
    except ApiError as error:
        if error.status == 404:
            return None
        raise
    metadata = {key: found["metadata"].get(key) for key in ("labels", "finalizers", "deletionTimestamp")}
    spec = {key: value for key, value in found.get("spec", {}).items() if not key.startswith("clusterIP")}
    return found | {"metadata": metadata, "spec": spec, "status": found.get("status", {}).get("capacity")}


@pytest.fixture(scope="module")
def unbroken(finish, wire, api):
    """For each stage, how many different writes it sends and how it leaves the cluster."""
    ends = {}
    for stage in STAGES:
        before = len(wire.writes)
        _, end = finish(stage)
        ends[stage] = len(wire.writes) - before, end
    api.delete("Node", "a")
    wire.writes.clear()
    wire.armed = True
    return ends


@pytest.mark.parametrize("stage", STAGES)
def test_it_ends_as_an_unbroken_run_and_no_pod_without_gpus_is_refused(unbroken, finish, api, stage):
    kills, end = finish(stage)
    print(f"{stage} was killed {kills} times")
    assert (kills, end) == unbroken[stage]
    assert kills > 1
    if stage == "uninstall":
        assert [claim["metadata"].get("deletionTimestamp") for claim in api.list("GPUClaim")] == [None, None]
    if stage == "purge":
        assert api.list("CustomResourceDefinition") == []
