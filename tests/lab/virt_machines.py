"""The stand-in virt-controller's part for VMs: run strategies, and the delays after a refusal or a failed start."""

import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

from lab import vms
from lab.api import Api, ApiError, Object
from lab.objects import condition
from lab.virt_instances import FINAL, VMI, delete, phase_of

VM = "VirtualMachine"
# In seconds. The first doubles with each refusal in a row.
FIRST_RETRY, LONGEST_RETRY = 0.005, 1000
# The n-th failed start in a row costs n squared times the first. KubeVirt adds up to half of that at random.
FIRST_BACKOFF, LONGEST_BACKOFF = 10, 300


@dataclass
class _Memory:
    # None where the strategy alone decides.
    start_wanted: bool | None = None
    refusals: int = 0
    refused_for_long: bool = False
    retry_at: float = 0
    # Any other version of the VM ends the wait for `retry_at`.
    refused_version: str = ""
    failed_starts: int = 0
    # No change to the VM ends this wait.
    backoff_until: float = 0


class Machines:
    def __init__(self, api: Api, time_scale: float) -> None:
        self._api = api
        self._time_scale = time_scale
        self._memories: defaultdict[str, _Memory] = defaultdict(_Memory)

    def start(self, machine: Object) -> None:
        memory = self._memory(machine)
        memory.start_wanted, memory.refused_version = True, ""
        if _strategy(machine) == "Halted":
            self._set_strategy(machine, "Always")
        elif (instance := self._instance(machine)) and phase_of(instance) in FINAL:
            delete(self._api, instance, VMI)

    def stop(self, machine: Object) -> None:
        self._memory(machine).start_wanted = False
        if _strategy(machine) in ("Always", "Once"):
            self._set_strategy(machine, "Halted")
        elif instance := self._instance(machine):
            delete(self._api, instance, VMI)

    def refuse_for_long(self, machine: Object) -> None:
        memory = self._memory(machine)
        memory.refused_for_long, memory.retry_at = True, time.monotonic() + LONGEST_RETRY

    def sync(self, machine: Object) -> None:
        memory = self._memory(machine)
        if machine["metadata"]["resourceVersion"] == memory.refused_version and time.monotonic() < memory.retry_at:
            return
        instance = self._instance(machine)
        try:
            if instance:
                self._tend(machine, instance)
            elif self._may_start(machine):
                instance = self._api.create(_instance_of(machine))
                memory.start_wanted = False
        except ApiError as error:
            if not instance:
                self._note_refusal(machine, error)
            raise
        memory.refusals, memory.refused_for_long, memory.refused_version = 0, False, ""
        self._report(machine, instance, failure=None)

    def _may_start(self, machine: Object) -> bool:
        memory, strategy = self._memory(machine), _strategy(machine)
        if strategy in ("Halted", "Manual"):
            memory.failed_starts, memory.backoff_until = 0, 0
        elif strategy != "Once" and time.monotonic() < memory.backoff_until:
            return False
        wanted = strategy == "RerunOnFailure" if memory.start_wanted is None else memory.start_wanted
        return strategy in ("Always", "Once") or (wanted and strategy != "Halted")

    def _tend(self, machine: Object, instance: Object) -> None:
        memory, strategy, phase = self._memory(machine), _strategy(machine), phase_of(instance)
        has_run = "Running" in (each["phase"] for each in instance.get("status", {}).get(vms.PHASE_HISTORY, ()))
        if has_run:
            memory.failed_starts = 0
        is_replaced = phase in FINAL and strategy in ("Always", "RerunOnFailure")
        if "deletionTimestamp" not in instance["metadata"] and (is_replaced or strategy == "Halted"):
            delete(self._api, instance, VMI)
            memory.start_wanted = strategy == "RerunOnFailure" and phase == "Failed"
            if is_replaced and not has_run:
                memory.failed_starts += 1
                delay = min(FIRST_BACKOFF * memory.failed_starts**2, LONGEST_BACKOFF)
                memory.backoff_until = time.monotonic() + delay * self._time_scale

    def _note_refusal(self, machine: Object, error: ApiError) -> None:
        memory = self._memory(machine)
        delay = min(FIRST_RETRY * 2 ** min(memory.refusals, 20), LONGEST_RETRY) * self._time_scale
        memory.retry_at = time.monotonic() + (LONGEST_RETRY if memory.refused_for_long else delay)
        memory.refusals += 1
        memory.refused_version = machine["metadata"]["resourceVersion"]
        # KubeVirt keeps the first failure's time and message, also when the cause changes.
        failure = condition(machine, "Failure") or {
            "type": "Failure",
            "status": "True",
            "reason": "FailedCreate",
            "message": f"Failure while starting VMI: {error.message}",
            "lastTransitionTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        }
        self._report(machine, None, failure)

    def _report(self, machine: Object, instance: Object | None, failure: Object | None) -> None:
        copied = (instance or {}).get("status", {}).get("conditions", [])
        status = {
            "created": instance is not None,
            "printableStatus": self._printable_status(machine, instance),
            "conditions": [failure] if failure else copied,
        }
        if status != machine.get("status"):
            self._api.patch_status(VM, machine["metadata"]["name"], status, machine["metadata"]["namespace"])

    def _printable_status(self, machine: Object, instance: Object | None) -> str:
        if instance and phase_of(instance) not in FINAL:
            return "Running" if phase_of(instance) == "Running" else "Starting"
        return "CrashLoopBackOff" if self._memory(machine).failed_starts else "Stopped"

    def _memory(self, machine: Object) -> _Memory:
        return self._memories[machine["metadata"]["uid"]]

    def _instance(self, machine: Object) -> Object | None:
        return self._api.find(VMI, machine["metadata"]["name"], machine["metadata"]["namespace"])

    def _set_strategy(self, machine: Object, strategy: str) -> None:
        patch = {"spec": {"runStrategy": strategy, "running": None}}
        self._api.patch(VM, machine["metadata"]["name"], patch, machine["metadata"]["namespace"])


def _strategy(machine: Object) -> str:
    return str(machine["spec"].get("runStrategy") or ("Always" if machine["spec"].get("running") else "Halted"))


def _instance_of(machine: Object) -> Object:
    template, identity = machine["spec"]["template"], {key: machine["metadata"][key] for key in ("name", "namespace")}
    metadata = template.get("metadata", {}) | identity | {"ownerReferences": vms.controlled_by(machine)}
    return {"apiVersion": vms.API_VERSION, "kind": VMI, "metadata": metadata, "spec": template["spec"]}
