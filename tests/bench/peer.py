"""kube-scheduler with DRA, on a control plane that has nothing of ours."""

import asyncio
import json

from bench import models, scenery
from bench.throughput import Round, time_placements
from bench.wire import create_all, watching
from lab import objects
from lab.api import Object
from lab.control_plane import ControlPlane

_DRIVER = "gpu.example.com"


class Peer:
    def __init__(self, plane: ControlPlane, nodes: int) -> None:
        self._plane = plane
        # Its default of 50 requests a second would be all that we measured.
        connection = {"kubeconfig": str(plane.kubeconfig_for("system:kube-scheduler")), "qps": 5000, "burst": 5000}
        configuration = plane.folder / "scheduler.json"
        header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
        configuration.write_text(json.dumps(header | {"clientConnection": connection}))
        plane.scheduler.command.append(f"--config={configuration}")
        names = [models.node_name(number) for number in range(nodes)]
        selector = {"cel": {"expression": f"device.driver == '{_DRIVER}'"}}
        device_class = _dra("DeviceClass", {"selectors": [selector]}, name=models.CLASS)
        namespaces = map(objects.namespace, models.TENANTS)
        create_all(plane, [device_class, *namespaces, *map(models.node, names), *map(_slice, names)])

    def round(self, claims: int) -> Round:
        plane = self._plane

        async def schedule() -> Round:
            async with watching(plane, "Pod", lambda pod: pod["spec"].get("nodeName")) as bound:
                plane.scheduler.start()
                try:
                    return await time_placements(plane, bound, claims, plane.scheduler)
                finally:
                    plane.scheduler.kill()

        scenery.wipe(plane, "Pod", "ResourceClaim", "Event")
        create_all(plane, (body for number in range(claims) for body in _request(number)))
        result = asyncio.run(schedule())
        assert all(claim["status"]["allocation"] for claim in plane.api.list("ResourceClaim"))
        return result


def _slice(node: str) -> Object:
    devices = [{"name": f"gpu-{n}", "attributes": {"model": {"string": "L40S"}}} for n in range(models.GPUS_PER_NODE)]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return _dra("ResourceSlice", {"driver": _DRIVER, "nodeName": node, "pool": pool, "devices": devices}, name=node)


def _request(number: int) -> tuple[Object, Object]:
    name, namespace = f"order-{number}", models.tenant(number)
    devices = {"requests": [{"name": "gpu", "exactly": {"deviceClassName": models.CLASS}}]}
    pod = objects.pod(name, namespace=namespace, resourceClaims=[{"name": "gpu", "resourceClaimName": name}])
    pod["spec"]["containers"][0]["resources"] = {"claims": [{"name": "gpu"}]}
    return _dra("ResourceClaim", {"devices": devices}, name=name, namespace=namespace), pod


def _dra(kind: str, spec: Object, **metadata: str) -> Object:
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}
