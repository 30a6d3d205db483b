"""Large orders among small ones, and a hoster who earmarks, makes room, sets priorities and maintains nodes."""

from datetime import timedelta

from lab import objects
from lab.paper_cluster import GRACE, gated_pod
from soak import facts
from soak.line import stream
from soak.on_demand.people import PeopleOnDemand
from soak.people import CLAIMS, RESOURCES, SPACES


class PeopleInLine(PeopleOnDemand):
    fleet_sizes = (2, 3, 3)

    def __init__(self, storm):
        super().__init__(storm)
        self.change_queue()
        more = [*[self.order_many] * 4, self.change_queue, self.change_priority, self.maintain]
        self._in_outages += more
        self._before_a_rush += [self.order_many]
        self.actions += [*more, self.maintain, *[self.scatter] * 2]

    def order_many(self):
        order = self._pick(self.ordered_classes), self._pick([3, 4, 4, 6])
        name, home = f"c{self._pick('456')}", self._pick(SPACES)
        self._add_if_new(objects.gpu_claim(name, *order, namespace=home, **self._more_terms()))

    def scatter(self):
        """Leaves a few idle claims on each node, and then orders more than any has free."""
        storm = self._storm
        if self._chance(0.5):
            for found in storm.all("GPUReservation") + storm.all("Pod"):
                storm.delete(found["kind"], facts.key_of(found))
        storm.patch("GPUClass", "move", {"spec": {"placement": "Spread"}})
        for name in storm.random.sample(CLAIMS[:4], 3):
            self._add_if_new(objects.gpu_claim(name, "move", self._pick([1, 1, 2]), namespace="a"))
        storm.wait(timedelta(seconds=self._pick([1, 35])))
        if self._chance(0.3):
            self._tie_to_its_zone(self._pick(CLAIMS[:4]))
        storm.patch("GPUClass", "move", {"spec": {"placement": self._pick(["Spread", "Pack"])}})
        for name in storm.random.sample(self._nodes, 2):
            size = self._cards[name][RESOURCES[0]] - self._pick([0, 0, 1])
            self._add_if_new(objects.gpu_claim(f"c{self._pick('456')}", "move", size, namespace=self._pick(SPACES)))

    def _tie_to_its_zone(self, name):
        """A pod that chooses its nodes comes and goes, and the claim must then stay where it is."""
        storm = self._storm
        claim = storm.find("GPUClaim", f"a/{name}")
        if claim and facts.holds(claim) and (node := storm.find("Node", claim["status"]["nodeName"])):
            zone = {"zone": node["metadata"]["labels"]["zone"]}
            self._admit(gated_pod("choosy", [name], namespace="a", nodeSelector=zone))
            storm.wait(timedelta(seconds=3))
            if storm.find("Pod", "a/choosy"):
                storm.delete("Pod", "a/choosy")
            storm.wait(timedelta(seconds=3))

    def change_queue(self):
        for name in self._pick([["move"], ["move", "stay"]]):
            spec = {"earmarkAfter": self._pick([None, "1s", "20s", "200s"]), "makeRoom": self._chance(0.8)}
            self._storm.patch("GPUClass", name, {"spec": spec})

    def change_priority(self):
        storm = self._storm
        if not storm.find("GPUBudget", "first"):
            storm.patch("Namespace", "b", {"metadata": {"labels": {"served": "first"}}})
            storm.add(objects.gpu_budget("first", {}, {"served": "first"}))
        storm.patch("GPUBudget", "first", {"spec": {"priority": self._pick([-1, 0, 1])}})

    def at_last(self):
        stream.a_large_order_is_served(self._storm)

    def maintain(self):
        """Some are ended early, and others run out."""
        storm, name = self._storm, self._pick(self._nodes)
        if not storm.find("Node", name):
            return
        if self._chance(0.5):
            storm.maintain(name, None)
            storm.set_ready(name, True)
            return
        storm.maintain(
            name, storm.now + self._pick([timedelta(seconds=10), GRACE, 4 * GRACE]), cordon=self._chance(0.6)
        )
        if self._chance(0.5):
            storm.set_ready(name, False)
