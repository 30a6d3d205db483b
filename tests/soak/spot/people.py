"""Tenants who fill idle GPUs with spot pods, and others who then want them."""

from datetime import timedelta

from soak.on_demand.people import PeopleOnDemand
from soak.people import SPACES


class PeopleWithSpot(PeopleOnDemand):
    def __init__(self, storm):
        super().__init__(storm)
        storm.patch("GPUClass", "move", {"spec": {"spot": True}})
        more = [*[self.start_spot_pods] * 6, self.sell_spot, self.protect_pods]
        self._in_outages += more
        self.actions += [*more, *[self.take_back] * 3]

    def start_spot_pods(self):
        home, resource = self._pick(SPACES), self._resource_of(self._pick(self.ordered_classes))
        for _ in range(self._pick([1, 3, 5])):
            limits = {resource: self._pick([1, 2, 2])}
            self._submit(limits, prefix="spot", namespace=home, priorityClassName="gpuhold-spot")

    def take_back(self):
        """Up to the moment at which the binder gives up waiting for the scheduler, so that faults strike there."""
        self.start_spot_pods()
        self._storm.wait(timedelta(seconds=3))
        self.start_pod()
        self.start_pod()
        self._storm.wait(timedelta(seconds=self._pick([2, 29.9, 31])))

    def sell_spot(self):
        self._storm.patch("GPUClass", self._pick(self.ordered_classes), {"spec": {"spot": self._chance(0.8)}})

    def protect_pods(self):
        """Mostly there is no PodDisruptionBudget, or few spot pods would run."""
        if self._storm.find("PodDisruptionBudget", "b/keep"):
            self._storm.delete("PodDisruptionBudget", "b/keep")
        elif self._chance(0.5):
            metadata = {"name": "keep", "namespace": "b"}
            self._storm.add({"kind": "PodDisruptionBudget", "metadata": metadata, "spec": {"selector": {}}})

    def _pod_fields(self):
        return super()._pod_fields() | ({"preemptionPolicy": "Never"} if self._chance(0.4) else {})
