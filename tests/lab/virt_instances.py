"""The stand-in virt-controller's part for VMIs: the temporary pod, the launcher and a migration's target."""

import time
from copy import deepcopy

from lab import vms
from lab.api import Api, Object, Objects
from lab.objects import condition

VMI = "VirtualMachineInstance"
FINAL = ("Succeeded", "Failed")
FINALIZER = "foregroundDeleteVirtualMachine"


class Instances:
    """`node_api` ends pods as their kubelet would, since no container runs in the lab."""

    def __init__(self, api: Api, node_api: Api, lag: float) -> None:
        self._api = api
        self._node_api = node_api
        self._lag = lag
        self._first_seen: dict[str, float] = {}  # by pod UID

    def pods(self, instance: Object) -> Objects:
        metadata = instance["metadata"]
        return self._api.list("Pod", metadata["namespace"], labels=f"kubevirt.io/created-by={metadata['uid']}")

    def sync(self, instance: Object) -> None:
        pods, before = self.pods(instance), deepcopy(instance)
        metadata, status = instance["metadata"], instance.setdefault("status", {})
        others = [each for each in metadata.get("finalizers", []) if each != FINALIZER]
        if "deletionTimestamp" in metadata:
            for pod in pods:
                delete(self._api, pod, "Pod")
            if not pods:
                metadata["finalizers"] = others
        elif "phase" not in status:
            metadata["finalizers"], status["phase"] = [*others, FINALIZER], "Pending"
        elif status["phase"] == "Pending":
            status["phase"] = self._launch(instance, pods)
        elif status["phase"] not in FINAL:
            status |= self._progress(status, pods)
        if phase_of(instance) != phase_of(before):
            status.setdefault(vms.PHASE_HISTORY, []).append({"phase": status["phase"]})
        if phase_of(instance) not in FINAL:
            status["conditions"] = _scheduling_conditions(instance, pods)
        status["activePods"] = {
            pod["metadata"]["uid"]: pod["spec"].get("nodeName", "") for pod in pods if self._noticed(pod)
        }
        if instance != before:
            self._api.replace(instance)

    def _launch(self, instance: Object, pods: Objects) -> str:
        """Returns the VMI's next phase, and adds a pod that it creates to `pods`."""
        if not all(map(_is_temporary, pods)):
            return "Scheduling"
        disks = self._data_volumes(instance)
        is_unbound = any(phase_of(each) != "Bound" for each in disks)
        is_importing = any(each["metadata"].get("annotations", {}).get(vms.IMPORT_PHASE) == "Running" for each in disks)
        if pods:
            if is_unbound and (phase_of(pods[0]) == "Failed" or "deletionTimestamp" in pods[0]["metadata"]):
                return "Failed"
            if phase_of(pods[0]) == "Running":
                self._end(pods[0])
            elif phase_of(pods[0]) in FINAL and not is_importing:
                delete(self._api, pods[0], "Pod")
        elif self._permitted(instance) and (is_unbound or not is_importing):
            pods.append(self._api.create(vms.launcher_pod(instance, temporary=is_unbound)))
            return "Pending" if is_unbound else "Scheduling"
        return "Pending"

    def _progress(self, status: Object, pods: Objects) -> Object:
        """What the launcher's state adds to the status. Only a migration gives a VMI a second launcher."""
        home = status.get("nodeName")
        launcher = next((pod for pod in pods if not home or pod["spec"].get("nodeName") == home), None)
        if not launcher or "deletionTimestamp" in launcher["metadata"]:
            return {"phase": "Failed"}
        if target := next((pod for pod in pods if pod is not launcher and phase_of(pod) == "Running"), None):
            if phase_of(launcher) not in FINAL:
                self._end(launcher)
            return {"nodeName": target["spec"]["nodeName"]}
        if phase_of(launcher) in FINAL:
            return {"phase": phase_of(launcher)}
        if phase_of(launcher) == "Running":
            phase = "Scheduled" if status["phase"] == "Scheduling" else "Running"
            return {"phase": phase, "nodeName": launcher["spec"]["nodeName"]}
        return {}

    def _data_volumes(self, instance: Object) -> Objects:
        """Their volume claims. Any other volume claim that waits for a consumer is bound by the launcher itself."""
        names = [each["dataVolume"]["name"] for each in instance["spec"].get("volumes", []) if "dataVolume" in each]
        return [self._api.get("PersistentVolumeClaim", name, instance["metadata"]["namespace"]) for name in names]

    def _permitted(self, instance: Object) -> bool:
        table = self._api.list("KubeVirt")[0]["spec"].get("configuration", {}).get("permittedHostDevices")
        names = {entry["resourceName"] for entries in (table or {}).values() for entry in entries}
        return table is None or names.issuperset(vms.device_names(instance))

    def _noticed(self, pod: Object) -> bool:
        now = time.monotonic()
        return now - self._first_seen.setdefault(pod["metadata"]["uid"], now) >= self._lag

    def _end(self, pod: Object) -> None:
        metadata = pod["metadata"]
        self._node_api.patch_status("Pod", metadata["name"], {"phase": "Succeeded"}, metadata["namespace"])


def phase_of(found: Object) -> str:
    return str(found.get("status", {}).get("phase", ""))


def delete(api: Api, found: Object, kind: str) -> None:
    metadata = found["metadata"]
    if "deletionTimestamp" not in metadata:
        api.delete(kind, metadata["name"], metadata["namespace"], preconditions={"uid": metadata["uid"]})


def _is_temporary(pod: Object) -> bool:
    return vms.TEMPORARY_POD in pod["metadata"]["annotations"]


def _scheduling_conditions(instance: Object, pods: Objects) -> Objects:
    """A false PodScheduled is copied once, so the VMI keeps its first reason until the pod has a node."""
    kept = instance["status"].get("conditions", [])
    if phase_of(instance) not in ("Pending", "Scheduling"):
        return []
    if not pods:
        return list(kept)
    scheduled = condition(pods[0], "PodScheduled")
    return kept or [scheduled] if scheduled.get("status") == "False" else []
