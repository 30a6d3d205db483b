"""Making room moves only the claims that may move, never back and forth, and whenever one move would do."""

from collections import defaultdict

from soak import aftermath, facts
from soak.line import earmarks
from soak.on_demand import units
from soak.timed import calendar


class Moves:
    def __init__(self, storm):
        self._storm = storm
        # The UIDs of the claims whose last consumer chose its nodes itself.
        self._tied = set()
        # By claim UID: the nodes that it has left to make room, in this calm.
        self._left = defaultdict(set)

    def begin_calm(self):
        self._left.clear()

    def claim_written(self, decision, before, after):
        uid, key = after["metadata"]["uid"], facts.key_of(after)
        consumer = after["status"].get("attachedTo")
        if consumer and consumer != before.get("status", {}).get("attachedTo"):
            pod = decision.known.get(("Pod", f"{after['metadata']['namespace']}/{consumer.get('pod')}"))
            (self._tied.add if pod and "nodeSelector" in pod["spec"] else self._tied.discard)(uid)
        is_move = facts.holds(before) and facts.holds(after) and facts.place(before) != facts.place(after)
        if not (is_move and self._has_no_other_cause(decision, before)):
            return
        self._storm.referee.seen["(moved to make room)"] += 1
        gpu_class = decision.known["GPUClass", after["spec"]["className"]]
        assert _makes_room(gpu_class), f"{key} is moved, and its class forbids it"
        assert uid not in self._tied, f"{key} is moved away from where its pod wants to run"
        if self._storm.is_calm:
            assert after["status"]["nodeName"] not in self._left[uid], f"{key} moves back and forth"
            self._left[uid].add(before["status"]["nodeName"])

    def check_at_rest(self):
        storm = self._storm
        idle = [each for each in storm.all("GPUClaim") if _is_alone(storm.stored, each) and not facts.is_deleted(each)]
        movable = [each for each in idle if facts.phase(each) == "Bound" and each["metadata"]["uid"] not in self._tied]
        for order in (each for each in idle if facts.phase(each) == "Pending" and not self._is_refused(each)):
            rooms = self._rooms(order)
            for claim in (each for each in movable if each["spec"]["className"] == order["spec"]["className"]):
                node, count = claim["status"]["nodeName"], claim["spec"]["count"]
                can_leave = any(free >= count for name, free in self._rooms(claim).items() if name != node)
                assert not (can_leave and node in rooms and 0 <= rooms[node] >= order["spec"]["count"] - count), (
                    f"{facts.key_of(order)} waits although moving {facts.key_of(claim)} would make room"
                )

    def _is_refused(self, order):
        return aftermath.is_refused(self._storm, order, order["spec"]["count"])

    def _rooms(self, claim):
        """The free units of the nodes that suit it, and that are not promised to anybody."""
        storm, name = self._storm, claim["spec"]["className"]
        gpu_class = storm.find("GPUClass", name)
        resource = facts.resource_of(gpu_class)
        if not _makes_room(gpu_class):
            return {}
        return {
            node_name: units.free(storm, node_name, resource)
            for node in storm.all("Node")
            if facts.takes_new_holds(storm.stored, node, gpu_class, storm.all("GPUClass"), storm.now)
            and claim["spec"].get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
            and not calendar.bookings(storm.stored, node_name := node["metadata"]["name"], resource)
            and all(each.owner == claim for each in earmarks.marks_on(storm.stored, node_name, name))
        }

    def _has_no_other_cause(self, decision, claim):
        """No pod waits for it, and its node is well."""
        known, (name, resource) = decision.known, facts.place(claim)
        node, classes = known.get(("Node", name)), [found for (kind, _), found in known.items() if kind == "GPUClass"]
        gpu_class = known["GPUClass", claim["spec"]["className"]]
        return (
            node
            and facts.takes_new_holds(known, node, gpu_class, classes, decision.time)
            and facts.served(known, name, resource) == self._storm.referee.installed[name][resource]
            and _is_alone(known, claim)
            and ("Pod", "default/exempt") not in known
        )


def _makes_room(gpu_class):
    return gpu_class["spec"].get("makeRoom") and gpu_class["spec"].get("onCordon") != "Stay"


def _is_alone(objects, claim):
    pods = (found for (kind, _), found in objects.items() if kind == "Pod")
    is_named = any(facts.key_of(claim) in facts.named(pod) for pod in pods)
    return not (is_named or facts.is_template(claim) or facts.reservation_of(claim))
