"""What a reaction works with."""

from datetime import datetime
from typing import NamedTuple, TypeVar

from gpuhold.api import kinds, names
from gpuhold.api.meta import Object, ObjectRef
from gpuhold.rules.cache.changes import Changes
from gpuhold.rules.cache.set_aside import Units
from gpuhold.rules.cache.store import Store
from gpuhold.rules.cache.view import View

T = TypeVar("T", bound=Object)


class Update(NamedTuple):
    """The store's table already has the new object when a reaction runs."""

    store: Store
    view: View
    changes: Changes
    now: datetime

    def revisit_consumer(self, uid: str) -> None:
        for key in self.store.claims_of_consumer[uid]:
            self.changes.revisit_claims([key])
            self.changes.review_node(self.view.claims[key].node)
        consumer = self.view.consumers.get(uid)
        if consumer and consumer.references:
            self.changes.sets[consumer.ref] = None

    def set_aside(self, owner: ObjectRef, units: Units) -> None:
        for node in self.store.set_aside.replace(owner, units):
            self.store.ledger.touched_nodes[node] = None

    def resource_names_changed(self) -> None:
        self.changes.report(kinds.SETTINGS, names.SETTINGS_NAME)
        # A gated pod's request is checked against these names, perhaps before it has a claim that could be revisited.
        for pod in self.view.pods.values():
            if pod.gated:
                self.revisit_consumer(pod.consumer_uid)

    def update_classes_on(self, node: str) -> None:
        """Work out again which classes the node serves."""
        store, changes = self.store, self.changes
        before = store.serving.by_node.get(node, {})
        for class_name in sorted(store.serving.update_node(node, self.view.nodes.get(node))):
            changes.report(kinds.CLASS, class_name)
            # New labels can suit a waiting order although no unit came free.
            changes.room.add(class_name, node)
        for class_name in before.keys() - store.serving.by_node.get(node, {}).keys():
            store.free_units[class_name].remove(node)
        store.ledger.touched_nodes[node] = None
        changes.report(kinds.GPU_NODE, node)
        changes.revisit_claims(store.claims_on_node[node])


def either(old: T | None, new: T | None) -> T:
    """`old` is None for an object that was added, and `new` for one that is gone."""
    found = new or old
    assert found is not None
    return found
