"""Tenants with reservations and unmodified pods, and what befalls the Nodes that carry their shares."""

from contextlib import suppress
from datetime import timedelta
from functools import partial

from gpuhold.admission.review import DeniedError
from lab import objects, vms
from lab.paper_cluster import GRACE, gpu_node
from lab.paper_shares import through_pod_webhooks
from soak import facts
from soak.on_demand.aftermath import check_at_rest
from soak.people import NODES, RESOURCES, SPACES, People

GPUS = RESOURCES[:2]


class PeopleOnDemand(People):
    ordered_classes = ("move", "move", "move", "stay")
    fleet_sizes = (1, 2, 3)

    def __init__(self, storm):
        # By node: how many cards it has of each resource. Some may be unhealthy.
        self._cards = storm.referee.installed
        self._nodes = NODES[: storm.random.choice(self.fleet_sizes)]
        self._webhooks_return = storm.now
        super().__init__(storm, rush=False)
        self._before_a_rush = [self.order, self.release, self.scale]
        self._in_outages = [
            *[self.order] * 2,
            *[self.release] * 2,
            *[self.reserve] * 3,
            *[self.scale] * 5,
            self.cancel,
            *[self.start_pod] * 6,
            *[self.end_pod] * 12,
            self.change_node,
            self.lose_shares,
            self.restart_kubelet,
            self.restart_scheduler,
            self.lose_webhooks,
            self.change_budget,
        ]
        self.actions = [*self._in_outages, *[self.pass_time] * 2, *[self.rush_in] * 4, self.outage, self.rest]
        storm.wait(timedelta(seconds=5))

    def release(self):
        """Nobody but the binder may delete a block."""
        if claims := [each for each in self._storm.all("GPUClaim") if not facts.reservation_of(each)]:
            self._storm.delete("GPUClaim", facts.key_of(self._pick(claims)))

    def reserve(self):
        spec = self._more_terms()
        order = self._pick(self.ordered_classes), self._pick([1, 1, 2]), self._pick([1, 2, 3])
        self._add_if_new(objects.gpu_reservation(f"r{self._pick('01')}", *order, namespace=self._pick(SPACES), **spec))

    def scale(self):
        if found := self._any("GPUReservation"):
            self._storm.patch("GPUReservation", facts.key_of(found), {"spec": {"replicas": self._pick(range(5))}})

    def cancel(self):
        if found := self._any("GPUReservation"):
            self._storm.delete("GPUReservation", facts.key_of(found))

    def start_pod(self):
        home, roll = self._pick(SPACES), self._storm.random.random()
        fields = self._pod_fields()
        limits = {self._resource_of(self._pick(self.ordered_classes)): self._pick([1, 1, 2])}
        if roll < 0.03:
            self._add_if_new(objects.pod("exempt", limits))
        elif roll < 0.15:
            self._submit({}, namespace=home, **fields, **vms.consumer(self._items(home)))
        elif roll < 0.2:
            self._submit(dict.fromkeys(GPUS, 1), namespace=home, **fields)
        else:
            labels = {"gpu.cozystack.io/reservation": "none"} if roll < 0.6 else None
            self._submit(limits, namespace=home, labels=labels, **fields)

    def rush_in(self):
        """Several pods at once, at a moment when some watchers may have missed the latest change to a share."""
        storm, home, labels = self._storm, self._pick(SPACES), {"gpu.cozystack.io/reservation": "none"}
        class_name = self._pick(self.ordered_classes)
        storm.choose_who_is_slow()
        active = [each for each in storm.all("GPUReservation") if each.get("status", {}).get("replicas")]
        if active and self._chance(0.6):
            found = self._pick(active)
            home, class_name = found["metadata"]["namespace"], found["spec"]["className"]
            labels = dict.fromkeys(labels, found["metadata"]["name"])
            replicas = found["status"]["replicas"] + self._pick([-1, 1])
            storm.patch("GPUReservation", facts.key_of(found), {"spec": {"replicas": replicas}})
        else:
            self._pick(self._before_a_rush)()
        for pod in storm.all("Pod"):
            if facts.phase(pod) != "Running" and self._chance(0.8):
                storm.delete("Pod", facts.key_of(pod))
        storm.wait(timedelta(seconds=self._pick([0, 0.3, 1.1])))
        for _ in range(self._pick([2, 4])):
            self._submit({self._resource_of(class_name): 1}, namespace=home, labels=labels)
        if self._chance(0.5):
            storm.wait(timedelta(seconds=self._pick([0.1, 0.3, 1.1])))

    def _pod_fields(self):
        return {"nodeSelector": {"zone": self._pick("01")}} if self._chance(0.1) else {}

    def _submit(self, limits, prefix="p", **fields):
        self._create(objects.pod(f"{prefix}{self._pick(range(12))}", limits, **fields))

    def _create(self, pod):
        storm = self._storm
        if storm.now < self._webhooks_return:
            # A policy refuses it, and its controller tries again.
            storm.after((self._webhooks_return - storm.now).total_seconds(), partial(self._create, pod))
            return
        with suppress(DeniedError):
            admitted = through_pod_webhooks(storm, pod).object
            if self._chance(0.05):
                # Other webhooks are slow, so ours has judged by what is no longer so.
                storm.within(8, partial(self._add_if_new, admitted))
            else:
                self._add_if_new(admitted)

    def _resource_of(self, class_name):
        return facts.resource_of(self._storm.find("GPUClass", class_name))

    def end_pod(self):
        if not (pod := self._any("Pod")):
            return
        if facts.phase(pod) == "Running" and facts.is_live(pod) and self._chance(0.5):
            self._storm.kubelets.finish(pod)
        else:
            self._storm.delete("Pod", facts.key_of(pod), grace=self._pick([0, 30, 30, 30]))

    def change_node(self):
        storm, name = self._storm, self._pick(self._nodes)
        if not storm.find("Node", name):
            self._add_node(name)
            return
        if self._chance(0.3):
            storm.cordon(name, False)
            storm.set_ready(name, True)
            return
        broken, resource = self._chance(0.4), self._pick(GPUS)
        self._pick(
            [
                lambda: storm.cordon(name, broken),
                lambda: storm.set_ready(name, not broken),
                lambda: storm.serve(name, self._cards[name][resource] - broken * self._pick([1, 2]), resource),
                lambda: storm.delete("Node", name),
                lambda: self._create_anew(name),
                lambda: self._create_anew(name),
            ]
        )()

    def change_budget(self):
        """Mostly there is none, or little would run."""
        if self._storm.find("GPUBudget", "x") and self._chance(0.5):
            self._storm.delete("GPUBudget", "x")
        else:
            super().change_budget()

    def lose_shares(self):
        """They are taken off the Node, or set to 0 as by a kubelet that has lost its checkpoint."""
        if node := self._any("Node"):
            lost = dict.fromkeys(facts.published(node), self._pick([None, None, "0"]))
            self._storm.patch("Node", node["metadata"]["name"], {"status": {"capacity": lost, "allocatable": lost}})

    def restart_kubelet(self):
        self._storm.kubelets.restart(self._pick(self._nodes))

    def restart_scheduler(self):
        self._storm.scheduler.restart(self._pick([0.1, 1, 1, 35]))

    def lose_webhooks(self):
        """Meanwhile orders get in unchecked, as here they always do. Pods all come at once when it ends."""
        self._webhooks_return = self._storm.now + timedelta(seconds=self._pick([1, 3, 20]))

    def pass_time(self):
        span = timedelta(seconds=self._pick([1, 1, 3, 31]))
        (self._storm.wait if self._storm.lags.binders_watches else self._storm.go_on)(span)

    def outage(self):
        """No binder leads, but the webhooks answer."""
        storm = self._storm
        storm.restart()
        for _ in range(self._pick([1, 4, 8])):
            self._pick(self._in_outages)()
            storm.go_on(timedelta(seconds=self._pick([0.1, 1, 20])))
        storm.restart()

    def rest(self):
        self._storm.rest(self._pick([timedelta(minutes=2), GRACE + timedelta(minutes=2)]))
        check_at_rest(self._storm)

    def repair_nodes(self):
        self._cards["roomy"] = dict.fromkeys(GPUS, 256)
        for name in self._cards:
            self._create_anew(name)

    def at_last(self):
        """On the repaired and empty cluster. What it leaves must have been deleted."""

    def _create_anew(self, name):
        if self._storm.find("Node", name):
            self._storm.delete("Node", name)
        self._add_node(name)

    def _add_node(self, name):
        if name not in (*self._nodes, "roomy"):
            return
        cards = self._cards.setdefault(name, {resource: self._pick([3, 4, 6, 8]) for resource in GPUS})
        zone = "1" if name == NODES[1] else "0"
        self._storm.add(objects.node(name, cards, labels={"pool": "yes", "zone": zone}))
        if not self._storm.find("GPUNode", name):
            self._storm.add(gpu_node(name))
