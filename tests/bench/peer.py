"""What gpuhold is compared with, on a control plane that has nothing of ours."""

import asyncio
import sys
import tempfile
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench import models, scenery
from bench.meters import wait_quiet
from bench.scheduler import RATE_LIMIT, is_scheduled, lift_rate_limit
from bench.throughput import Round, pod_round, time_placements
from bench.wire import create_all, creation, watching
from lab import objects
from lab.api import ApiError, Object
from lab.control_plane import ControlPlane
from lab.ports import free_port
from lab.process import Process

_DRIVER = "gpu.example.com"
_ONE_GPU = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": models.CLASS}}]}}
_WEBHOOKS = "MutatingWebhookConfiguration"


@contextmanager
def peer_beside(ours: ControlPlane, nodes: int) -> Iterator["Peer"]:
    with tempfile.TemporaryDirectory(dir=ours.folder) as folder, ControlPlane(Path(folder), audit=False) as plane:
        peer = Peer(plane, ours, nodes)
        plane.apiserver.freeze()
        yield peer


class Peer:
    """Only one of the two API servers runs at a time, so that neither takes anything from the other."""

    def __init__(self, plane: ControlPlane, ours: ControlPlane, nodes: int) -> None:
        self._plane, self._ours = plane, ours
        lift_rate_limit(plane)
        limits = (f"--kube-api-{name}={RATE_LIMIT}" for name in ("qps", "burst"))
        command = [word for word in plane.controller_manager.command if not word.startswith("--controllers")]
        plane.controller_manager.command = [*command, "--controllers=resourceclaim-controller", *limits]
        names = [models.node_name(number) for number in range(nodes)]
        selector = {"cel": {"expression": f"device.driver == '{_DRIVER}'"}}
        device_class = _dra("DeviceClass", {"selectors": [selector]}, name=models.CLASS)
        create_all(plane, [device_class, *models.tenants(), *map(models.node, names), *map(_slice, names)])
        templates = (_dra("ResourceClaimTemplate", {"spec": _ONE_GPU}, name="gpu", namespace=n) for n in models.TENANTS)
        create_all(plane, templates)
        self._plain_nodes = self._nodes_of(plane)

    def dra_claims(self, count: int) -> Round:
        """Pods and their ResourceClaims are there beforehand."""
        plane = self._plane

        async def schedule() -> Round:
            async with watching(plane, "Pod", is_scheduled) as bound:
                plane.scheduler.start()
                try:
                    return await time_placements(plane, bound, count, plane.scheduler)
                finally:
                    plane.scheduler.kill()

        with self._turn(self._plain_nodes):
            create_all(plane, (body for number in range(count) for body in _request(number)))
            result = asyncio.run(schedule())
            self._check_allocated(count)
        return result

    def dra_templates(self, count: int) -> Round:
        pods = [_dra_pod(number, resourceClaimTemplateName="gpu") for number in range(count)]
        with self._turn(self._plain_nodes), _started(self._plane.controller_manager) as manager:
            wait_quiet(manager)
            result = pod_round(self._plane, pods, manager)
            self._check_allocated(count)
        return result

    def bare_webhook(self, count: int) -> Round:
        """On copies of our Nodes, with the shares that they have now."""
        plane, port = self._plane, free_port()
        certificate = plane.authority.issue("bare-webhook", addresses=["127.0.0.1"])
        command = [sys.executable, "-m", "bench.bare_webhook", str(port), certificate]
        webhook = Process(command, plane.logs / "bare-webhook.log", {"PYTHONPATH": str(Path(__file__).parents[1])})
        with self._turn(self._nodes_of(self._ours)), _started(webhook):
            plane.api.create(_webhook_configuration(port, plane.authority.certificate))
            webhook.wait_until(self._adds_share, "it was called")
            result = pod_round(plane, [models.gpu_pod(number) for number in range(count)], webhook)
            plane.api.delete(_WEBHOOKS, "bare")
        return result

    def plain(self, pods: Sequence[Object]) -> Round:
        with self._turn(self._plain_nodes):
            return pod_round(self._plane, pods)

    @contextmanager
    def _turn(self, nodes: Sequence[Object]) -> Iterator[None]:
        plane = self._plane
        _switch(self._ours, plane)
        try:
            scenery.wipe(plane, "Pod", "ResourceClaim", "Event", "Node")
            scenery.store(plane, "Node", (scenery.copy(each, each["metadata"]["name"]) for each in nodes))
            yield
        finally:
            _switch(plane, self._ours)

    @staticmethod
    def _nodes_of(plane: ControlPlane) -> list[Object]:
        return [each | {"apiVersion": "v1", "kind": "Node"} for each in plane.api.list("Node")]

    def _adds_share(self) -> bool:
        call = creation(self._plane, models.gpu_pod(0))
        try:
            pod = self._plane.api.request(*call, dryRun="All")
        except ApiError:
            return False
        return len(pod["spec"]["containers"][0]["resources"]["limits"]) == 2

    def _check_allocated(self, count: int) -> None:
        assert sum("allocation" in each["status"] for each in self._plane.api.list("ResourceClaim")) == count


def _switch(resting: ControlPlane, working: ControlPlane) -> None:
    resting.apiserver.freeze()
    working.apiserver.thaw()
    working.wait_ready()


@contextmanager
def _started(process: Process) -> Iterator[Process]:
    process.start()
    try:
        yield process
    finally:
        process.kill()


def _webhook_configuration(port: int, authority: Path) -> Object:
    webhook = {
        "name": "bare.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"https://127.0.0.1:{port}/", "caBundle": b64encode(authority.read_bytes()).decode()},
        "namespaceSelector": {"matchLabels": {"plan": "open"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    }
    named = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": _WEBHOOKS, "metadata": {"name": "bare"}}
    return named | {"webhooks": [webhook]}


def _slice(node: str) -> Object:
    devices = [{"name": f"gpu-{n}", "attributes": {"model": {"string": "L40S"}}} for n in range(models.GPUS_PER_NODE)]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return _dra("ResourceSlice", {"driver": _DRIVER, "nodeName": node, "pool": pool, "devices": devices}, name=node)


def _request(number: int) -> tuple[Object, Object]:
    name = f"order-{number}"
    claim = _dra("ResourceClaim", _ONE_GPU, name=name, namespace=models.tenant(number))
    return claim, _dra_pod(number, resourceClaimName=name)


def _dra_pod(number: int, **source: str) -> Object:
    pod = objects.pod(f"pod-{number}", namespace=models.tenant(number), resourceClaims=[{"name": "gpu", **source}])
    pod["spec"]["containers"][0]["resources"] = {"claims": [{"name": "gpu"}]}
    return pod


def _dra(kind: str, spec: Object, **metadata: str) -> Object:
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}
