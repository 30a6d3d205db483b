"""Hosts with physical cards, whose plugins are renamed and whose cards are swapped, split or die."""

from dataclasses import dataclass, field

from lab import objects
from lab.paper_cluster import gpu_node
from soak import facts
from soak.people import NODES, People

OLD, NEW = "x.io/move", "x.io/renamed"
CARDS = 3


def hardware(model):
    return {"model": model, "unit": "card"}


@dataclass
class Host:
    """What is really there. kubelet shows a change at once, and the agent at its next sync."""

    model: str
    resource: str = OLD
    slices: int = 1
    working: int = CARDS
    # kubelet goes on listing a name whose plugin is gone, with no units.
    names: set = field(default_factory=set)

    def node_status(self):
        self.names.add(self.resource)
        units = dict.fromkeys(sorted(self.names), "0") | {self.resource: str(self.working * self.slices)}
        return {"allocatable": units, "capacity": units}

    def report(self):
        card = {"resourceName": self.resource, "allocatable": self.slices}
        offer = {"model": self.model, "unit": "card" if self.slices == 1 else "mig", "perCard": self.slices}
        return {
            "devices": [card | {"pciAddress": f"0000:0{slot}:00.0"} for slot in range(CARDS)],
            "resourceNames": [self.resource],
            "offers": [offer | {"resourceName": self.resource}],
        }


class PeopleWithHosts(People):
    """Two classes share a resource name, and a third sells the first one's cards under another."""

    classes = {  # noqa: RUF012
        "move": {"resource": OLD, "hardware": hardware("big")},
        "stay": {"resource": OLD, "hardware": hardware("small"), "onCordon": "Stay"},
        "twin": {"resource": NEW, "hardware": hardware("big")},
    }
    ordered_classes = ("move", "move", "stay", "twin", "twin")
    resources = (OLD, NEW)

    def __init__(self, storm):
        self.hosts = {}
        storm.referee.cards = dict.fromkeys(NODES, CARDS)
        super().__init__(storm, rush=False)
        storm.add(objects.gpu_class("twin", **self.classes["twin"]))
        self.actions += [self.sync_agent, self.order] * 5

    def change_node(self):
        name = self._pick(NODES)
        host = self.hosts[name]
        attribute, values = self._pick(
            [
                *[("resource", [OLD, NEW])] * 3,
                ("model", ["big", "big", "small"]),
                ("slices", [1, 1, 2]),
                ("working", [CARDS, CARDS, CARDS - 1]),
            ]
        )
        setattr(host, attribute, self._pick(values))
        self._storm.patch("Node", name, {"status": host.node_status()})
        self._storm.cordon(name, self._chance(0.1))

    def sync_agent(self):
        name = self._pick(NODES)
        self._storm.patch("GPUNode", name, {"status": self.hosts[name].report()})

    def change_class(self):
        name = self._pick(list(self.classes))
        resource = self._pick(self.resources) if self._chance(0.5) else self.classes[name]["resource"]
        self._storm.patch("GPUClass", name, {"spec": {"source": {"devicePlugin": {"resourceName": resource}}}})

    def free_units(self, node, resource):
        """Whatever is taken on the host is on the same cards, under any name."""
        storm = self._storm
        claims = storm.all("GPUClaim")
        taken = facts.held(claims) + facts.raw(claims, storm.all("Pod"))
        is_reported = storm.find("GPUNode", node)["status"].items() >= self.hosts[node].report().items()
        on_host = {where[1]: units for where, units in taken.items() if where and where[0] == node}
        # Units under a name that split its cards differently are worth more or less than one.
        stored = storm.find("GPUNode", node)["status"].get("cardsByResource", [])
        is_comparable = all(each["perCard"] == 1 for each in stored)
        return (
            facts.served(storm.stored, node, resource) - sum(on_host.values()) if is_reported and is_comparable else 0
        )

    def repair_nodes(self):
        for name, host in self.hosts.items():
            host.resource, host.slices, host.working = OLD, 1, CARDS
            self._storm.patch("Node", name, {"spec": {"unschedulable": None}, "status": host.node_status()})
            self._storm.patch("GPUNode", name, {"status": host.report()})
        for model in ("big", "small"):
            offers = [hardware(model) | {"resourceName": OLD}]
            self._storm.add(objects.node(model, {OLD: 64}, labels={"zone": "0"}), gpu_node(model, offers=offers))

    def _add_node(self, name):
        host = self.hosts[name] = Host("small" if name == NODES[0] else "big")
        node = objects.node(name, labels={"zone": self._pick("01")})
        node["status"] |= host.node_status()
        self._storm.add(node, gpu_node(name, **host.report()))
