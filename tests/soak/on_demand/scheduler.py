"""A model of kube-scheduler. It counts every resource alike, and reads one that a Node lacks as 0."""

from collections import Counter
from functools import partial

from lab.paper_cluster import stamp
from soak import facts


class Scheduler:
    def __init__(self, storm, copies):
        self._storm = storm
        self._copies = copies
        # By pod UID: the node that it has chosen, until the binding has arrived.
        self._assumed = {}
        self._is_awake = self._is_down = False

    def wake(self):
        if not self._is_awake:
            self._is_awake = True
            self._storm.within(self._storm.random.choice([0.02] * 7 + [2]), self._try_all)

    def restart(self, seconds):
        """The bindings under way are lost. It comes back after that long, and lists the Nodes afresh."""
        if not self._is_down:
            self._is_down, self._assumed = True, {}
            self._storm.after(seconds, self._come_back)

    def _come_back(self):
        self._is_down = False
        self._copies.relist()
        self.wake()

    def _try_all(self):
        storm, self._is_awake = self._storm, False
        for pod in () if self._is_down else sorted(storm.all("Pod"), key=facts.is_spot):
            uid = pod["metadata"]["uid"]
            if not facts.waits_for_the_scheduler(pod) or uid in self._assumed:
                continue
            if fitting := [name for name, node in self._nodes() if fits(pod, node, self._rivals(pod, name))]:
                self._assumed[uid] = _nominated(pod) if _nominated(pod) in fitting else storm.random.choice(fitting)
                storm.within(storm.lags.binding, partial(self._bind, pod, self._assumed))
            elif (nominated := self._preempt(pod)) != _nominated(pod) or "status" not in pod:
                refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
                status = {"conditions": [refusal], "nominatedNodeName": nominated}
                storm.patch("Pod", facts.key_of(pod), {"status": status})

    def _nodes(self):
        return [(name, node) for name, node in self._copies.nodes.items() if node]

    def _rivals(self, pod, node):
        """The pods that count on the node. So do those that wait for the pods which they preempted there."""
        return [
            each
            for each in self._storm.all("Pod")
            if (each["spec"].get("nodeName") or self._assumed.get(each["metadata"]["uid"]) or _nominated(each)) == node
            and facts.is_live(each)
            and each["metadata"]["uid"] != pod["metadata"]["uid"]
        ]

    def _preempt(self, pod):
        """Deletes as few spot pods as it takes. Returns their node, or None."""
        if facts.is_spot(pod) or pod["spec"].get("preemptionPolicy") == "Never":
            return None
        for name, node in sorted(self._nodes(), key=lambda each: each[0] != _nominated(pod)):
            rivals = self._rivals(pod, name)
            victims = [each for each in rivals if facts.is_spot(each)]
            staying = [each for each in rivals if not facts.is_spot(each)]
            if not fits(pod, node, staying):
                continue
            for victim in sorted(victims, key=facts.is_deleted):
                if fits(pod, node, [*staying, victim]):
                    staying.append(victim)
                elif not facts.is_deleted(victim):
                    self._storm.referee.seen["(scheduler preempted a spot pod)"] += 1
                    self._storm.delete("Pod", facts.key_of(victim))
            return name
        return None

    def _bind(self, pod, assumed):
        storm, node = self._storm, assumed.pop(pod["metadata"]["uid"])
        if assumed is self._assumed and (pod := storm.current(pod)) and facts.waits_for_the_scheduler(pod):
            scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(storm.now)}
            status = {"conditions": [scheduled], "nominatedNodeName": None}
            storm.patch("Pod", facts.key_of(pod), {"spec": {"nodeName": node}, "status": status})


def _nominated(pod):
    return pod.get("status", {}).get("nominatedNodeName")


def fits(pod, node, others):
    taken = sum((Counter(facts.requests(each)) for each in others), Counter())
    offered = node["status"]["allocatable"]
    return facts.admits(node, pod) and all(
        taken[resource] + units <= int(offered.get(resource, 0)) for resource, units in facts.requests(pod).items()
    )
