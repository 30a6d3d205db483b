"""A stand-in virt-controller: VMs get VMIs, and VMIs get launcher pods, all under its own ServiceAccount.

Unlike the real one it restarts a failed VM without a delay, and it runs no guest: a ready launcher means Running.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Self

import urllib3

from lab import stand_ins, vms
from lab.api import ApiError, Object, Objects
from lab.control_plane import ControlPlane

VM, VMI = "VirtualMachine", "VirtualMachineInstance"
FINAL = ("Succeeded", "Failed")
FINALIZER = "foregroundDeleteVirtualMachine"
POLL_INTERVAL = 0.2


class VirtController:
    """A context manager that installs KubeVirt's kinds. A pod appears in `activePods` `lag` seconds after it exists."""

    def __init__(self, plane: ControlPlane, namespace: str = vms.KUBEVIRT_NAMESPACE, lag: float = 1.0) -> None:
        stand_ins.install(plane.api, *stand_ins.KUBEVIRT)
        vms.deploy_kubevirt(plane.api, namespace)
        self.api = plane.api_with_token(plane.token(namespace, vms.CONTROLLER_ACCOUNT))
        self.lag = lag
        self.errors: dict[str, str] = {}  # the last refusal, by the name of the VM or VMI
        self._start_wanted: dict[str, bool] = {}  # by VM UID, where the strategy alone does not decide
        self._first_seen: dict[str, float] = {}  # by pod UID
        self._provisioning: set[str] = set()  # VMI UIDs whose temporary pod was created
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
            machine = self.api.get(VM, name, namespace)
            self._start_wanted[machine["metadata"]["uid"]] = True
            if _strategy(machine) == "Halted":
                self.api.patch(VM, name, {"spec": {"runStrategy": "Always", "running": None}}, namespace)
            elif (instance := self.api.find(VMI, name, namespace)) and _phase(instance) in FINAL:
                self._delete(VMI, instance)

    def stop(self, name: str, namespace: str = "default") -> None:
        """As `virtctl stop` does."""
        with self._lock:
            machine = self.api.get(VM, name, namespace)
            self._start_wanted[machine["metadata"]["uid"]] = False
            if _strategy(machine) in ("Always", "Once"):
                self.api.patch(VM, name, {"spec": {"runStrategy": "Halted", "running": None}}, namespace)
            elif instance := self.api.find(VMI, name, namespace):
                self._delete(VMI, instance)

    def pods(self, instance: Object) -> Objects:
        metadata = instance["metadata"]
        return self.api.list("Pod", metadata["namespace"], labels=f"kubevirt.io/created-by={metadata['uid']}")

    def _run(self) -> None:
        while not self._stopping.wait(POLL_INTERVAL):
            with self._lock:
                self._sync_all(VM, self._sync_vm)
                self._sync_all(VMI, self._sync_vmi)

    def _sync_all(self, kind: str, sync: Callable[[Object], None]) -> None:
        try:
            for each in self.api.list(kind):
                try:
                    sync(each)
                except ApiError as error:
                    self.errors[each["metadata"]["name"]] = error.message
        except (ApiError, urllib3.exceptions.HTTPError):
            return  # The kind or the API server is away: the next pass tries again.

    def _sync_vm(self, machine: Object) -> None:
        uid, name, namespace = (machine["metadata"][key] for key in ("uid", "name", "namespace"))
        strategy, instance = _strategy(machine), self.api.find(VMI, name, namespace)
        if instance is None:
            wanted = self._start_wanted.get(uid, strategy == "RerunOnFailure")
            if strategy in ("Always", "Once") or (wanted and strategy != "Halted"):
                self.api.create(_instance_of(machine))
                self._start_wanted[uid] = False
        elif "deletionTimestamp" not in instance["metadata"] and (
            strategy == "Halted" or (_phase(instance) in FINAL and strategy in ("Always", "RerunOnFailure"))
        ):
            self._delete(VMI, instance)
            self._start_wanted[uid] = strategy == "RerunOnFailure" and _phase(instance) == "Failed"

    def _sync_vmi(self, instance: Object) -> None:
        pods, before = self.pods(instance), deepcopy(instance)
        metadata, status = instance["metadata"], instance.setdefault("status", {})
        others = [each for each in metadata.get("finalizers", []) if each != FINALIZER]
        if "deletionTimestamp" in metadata:
            for pod in pods:
                self._delete("Pod", pod)
            if not pods:
                metadata["finalizers"] = others
        elif "phase" not in status:
            metadata["finalizers"], status["phase"] = [*others, FINALIZER], "Pending"
        elif status["phase"] == "Pending":
            status["phase"] = self._launch(instance, pods)
        elif status["phase"] not in FINAL:
            status |= _progress(status["phase"], pods)
        status["activePods"] = {
            pod["metadata"]["uid"]: pod["spec"].get("nodeName", "") for pod in pods if self._noticed(pod)
        }
        if instance != before:
            self.api.replace(instance)

    def _launch(self, instance: Object, pods: Objects) -> str:
        """Returns the VMI's next phase."""
        uid = instance["metadata"]["uid"]
        if any(vms.TEMPORARY_POD not in pod["metadata"]["annotations"] for pod in pods):
            return "Scheduling"
        if pods:
            if pods[0]["status"]["phase"] != "Pending":
                self._delete("Pod", pods[0])
        elif not self._volumes_bound(instance):
            if uid in self._provisioning:
                return "Failed"
            self.api.create(vms.launcher_pod(instance, temporary=True))
            self._provisioning.add(uid)
        elif self._permitted(instance):
            self.api.create(vms.launcher_pod(instance))
            return "Scheduling"
        return "Pending"

    def _volumes_bound(self, instance: Object) -> bool:
        volumes = instance["spec"].get("volumes", [])
        names = [each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each]
        namespace = instance["metadata"]["namespace"]
        return all(_phase(self.api.get("PersistentVolumeClaim", name, namespace)) == "Bound" for name in names)

    def _permitted(self, instance: Object) -> bool:
        table = self.api.list("KubeVirt")[0]["spec"].get("configuration", {}).get("permittedHostDevices")
        names = {entry["resourceName"] for entries in (table or {}).values() for entry in entries}
        return table is None or names.issuperset(vms.device_names(instance))

    def _noticed(self, pod: Object) -> bool:
        now = time.monotonic()
        return now - self._first_seen.setdefault(pod["metadata"]["uid"], now) >= self.lag

    def _delete(self, kind: str, found: Object) -> None:
        metadata = found["metadata"]
        if "deletionTimestamp" not in metadata:
            self.api.delete(kind, metadata["name"], metadata["namespace"], preconditions={"uid": metadata["uid"]})


def _phase(found: Object) -> str:
    return str(found.get("status", {}).get("phase", ""))


def _strategy(machine: Object) -> str:
    return str(machine["spec"].get("runStrategy") or ("Always" if machine["spec"].get("running") else "Halted"))


def _instance_of(machine: Object) -> Object:
    template, identity = machine["spec"]["template"], {key: machine["metadata"][key] for key in ("name", "namespace")}
    metadata = template.get("metadata", {}) | identity | {"ownerReferences": vms.controlled_by(machine)}
    return {"apiVersion": vms.API_VERSION, "kind": VMI, "metadata": metadata, "spec": template["spec"]}


def _progress(phase: str, pods: Objects) -> Object:
    """What the launcher's state adds to the status. A VMI never gets a second launcher."""
    if not pods or "deletionTimestamp" in pods[0]["metadata"]:
        return {"phase": "Failed"}
    if _phase(pods[0]) in FINAL:
        return {"phase": _phase(pods[0])}
    if _phase(pods[0]) == "Running":
        return {"phase": "Scheduled" if phase == "Scheduling" else "Running", "nodeName": pods[0]["spec"]["nodeName"]}
    return {}
