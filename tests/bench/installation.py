"""A control plane with gpuhold as the install playbook leaves it: webhooks, policies, the fence and RBAC."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from bench import models, scenery
from bench.meters import wait_quiet
from bench.models import CLASS, GPUS_PER_NODE, node_name, tenant
from lab import objects
from lab.ansible import Ansible
from lab.api import Object
from lab.binder import Binder, external_mode
from lab.control_plane import ControlPlane
from lab.ports import free_port

TENANT_USER = "tenant"
# A namespace, and its budget, which allows nothing.
CAPPED = "capped"
_RBAC = "rbac.authorization.k8s.io"


class Size(NamedTuple):
    nodes: int
    bound: int = 0
    over_budget: int = 0
    too_large: int = 0


class Installation:
    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self.api = plane.api
        port = free_port()
        ansible = Ansible(plane.folder / "ansible", plane.kubeconfig)
        ansible.playbook("gpuhold.k8s.install", variables=external_mode(port))
        self.binder = Binder(plane, webhook_port=port)
        self.seconds_to_ready = self.seconds_to_lead = 0.0
        self._nodes = 0
        self._add_tenants()
        with self.running():
            self._models = self._make_models()
        scenery.wipe(plane, "Node", "GPUNode")

    @contextmanager
    def running(self, *, settled: bool = True) -> Iterator[Binder]:
        """One replica, newly started. It is stopped gently, so that the next gets the Lease at once."""
        binder = self.binder
        binder.log.unlink(missing_ok=True)
        started = time.perf_counter()
        binder.start()
        try:
            if settled:
                binder.wait_until(lambda: binder.probe("/readyz") == 200, "it was ready", timeout=600)
                self.seconds_to_ready = time.perf_counter() - started
                binder.wait_until(lambda: b'"leading"' in binder.log.read_bytes(), "it led", timeout=600)
                self.seconds_to_lead = time.perf_counter() - started
                wait_quiet(binder)
            yield binder
        finally:
            binder.terminate()

    def fill(self, size: Size) -> None:
        """Bound claims are spread evenly, so the ones that want a whole node wait for capacity."""
        plane, model = self.plane, self._models
        scenery.wipe(plane, "GPUClaim", "Pod", "Event")
        self.set_cap(0)
        if size.nodes != self._nodes:
            for kind in ("Node", "GPUNode"):
                scenery.wipe(plane, kind)
                scenery.store(plane, kind, (scenery.copy(model[kind], node_name(n)) for n in range(size.nodes)))
            self._nodes = size.nodes
        claims = [
            *(
                scenery.copy(model["bound"], held_claim(n), tenant(n), nodeName=node_name(n % size.nodes))
                for n in range(size.bound)
            ),
            *(scenery.copy(model["over-budget"], f"over-budget-{n}") for n in range(size.over_budget)),
            *(scenery.copy(model["too-large"], f"too-large-{n}", tenant(n)) for n in range(size.too_large)),
        ]
        scenery.store(plane, "GPUClaim", claims)

    def add_web_pods(self, count: int) -> None:
        pods = (scenery.copy(self._models["Pod"], f"web-{n}", tenant(n)) for n in range(count))
        scenery.store(self.plane, "Pod", pods)

    def set_cap(self, units: int) -> None:
        self.api.apply(objects.gpu_budget(CAPPED, {"total": units}, {"plan": CAPPED}))

    def _add_tenants(self) -> None:
        api = self.api
        for name in models.TENANTS:
            api.create(objects.namespace(name, {"plan": "open"}))
        api.create(objects.namespace(CAPPED, {"plan": CAPPED}))
        api.create(objects.gpu_budget("open", {"total": 1_000_000}, {"plan": "open"}))
        self.set_cap(0)
        api.create(objects.gpu_class(CLASS))
        rule = {"apiGroups": ["", "gpu.cozystack.io"], "resources": ["pods", "gpuclaims"], "verbs": ["create"]}
        named = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": TENANT_USER}}
        api.create(named | {"kind": "ClusterRole", "rules": [rule]})
        role, user = ({"apiGroup": _RBAC, "kind": kind, "name": TENANT_USER} for kind in ("ClusterRole", "User"))
        api.create(named | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": [user]})

    def _make_models(self) -> dict[str, Object]:
        """One of each, made through the API server and settled by the binder."""
        api, name = self.api, node_name(0)
        made = {"Node": api.create(models.node(name))}
        api.create({"apiVersion": objects.API_VERSION, "kind": "GPUNode", "metadata": {"name": name}})
        api.patch_status("GPUNode", name, models.host_report())
        made["GPUNode"] = api.wait_for("GPUNode", name, lambda found: found["status"]["conditions"])
        api.create(models.web_pod("web"))
        made["Pod"] = api.patch_status("Pod", "web", models.running())
        for claim, namespace, count in (
            ("bound", tenant(0), 1),
            ("over-budget", CAPPED, 1),
            ("too-large", tenant(0), GPUS_PER_NODE),
        ):
            api.create(objects.gpu_claim(claim, CLASS, count, namespace=namespace, wait=claim != "bound"))
            made[claim] = api.wait_for_phase("GPUClaim", claim, "Bound" if claim == "bound" else "Pending", namespace)
        return made


def held_claim(number: int) -> str:
    return f"held-{number}"


def order(number: int) -> Object:
    return objects.gpu_claim(f"order-{number}", CLASS, namespace=tenant(number))


def is_bound(claim: Object) -> bool:
    return bool(claim.get("status", {}).get("phase") == "Bound")
