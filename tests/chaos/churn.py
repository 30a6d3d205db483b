"""What tenants, operators, hardware and kubelets do meanwhile. Demand exceeds supply, so a mistake would show."""

from collections import Counter
from contextlib import suppress

import urllib3

from lab import objects, stand_ins, vms
from lab.api import ApiError
from soak import facts

NODES = ["n0", "n1", "n2", "n3"]
SPACES = ["a", "b"]
CLAIMS = [f"c{number}" for number in range(10)]
RESOURCES = {"move": "x.io/move", "stay": "x.io/stay"}
UNITS = 2
STEP_SECONDS = 0.15


class Churn:
    def __init__(self, api, watcher, random):
        self.done = Counter()
        self._api, self._watcher, self._random = api, watcher, random
        self._pick = random.choice

    def set_up(self):
        api = self._api
        stand_ins.install(api, *stand_ins.KUBEVIRT)
        for name in SPACES:
            api.create(objects.namespace(name, {"team": "x", "tenant": name}))
        api.create(objects.gpu_class("move", RESOURCES["move"]))
        api.create(objects.gpu_class("stay", RESOURCES["stay"], onCordon="Stay", placement="Spread"))
        # The first is never edited, so late news cannot excuse a bind beyond it.
        api.create(objects.gpu_budget("fixed", {"total": 5}, {"tenant": "a"}))
        api.create(objects.gpu_budget("edited", {"total": 14}, {"team": "x"}))
        for name in NODES:
            self._mend(name)

    def run(self, stop):
        actions = [
            *[self.order] * 9,
            *[self.release] * 4,
            *[self.start_pod] * 5,
            *[self.end_pod] * 4,
            *[self.mend_node] * 2,
            self.break_node,
            self.edit_vm,
            self.edit_budget,
        ]
        while not stop.wait(STEP_SECONDS):
            action = self._pick(actions)
            # Refusals and outages are part of the weather.
            with suppress(ApiError, urllib3.exceptions.HTTPError):
                if action():
                    self.done[action.__name__.replace("_", " ")] += 1

    def order(self):
        home, name = self._pick(SPACES), self._pick(CLAIMS)
        claim = objects.gpu_claim(name, self._pick(["move", "move", "stay"]), self._pick([1, 1, 2]), namespace=home)
        if self._random.random() < 0.8:
            claim["metadata"]["annotations"] = {"gpu.cozystack.io/wait": "true"}
        return self._api.create(claim)

    def release(self):
        return self.delete(self._any("GPUClaim"))

    def start_pod(self):
        home = self._pick(SPACES)
        items = self._some_claims(home, self._pick([0, 1, 1, 2])) or [vms.template_claim(self._pick(list(RESOURCES)))]
        return self._api.create(objects.pod(f"p{self._pick('0123')}", namespace=home, **vms.consumer(items)))

    def end_pod(self):
        pod = self._any("Pod")
        if pod and "nodeName" in pod["spec"] and facts.is_live(pod) and self._random.random() < 0.5:
            metadata = pod["metadata"]
            return self._api.patch_status("Pod", metadata["name"], {"phase": "Succeeded"}, metadata["namespace"])
        return self.delete(pod)

    def edit_vm(self):
        """A stopped VM ties its claims into a set."""
        home = self._pick(SPACES)
        if found := self._watcher.find("VirtualMachine", f"{home}/vm"):
            return self.delete(found)
        return self._api.create(vms.vm("vm", self._some_claims(home, 2), namespace=home, run_strategy="Halted"))

    def edit_budget(self):
        return self.set_budget("edited", self._pick([8, 11, 14]))

    def break_node(self):
        api, name = self._api, self._pick(NODES)
        return self._pick(
            [
                lambda: api.patch("Node", name, {"spec": {"unschedulable": True}}),
                lambda: api.patch_status("Node", name, {"conditions": [objects.ready_condition(False)]}),
                lambda: api.patch_status("Node", name, {"allocatable": {RESOURCES["move"]: self._pick("01")}}),
                lambda: api.delete("Node", name),
            ]
        )()

    def mend_node(self):
        return self._mend(self._pick(NODES))

    def make_room(self):
        for name in NODES:
            self._mend(name, units=100)
        for name in ("fixed", "edited"):
            self.set_budget(name, 1000)

    def set_budget(self, name, total):
        return self._api.patch("GPUBudget", name, {"spec": {"limits": {"total": total}}})

    def delete(self, found):
        metadata = found and found["metadata"]
        return found and self._api.delete(found["kind"], metadata["name"], metadata["namespace"], gracePeriodSeconds=0)

    def _mend(self, name, units=UNITS):
        node = objects.node(name, dict.fromkeys(RESOURCES.values(), units))
        if not self._api.find("Node", name):
            return self._api.create(node)
        self._api.patch("Node", name, {"spec": {"unschedulable": None}})
        return self._api.patch_status("Node", name, node["status"])

    def _some_claims(self, home, count):
        names = [name for name in CLAIMS if self._watcher.find("GPUClaim", f"{home}/{name}")]
        return self._random.sample(names, min(count, len(names)))

    def _any(self, kind):
        return self._pick(self._watcher.all(kind) or [None])
