"""What tenants, operators and hardware do meanwhile. Demand exceeds supply, so a mistake would show."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta

import urllib3

from chaos.reading import SPOT_PRIORITY
from lab import objects, stand_ins, vms
from lab.api import ApiError
from lab.paper_cluster import stamp
from soak import facts

NODES = ["n0", "n1", "n2", "n3"]
SPACES = ["a", "b"]
# Pods and VMs name only these.
NAMED_CLAIMS = [f"c{number}" for number in range(5)]
RESOURCES = {"move": "x.io/move", "stay": "x.io/stay"}
UNITS = {"move": 8, "stay": 3}
# How often a tenant gives up on something that it still waits for, each time that it looks at it.
IMPATIENCE = 0.3


def healthy_node(name, units=UNITS):
    return objects.node(name, {RESOURCES[each]: count for each, count in units.items()})


class Churn:
    """A tenant looks at one of a few names, and makes that object if it is absent, or else may delete it."""

    def __init__(self, api, watcher, random, step_seconds):
        self.done = Counter()
        self._api, self._watcher, self._random, self._step_seconds = api, watcher, random, step_seconds
        self._pick = random.choice
        # With their weights. These are all that the first release knows.
        self._actions = {
            self.named_claim: 12,
            self.lone_claim: 20,
            self.pod_on_claims: 6,
            self.stopped_vm: 1,
            self.edit_budget: 1,
            self.break_node: 1,
            self.mend_node: 4,
        }

    def set_up(self):
        api = self._api
        stand_ins.install(api, *stand_ins.KUBEVIRT)
        for name in SPACES:
            api.create(objects.namespace(name, {"team": "x", "tenant": name}))
        api.create(objects.gpu_class("move", RESOURCES["move"]))
        api.create(objects.gpu_class("stay", RESOURCES["stay"], onCordon="Stay", placement="Spread"))
        # The first is never edited, so late news cannot excuse a bind beyond it.
        api.create(objects.gpu_budget("fixed", {"total": 14}, {"tenant": "a"}))
        api.create(objects.gpu_budget("edited", {"total": 50}, {"team": "x"}))
        for name in NODES:
            self.mend(name)

    def use_everything(self):
        """Once the current version leads, in on-demand mode."""
        self._api.patch("GPUClass", "move", {"spec": {"spot": True, "earmarkAfter": "1s", "makeRoom": True}})
        for name in ("fixed", "edited"):
            self._api.patch("GPUBudget", name, {"spec": {"maxAdvance": "1h"}})
        self._api.wait_for("GPUSettings", "cluster", _knows_the_gpus)
        self._actions = self._actions | {
            self.timed_claim: 4,
            self.large_claim: 2,
            self.reservation: 8,
            self.scale_reservation: 3,
            self.booking: 3,
            self.pod_on_reservation: 8,
            self.on_demand_pod: 8,
            self.spot_pod: 4,
        }

    def run(self, stop):
        while not stop.wait(self._step_seconds):
            actions = self._actions
            (action,) = self._random.choices(list(actions), list(actions.values()))
            # Refusals and outages are part of the weather.
            with suppress(ApiError, urllib3.exceptions.HTTPError):
                if action(self._pick(SPACES)):
                    self.done[action.__name__.replace("_", " ")] += 1

    def named_claim(self, home):
        return self._toggle(self._order(objects.gpu_claim, self._pick(NAMED_CLAIMS), home))

    def lone_claim(self, home):
        return self._toggle(self._order(objects.gpu_claim, self._name("lone", 5), home))

    def timed_claim(self, home):
        end = {self._pick(["duration", "idleTimeout"]): self._seconds(1, 4)}
        return self._toggle(self._order(objects.gpu_claim, self._name("timed", 2), home, **end), stays=facts.holds)

    def large_claim(self, home):
        """It fits only once units have been earmarked for it, or room has been made."""
        claim = objects.gpu_claim("large", "move", 6, namespace=home, wait=True)
        return self._toggle(claim, stays=lambda found: not facts.holds(found))

    def reservation(self, home):
        end = self._pick([{}, {"duration": self._seconds(2, 6)}])
        order = self._order(objects.gpu_reservation, self._name("r", 2), home, replicas=self._pick([1, 2, 3]), **end)
        return self._toggle(order, stays=lambda found: facts.phase(found) == "Active")

    def scale_reservation(self, home):
        return self._api.patch("GPUReservation", self._name("r", 2), {"spec": {"replicas": self._pick(range(4))}}, home)

    def booking(self, home):
        start = stamp(self._watcher.now + timedelta(seconds=self._random.randint(3, 8)))
        times = {"startAt": start, "duration": self._seconds(2, 5)}
        order = self._order(objects.gpu_reservation, "booked", home, replicas=2, **times)
        return self._toggle(order, stays=lambda found: facts.phase(found) != "Expired")

    def pod_on_claims(self, home):
        items = self._some_claims(home, self._pick([0, 1, 1, 2])) or [vms.template_claim(self._class())]
        return self._toggle(objects.pod(self._name("p", 3), namespace=home, **vms.consumer(items)))

    def pod_on_reservation(self, home):
        name = self._pick(["r0", "r1", "booked"])
        if found := self._watcher.find("GPUReservation", f"{home}/{name}"):
            return self._unmodified_pod(home, "member", found["spec"]["className"], reservation=name)
        return self.delete(self._watcher.find("Pod", f"{home}/{self._name('member', 3)}"))

    def on_demand_pod(self, home):
        return self._unmodified_pod(home, "on-demand", self._class())

    def spot_pod(self, home):
        return self._unmodified_pod(home, "spot", "move", priorityClassName=SPOT_PRIORITY)

    def stopped_vm(self, home):
        """It ties its claims into a set."""
        return self._toggle(vms.vm("vm", self._some_claims(home, 2), namespace=home, run_strategy="Halted"))

    def edit_budget(self, _):
        return self.set_budget("edited", self._pick([30, 40, 50]))

    def break_node(self, _):
        api, name = self._api, self._pick(NODES)
        return self._pick(
            [
                lambda: api.patch("Node", name, {"spec": {"unschedulable": True}}),
                lambda: api.patch_status("Node", name, {"conditions": [objects.ready_condition(False)]}),
                lambda: api.patch_status("Node", name, {"allocatable": {RESOURCES["move"]: self._pick("047")}}),
                lambda: api.delete("Node", name),
            ]
        )()

    def mend_node(self, _):
        return self.mend(self._pick(NODES))

    def mend(self, name, units=UNITS):
        node = healthy_node(name, units)
        if not self._api.find("Node", name):
            return self._api.create(node)
        self._api.patch("Node", name, {"spec": {"unschedulable": None}})
        return self._api.patch_status("Node", name, node["status"])

    def make_room(self):
        for name in NODES:
            self.mend(name, dict.fromkeys(UNITS, 100))
        for name in ("fixed", "edited"):
            self.set_budget(name, 1000)

    def set_budget(self, name, total):
        return self._api.patch("GPUBudget", name, {"spec": {"limits": {"total": total}}})

    def delete(self, found):
        metadata = found and found["metadata"]
        return found and self._api.delete(found["kind"], metadata["name"], metadata["namespace"], gracePeriodSeconds=0)

    def _toggle(self, wanted, stays=None):
        """What `stays` is deleted only by an impatient tenant. By default that is what still waits."""
        found = self._watcher.find(wanted["kind"], facts.key_of(wanted))
        if not found:
            return self._api.create(wanted)
        if facts.is_deleted(found) or ((stays or _waits)(found) and self._random.random() > IMPATIENCE):
            return None
        if facts.phase(found) == "Running" and self._random.random() < 0.3:
            metadata = found["metadata"]
            return self._api.patch_status("Pod", metadata["name"], {"phase": "Succeeded"}, metadata["namespace"])
        return self.delete(found)

    def _order(self, build, name, home, **spec):
        count, wait = self._pick([1, 1, 2]), self._random.random() < 0.8
        return build(name, self._class(), count, namespace=home, wait=wait, **spec)

    def _unmodified_pod(self, home, prefix, class_name, reservation="none", **spec):
        limits, labels = {RESOURCES[class_name]: 1}, {"gpu.cozystack.io/reservation": reservation}
        return self._toggle(objects.pod(self._name(prefix, 3), limits, namespace=home, labels=labels, **spec))

    def _some_claims(self, home, count):
        names = [name for name in NAMED_CLAIMS if self._watcher.find("GPUClaim", f"{home}/{name}")]
        return self._random.sample(names, min(count, len(names)))

    def _class(self):
        return self._pick(["move", "move", "move", "stay"])

    def _name(self, prefix, count):
        return f"{prefix}{self._random.randrange(count)}"

    def _seconds(self, least, most):
        return f"{self._random.randint(least, most)}s"


def _waits(found):
    return facts.phase(found) in ("Pending", "Lost")


def _knows_the_gpus(settings):
    spec = settings["spec"]
    return spec["rawResourceNames"] == "on-demand" and set(spec["resourceNames"].split(",")) >= {*RESOURCES.values()}
