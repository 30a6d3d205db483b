"""Everything that tenants, operators, hardware and the rest of Kubernetes do."""

from datetime import timedelta

from lab import objects, vms
from lab.paper_cluster import GRACE, gated_launcher, gated_pod, gpu_node
from soak import facts, kubelets

NODES = ["n0", "n1", "n2", "n3"]
CLAIMS = ["c0", "c1", "c2", "c3", "c4"]
SPACES = ["a", "a", "b"]
RESOURCES = ["x.io/move", "x.io/stay", "x.io/renamed"]
CLASSES = {
    "move": {"resource": "x.io/move"},
    "stay": {"resource": "x.io/stay", "onCordon": "Stay", "placement": "Spread", "nodeSelector": {"pool": "yes"}},
    "twin": {"resource": "x.io/move", "nodeSelector": {"zone": "1"}},
}


class People:
    """Their nodes offer any number of units under any name."""

    classes = CLASSES
    ordered_classes = ("move", "move", "stay")
    resources = RESOURCES[:2]

    def __init__(self, storm, rush):
        self._storm = storm
        self._pick = storm.random.choice
        self._chance = lambda share: storm.random.random() < share
        storm.add(objects.namespace("a", {"team": "x"}), objects.namespace("b", {"team": "x"}))
        storm.add(*(objects.gpu_class(name, **self.classes[name]) for name in ("move", "stay")))
        if rush:
            storm.add(
                *(objects.node(name, dict.fromkeys(RESOURCES[:2], 2), labels={"pool": "yes"}) for name in NODES[:2])
            )
            self.actions = [*[self.order] * 5, *[self.release] * 4, self.pass_time, self.change_budget]
            return
        for name in NODES:
            self._add_node(name)
        self.actions = [
            *[self.order] * 5,
            self.release,
            *[self.start_pod] * 4,
            *[self.schedule] * 8,
            *[self.end_pod] * 3,
            *[self.use_vm] * 4,
            *[self.change_node] * 7,
            *[self.pass_time] * 3,
            self.change_class,
            self.change_budget,
            self.raw_pod,
            self.set_the_binders_clock,
        ]

    def order(self):
        spec = self._more_terms()
        class_name, count = self._pick(self.ordered_classes), self._pick([1, 1, 2])
        claim = objects.gpu_claim(self._pick(CLAIMS), class_name, count, namespace=self._pick(SPACES), **spec)
        if self._chance(0.7):  # The webhook fails open.
            claim["metadata"]["finalizers"] = ["gpu.cozystack.io/claim-protection"]
        self._add_if_new(claim)

    def release(self):
        if claim := self._any("GPUClaim"):
            self._storm.delete("GPUClaim", facts.key_of(claim))

    def start_pod(self):
        home = self._pick(SPACES)
        items = self._items(home)
        selector = {"zone": self._pick("01")} if self._chance(0.2) else {}
        owner = self._pick(["", "Job", "ReplicaSet"])
        self._admit(gated_pod(f"p{self._pick('012')}", items, namespace=home, owner=owner, nodeSelector=selector))

    def use_vm(self):
        storm, home, name = self._storm, self._pick(SPACES), f"vm{self._pick('01')}"
        machine, instance = (
            storm.find(kind, f"{home}/{name}") for kind in ("VirtualMachine", "VirtualMachineInstance")
        )
        if not machine:
            storm.add(
                vms.vm(name, self._items(home), namespace=home, run_strategy=self._pick(["Always", "Once", "Manual"]))
            )
        elif not instance and self._chance(0.3):
            storm.delete("VirtualMachine", f"{home}/{name}")
        elif not instance:
            body = vms.vmi(name, facts.items(machine["spec"]["template"]["metadata"]), namespace=home)
            body["metadata"]["ownerReferences"] = vms.controlled_by(machine)
            storm.add(body)
        elif not facts.is_live(instance) or self._chance(0.15):
            storm.delete("VirtualMachineInstance", f"{home}/{name}")
        elif self._chance(0.15):
            storm.patch("VirtualMachineInstance", f"{home}/{name}", {"status": {"phase": "Failed"}})
        else:
            self._admit(gated_launcher(instance, f"launcher-{name}"))

    def raw_pod(self):
        node, resource = self._pick(NODES), self._pick(self.resources)
        if self._has_room(node, {resource: 1}):
            self._add_if_new(objects.pod(f"raw{self._pick('01')}", {resource: 1}, namespace="b", nodeName=node))

    def schedule(self):
        storm = self._storm
        for pod in storm.all("Pod"):
            if facts.is_live(pod) and not facts.is_gated(pod) and "nodeName" not in pod["spec"]:
                key = facts.key_of(pod)
                node = storm.find("Node", storm.pin(key))
                open_node = node and not node["spec"].get("unschedulable")
                if open_node and self._has_room(storm.pin(key), facts.requests(pod)) and self._chance(0.6):
                    storm.run(key)
                    storm.patch("Pod", key, {"status": {"conditions": None}})
                    if self._chance(0.15):
                        self._fail_at_admission(pod)
                else:
                    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
                    storm.patch("Pod", key, {"status": {"conditions": [refusal]}})

    def _fail_at_admission(self, pod):
        storm = self._storm
        storm.patch("Pod", facts.key_of(pod), {"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError"}})
        for instance in storm.all("VirtualMachineInstance"):
            if instance["metadata"]["uid"] == facts.consumer_uid(pod):
                storm.patch("VirtualMachineInstance", facts.key_of(instance), {"status": {"phase": "Failed"}})

    def end_pod(self):
        stuck = [pod for pod in self._storm.all("Pod") if facts.is_gated(pod) or not facts.is_live(pod)]
        if pod := self._pick(stuck) if stuck and self._chance(0.5) else self._any("Pod"):
            if facts.phase(pod) == "Running" and self._chance(0.5):
                status = kubelets.ending(pod, self._storm.now, self._pick)
                self._storm.patch("Pod", facts.key_of(pod), {"status": status})
            else:
                self._storm.delete("Pod", facts.key_of(pod))

    def change_node(self):
        storm, name = self._storm, self._pick(NODES)
        if not storm.find("Node", name):
            self._add_node(name)
            return
        if self._chance(0.25):
            storm.cordon(name, False)
            storm.set_ready(name, True)
            storm.patch("Node", name, {"metadata": {"labels": {"pool": "yes"}}, "spec": {"taints": None}})
            return
        broken = self._chance(0.3)
        cordoned = storm.find("Node", name)["spec"].get("unschedulable")
        taints = [{"key": "repair", "effect": "NoSchedule"}] if broken else None
        degraded = [{"resourceName": RESOURCES[0], "usable": 1}] if broken else None
        self._pick(
            [
                *[lambda: storm.cordon(name, not cordoned)] * 3,
                *[lambda: storm.serve(name, self._pick([0, 1, 2, 4, 6]), self._pick(RESOURCES))] * 4,
                *[lambda: storm.set_ready(name, not broken)] * 2,
                lambda: storm.patch("Node", name, {"metadata": {"labels": {"pool": None if broken else "yes"}}}),
                lambda: storm.patch("Node", name, {"spec": {"taints": taints}}),
                lambda: storm.patch("GPUNode", name, {"status": {"degraded": degraded}}),
                lambda: (storm.delete("GPUNode", name), storm.add(gpu_node(name))),
                lambda: (storm.delete("Node", name), storm.delete("GPUNode", name)),
            ]
        )()

    def change_class(self):
        storm, name = self._storm, self._pick(list(CLASSES))
        if not storm.find("GPUClass", name):
            storm.add(objects.gpu_class(name, **CLASSES[name]))
        elif name == "twin" or self._chance(0.1):
            storm.delete("GPUClass", name)
        else:
            resource = RESOURCES[2] if self._chance(0.4) else CLASSES[name]["resource"]
            storm.patch("GPUClass", name, {"spec": {"source": {"devicePlugin": {"resourceName": resource}}}})

    def change_budget(self):
        storm, limits = self._storm, {self._pick(["total", "move"]): self._pick([1, 3, 5, 8])}
        if self._chance(0.15):
            storm.patch("Namespace", "b", {"metadata": {"labels": {"team": self._pick("xy")}}})
        elif not storm.find("GPUBudget", "x"):
            storm.add(objects.gpu_budget("x", limits, {"team": "x"}))
        elif self._chance(0.3):
            storm.delete("GPUBudget", "x")
        else:
            storm.patch("GPUBudget", "x", {"spec": {"limits": limits}})

    def pass_time(self):
        self._storm.now += self._pick([timedelta(seconds=3), timedelta(seconds=31), GRACE / 2, GRACE])

    def set_the_binders_clock(self):
        self._storm.wall_clock_error = timedelta(hours=self._pick([-1, 0, 1, 24 * 365]))

    def free_units(self, node, resource):
        """0 where another name on the node may be the same cards."""
        storm = self._storm
        claims = storm.all("GPUClaim")
        taken = facts.held(claims) + facts.raw(claims, storm.all("Pod"))
        for other in RESOURCES:
            may_be_the_same = RESOURCES[2] in (other, resource) or not facts.served(storm.stored, node, other)
            if other != resource and taken[node, other] and may_be_the_same:
                return 0
        return facts.served(storm.stored, node, resource) - taken[node, resource]

    def repair_nodes(self):
        storm = self._storm
        storm.add(objects.node("roomy", labels={"zone": "0"}))
        for node in storm.all("Node"):
            name = node["metadata"]["name"]
            healthy = {"metadata": {"labels": {"pool": "yes"}}, "spec": {"unschedulable": None, "taints": None}}
            storm.patch("Node", name, healthy | {"status": {"allocatable": dict.fromkeys(RESOURCES, "64")}})
            storm.set_ready(name, True)
            if storm.find("GPUNode", name):
                storm.patch("GPUNode", name, {"status": {"degraded": None}})

    def _more_terms(self):
        """For the spec of a claim or a reservation."""
        return {"nodeSelector": {"zone": self._pick("01")}} if self._chance(0.15) else {}

    def _items(self, home):
        """Mostly claims that exist, or little would ever run."""
        found = [self._storm.find("GPUClaim", f"{home}/{name}") for name in CLAIMS]
        bound = [claim["metadata"]["name"] for claim in found if claim and facts.phase(claim) == "Bound"]
        choices = bound if self._chance(0.8) else CLAIMS
        names = self._storm.random.sample(choices, min(self._pick([0, 1, 1, 1, 2, 2]), len(choices)))
        return names + [vms.template_claim(self._pick(["move", "stay"]))] * (not names or self._chance(0.15))

    def _admit(self, pod):
        """As the pod webhook does."""
        storm, limits = self._storm, {}
        for item in facts.items(pod["metadata"]):
            claim = storm.find("GPUClaim", f"{pod['metadata']['namespace']}/{item.get('claim')}")
            order = claim["spec"] if claim else item.get("claimTemplate")
            gpu_class = order and storm.find("GPUClass", order["className"])
            if not gpu_class:
                return
            resource = facts.place(claim)[1] if claim and facts.holds(claim) else facts.resource_of(gpu_class)
            limits[resource] = limits.get(resource, 0) + order["count"]
        pod["spec"]["containers"][0]["resources"]["limits"] = limits
        self._add_if_new(kubelets.with_helper(pod, as_sidecar=self._chance(0.3)))

    def _has_room(self, node, requests):
        taken = facts.raw([], self._storm.all("Pod"))
        return all(
            taken[node, name] + units <= facts.served(self._storm.stored, node, name)
            for name, units in requests.items()
        )

    def _add_node(self, name):
        units = {resource: self._pick([2, 3, 4, 6]) for resource in RESOURCES[:2]}
        self._storm.add(objects.node(name, units, labels={"pool": "yes", "zone": self._pick("01")}), gpu_node(name))

    def _add_if_new(self, body):
        if not self._storm.find(body["kind"], facts.key_of(body)):
            self._storm.add(body)

    def _any(self, kind):
        return self._pick(self._storm.all(kind) or [None])
