"""A model of the kubelets. Each fails a pod that exceeds its copy of the Node, and ignores an absent share."""

from collections import Counter
from functools import partial

from lab.paper_cluster import stamp
from soak import facts


class Kubelets:
    def __init__(self, storm, nodes):
        self._storm = storm
        self._nodes = nodes
        self._starting, self._stopping = set(), set()

    def saw(self, pod):
        uid = pod["metadata"]["uid"]
        if "nodeName" in pod["spec"] and uid not in self._starting:
            self._starting.add(uid)
            self._storm.within(0.04, partial(self._start, pod))
        if pod["metadata"].get("deletionGracePeriodSeconds") and uid not in self._stopping:
            self._stopping.add(uid)
            self._storm.within(self._storm.random.choice([1, 30]), partial(self._stop, pod))

    def restart(self, name):
        """It reads its Node afresh, and admits its running pods again."""
        admitted = []
        for pod in self._running_on(name):
            if self._admit(pod, admitted, self._storm.find("Node", name), only_shares=True):
                admitted.append(pod)

    def finish(self, pod):
        ended = {"name": "main", "state": {"terminated": {"finishedAt": stamp(self._storm.now)}}}
        self._storm.patch("Pod", facts.key_of(pod), {"status": {"phase": "Succeeded", "containerStatuses": [ended]}})

    def _start(self, pod):
        name = pod["spec"]["nodeName"]
        pod = self._storm.current(pod)
        if pod and facts.is_live(pod) and self._admit(pod, self._running_on(name), self._nodes.get(name)):
            self._storm.patch("Pod", facts.key_of(pod), {"status": {"phase": "Running"}})

    def _stop(self, pod):
        if (found := self._storm.current(pod)) and facts.is_live(found):
            self.finish(found)
        if self._storm.current(pod):
            self._storm.delete("Pod", facts.key_of(pod), grace=0)

    def _running_on(self, name):
        pods = facts.pods_on(self._storm.all("Pod"), name)
        return [pod for pod in pods if facts.phase(pod) == "Running"]

    def _admit(self, pod, others, node, only_shares=False):
        offered = node["status"]["allocatable"] if node else {}
        taken = sum((Counter(facts.requests(each)) for each in [pod, *others]), Counter())
        for name in facts.shares(pod) if only_shares else facts.requests(pod):
            if name in offered and taken[name] > int(offered[name]):
                self._storm.referee.kubelet_refused(pod, name, int(offered[name]))
                self._storm.patch("Pod", facts.key_of(pod), {"status": {"phase": "Failed", "reason": f"OutOf{name}"}})
                return False
        return True
