"""A stand-in virt-controller: VMs get VMIs, and VMIs get launcher pods, all under its own ServiceAccount.

It behaves as KubeVirt 1.9 does, with shorter delays. It runs no guest: a ready launcher means Running.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

import urllib3

from lab import stand_ins, vms
from lab.api import ApiError, Object, Objects
from lab.control_plane import ControlPlane
from lab.virt_instances import VMI, Instances
from lab.virt_machines import VM, Machines

__all__ = ["VM", "VMI", "VirtController"]

POLL_INTERVAL = 0.2


class VirtController:
    """A context manager that installs KubeVirt's kinds.

    A pod appears in `activePods` `lag` seconds after it exists. KubeVirt's delays are multiplied by `time_scale`.
    """

    def __init__(
        self, plane: ControlPlane, namespace: str = vms.KUBEVIRT_NAMESPACE, lag: float = 1.0, time_scale: float = 0.1
    ) -> None:
        stand_ins.install(plane.api, *stand_ins.KUBEVIRT)
        vms.deploy_kubevirt(plane.api, namespace)
        self.api = plane.api_with_token(plane.token(namespace, vms.CONTROLLER_ACCOUNT))
        self.errors: dict[str, str] = {}  # the last refusal, by the name of the VM or VMI
        self._machines = Machines(self.api, time_scale)
        self._instances = Instances(self.api, plane.api, lag)
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            yield

    def start(self, name: str, namespace: str = "default") -> None:
        """As `virtctl start` does."""
        with self._lock:
            self._machines.start(self.api.get(VM, name, namespace))

    def stop(self, name: str, namespace: str = "default") -> None:
        """As `virtctl stop` does."""
        with self._lock:
            self._machines.stop(self.api.get(VM, name, namespace))

    def migrate(self, name: str, namespace: str = "default") -> Object:
        """Create the target pod, or raise its refusal. The VMI moves once that pod runs."""
        with self._lock:
            return self.api.create(vms.migration_target(self.api.get(VMI, name, namespace)))

    def refuse_for_long(self, name: str, namespace: str = "default") -> None:
        """As if its VMI had been refused for so long that the delay is at its longest, whatever the `time_scale`."""
        with self._lock:
            self._machines.refuse_for_long(self.api.get(VM, name, namespace))

    def pods(self, instance: Object) -> Objects:
        return self._instances.pods(instance)

    def _run(self) -> None:
        while not self._stopping.wait(POLL_INTERVAL):
            with self._lock:
                self._sync_all(VM, self._machines.sync)
                self._sync_all(VMI, self._instances.sync)

    def _sync_all(self, kind: str, sync: Callable[[Object], None]) -> None:
        try:
            for each in self.api.list(kind):
                try:
                    sync(each)
                except ApiError as error:
                    self.errors[each["metadata"]["name"]] = error.message
        except (ApiError, urllib3.exceptions.HTTPError):
            return  # The kind or the API server is away: the next pass tries again.
