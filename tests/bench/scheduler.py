"""kube-scheduler, set up alike on every control plane of the benchmark."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from bench.meters import wait_quiet
from lab import objects
from lab.api import Object
from lab.control_plane import ControlPlane

# The default of 50 requests a second would be all that we measured.
RATE_LIMIT = 5000


def lift_rate_limit(plane: ControlPlane) -> None:
    kubeconfig = plane.kubeconfig_for("system:kube-scheduler")
    connection = {"kubeconfig": str(kubeconfig), "qps": RATE_LIMIT, "burst": RATE_LIMIT}
    configuration = plane.folder / "scheduler.json"
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    configuration.write_text(json.dumps(header | {"clientConnection": connection}))
    plane.scheduler.command.append(f"--config={configuration}")


def is_scheduled(pod: Object) -> bool:
    return bool(pod["spec"].get("nodeName"))


@contextmanager
def scheduler_running(plane: ControlPlane) -> Iterator[None]:
    """Newly started, and known to place pods."""
    plane.scheduler.start()
    try:
        plane.api.create(objects.pod("first"))
        plane.api.wait_for("Pod", "first", is_scheduled)
        plane.api.delete("Pod", "first", gracePeriodSeconds=0)
        wait_quiet(plane.scheduler)
        yield
    finally:
        plane.scheduler.kill()
