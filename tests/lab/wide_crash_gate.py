"""A crash gate that also kills the binder after each of its writes to a reservation, a Node or a pod."""

from lab.api import Object
from lab.binder import USER
from lab.crash_gate import REFUSED, CrashGate

RESOURCES = ("gpuclaims", "gpuusagerecords", "gpureservations", "nodes", "pods")


class WideCrashGate(CrashGate):
    def _configuration(self) -> Object:
        configuration = super()._configuration()
        resources = [*RESOURCES, *(f"{each}/status" for each in RESOURCES)]
        configuration["webhooks"][0]["rules"][0] |= {"apiGroups": ["", "gpu.cozystack.io"], "resources": resources}
        return configuration

    def _answered(self) -> list[Object]:
        return [
            write
            for write in self._plane.writes(USER)
            if write["objectRef"]["resource"] in RESOURCES
            and write["responseStatus"]["code"] != REFUSED
            and "dryRun" not in write["requestURI"]
        ]
