"""A model of kube-scheduler. It counts every resource alike, and reads one that a Node lacks as 0."""

from collections import Counter
from functools import partial

from lab.paper_cluster import stamp
from soak import facts


class Scheduler:
    def __init__(self, storm, nodes):
        self._storm = storm
        self._nodes = nodes
        # By pod UID: the node that it has chosen, until the binding has arrived.
        self._assumed = {}
        self._is_awake = False

    def wake(self):
        if not self._is_awake:
            self._is_awake = True
            self._storm.within(self._storm.random.choice([0.02] * 7 + [2]), self._try_all)

    def _try_all(self):
        storm, self._is_awake = self._storm, False
        for pod in storm.all("Pod"):
            uid = pod["metadata"]["uid"]
            if not facts.waits_for_the_scheduler(pod) or uid in self._assumed:
                continue
            taken = self._taken()
            if fitting := [name for name, node in self._nodes.items() if node and _fits(pod, node, taken)]:
                self._assumed[uid] = storm.random.choice(fitting)
                storm.within(storm.lags.binding, partial(self._bind, pod))
            elif "status" not in pod:
                refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
                storm.patch("Pod", facts.key_of(pod), {"status": {"conditions": [refusal]}})

    def _taken(self):
        taken = Counter()
        for pod in filter(facts.is_live, self._storm.all("Pod")):
            if node := pod["spec"].get("nodeName") or self._assumed.get(pod["metadata"]["uid"]):
                taken.update({(node, name): units for name, units in facts.requests(pod).items()})
        return taken

    def _bind(self, pod):
        storm, node = self._storm, self._assumed.pop(pod["metadata"]["uid"])
        if (pod := storm.current(pod)) and facts.waits_for_the_scheduler(pod):
            scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(storm.now)}
            storm.patch("Pod", facts.key_of(pod), {"spec": {"nodeName": node}, "status": {"conditions": [scheduled]}})


def _fits(pod, node, taken):
    name, offered = node["metadata"]["name"], node["status"]["allocatable"]
    return facts.admits(node, pod) and all(
        taken[name, resource] + units <= int(offered.get(resource, 0))
        for resource, units in facts.requests(pod).items()
    )
