"""Which nodes take new holds of which classes, and why the others do not."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Protocol

from gpuhold.api.catalog import GPUClass
from gpuhold.api.hardware import Offer, are_different, differences, is_unknown
from gpuhold.api.maintenance import Maintenance
from gpuhold.api.nodes import Node
from gpuhold.api.scheduling import Taint, matches, tolerates
from gpuhold.rules.cache.supply import Supply
from gpuhold.rules.cache.tally import Tally
from gpuhold.rules.output.wording import Obstacle


class ReadOnlyServing(Protocol):
    @property
    def classes_by_resource(self) -> Mapping[str, Mapping[str, GPUClass]]: ...
    @property
    def selected(self) -> Mapping[str, Mapping[str, str]]: ...
    @property
    def by_node(self) -> Mapping[str, Mapping[str, str]]: ...
    @property
    def conflicts(self) -> Mapping[str, Sequence[Sequence[str]]]: ...
    def selecting(self, node: Node, resource: str) -> list[GPUClass]: ...
    def obstacles(self, node: Node, gpu_class: GPUClass) -> Iterator[Obstacle]: ...
    def other_hardware(self, node: str, gpu_class: GPUClass, resource: str) -> list[str]: ...
    def is_mixed(self, class_name: str) -> bool: ...


class Serving:
    def __init__(self, supply: Supply, maintenances: Mapping[str, Maintenance]) -> None:
        self._supply = supply
        self._maintenances = maintenances
        self.classes_by_resource: dict[str, dict[str, GPUClass]] = {}
        # By node: the classes that select it and whose resource kubelet lists, with those resource names.
        self.selected: dict[str, dict[str, str]] = {}
        # The part of that which takes new holds.
        self.by_node: dict[str, dict[str, str]] = {}
        # By node: the groups of classes that select it under one resource name.
        self.conflicts: dict[str, list[list[str]]] = {}
        # By class: how many of the nodes that it selects have each offer, and each taint that it does not tolerate.
        self._offers: Tally[Offer] = Tally()
        self._taints: Tally[str] = Tally()

    def selecting(self, node: Node, resource: str) -> list[GPUClass]:
        """The classes of that resource whose selector and hardware the node has. More than one is a conflict."""
        classes = self.classes_by_resource.get(resource, {}).values()
        return [
            each
            for each in classes
            if matches(each.spec.node_selector, node.labels) and not any(self._hardware_obstacles(node.name, each))
        ]

    def other_hardware(self, node: str, gpu_class: GPUClass, resource: str) -> list[str]:
        """What the node is known to have under the resource name, where that is not the class's hardware."""
        wanted = gpu_class.spec.hardware
        if not wanted:
            return []
        return [
            difference for offer in self._supply.offers(node, resource) for difference in differences(wanted, offer)
        ]

    def is_mixed(self, class_name: str) -> bool:
        """Whether the nodes that the class selects report different hardware."""
        return any(are_different(*pair) for pair in combinations(self._offers.of(class_name), 2))

    def untolerated_taints(self, class_name: str) -> tuple[str, ...]:
        return tuple(sorted(self._taints.of(class_name)))

    def obstacles(self, node: Node, gpu_class: GPUClass) -> Iterator[Obstacle]:
        """Why a node that has the class's resource takes no new holds of it."""
        maintenance = self._maintenances.get(node.name)
        yield from [_maintained(node, maintenance)] if maintenance else unschedulable(node)
        for taint in _untolerated(node, gpu_class):
            fix = f"remove the taint {taint.key} from {node.name}, or tolerate it in class {gpu_class.name}"
            yield Obstacle(f"tainted {taint.key}:{taint.effect}", fix)
        yield from missing_labels(node, gpu_class.spec.node_selector, "class")
        yield from self._hardware_obstacles(node.name, gpu_class)
        for rivals in self.conflicts.get(node.name, ()):
            if gpu_class.name in rivals:
                both = " and ".join(rivals)
                yield Obstacle(f"selected by both {both}", f"give classes {both} nodeSelectors that do not overlap")

    def replace_class(self, old: GPUClass | None, new: GPUClass | None) -> None:
        """Call `update_node` afterwards, for each node that has the old or the new resource."""
        if old:
            del self.classes_by_resource[old.resource][old.name]
            if not self.classes_by_resource[old.resource]:
                del self.classes_by_resource[old.resource]
        if new:
            self.classes_by_resource.setdefault(new.resource, {})[new.name] = new

    def update_node(self, name: str, node: Node | None) -> set[str]:
        """Work out again which classes a node serves. Returns the classes whose status may have changed."""
        affected = set(self.by_node.pop(name, ())).union(*self.conflicts.pop(name, ()))
        affected.update(self._offers.remove_node(name), self._taints.remove_node(name))
        self.selected.pop(name, None)
        if node is None:
            return affected
        for resource in self._supply.resources(name):
            classes = self.selecting(node, resource)
            affected.update(each.name for each in classes)
            if len(classes) > 1:
                self.conflicts.setdefault(name, []).append(sorted(each.name for each in classes))
            for gpu_class in classes:
                self.selected.setdefault(name, {})[gpu_class.name] = resource
                self._offers.add(name, gpu_class.name, self._supply.offers(name, resource))
                self._taints.add(name, gpu_class.name, [each.key for each in _untolerated(node, gpu_class)])
                if not any(self.obstacles(node, gpu_class)):
                    self.by_node.setdefault(name, {})[gpu_class.name] = resource
        return affected

    def _hardware_obstacles(self, node: str, gpu_class: GPUClass) -> Iterator[Obstacle]:
        wanted = gpu_class.spec.hardware
        if not wanted:
            return
        if other := self.other_hardware(node, gpu_class, gpu_class.resource):
            fix = f"add a node with the hardware of class {gpu_class.name}, or correct its spec.hardware"
            yield Obstacle(f"has other hardware ({', '.join(other)})", fix)
        elif self._supply.outnumbers_cards(node, gpu_class.resource) or any(
            is_unknown(wanted, offer) for offer in self._supply.offers(node, gpu_class.resource) or [Offer()]
        ):
            fix = f"run 'ansible-playbook gpuhold.k8s.onboard' for {node}, or ask for less in spec.hardware"
            yield Obstacle("has not reported its hardware", fix)


def _untolerated(node: Node, gpu_class: GPUClass) -> list[Taint]:
    return [taint for taint in node.taints if not tolerates(gpu_class.spec.tolerations, [taint])]


def _maintained(node: Node, maintenance: Maintenance) -> Obstacle:
    return Obstacle(maintenance.description, f"finish the work and run 'kubectl gpu maintenance {node.name} --end'")


def unschedulable(node: Node, maintenance: Maintenance | None = None) -> Iterator[Obstacle]:
    """A node under maintenance is meant to be cordoned or down, so neither is worth telling."""
    if maintenance and not node.schedulable:
        yield _maintained(node, maintenance)
        return
    if not node.ready:
        yield Obstacle("not Ready", f"repair node {node.name}")
    if node.cordoned:
        yield Obstacle("cordoned", f"run 'kubectl uncordon {node.name}'")


def missing_labels(node: Node, selector: Mapping[str, str], whose: str) -> Iterator[Obstacle]:
    for key, value in selector.items():
        if node.labels.get(key) != value:
            yield Obstacle(f"lacks the {whose}'s label {key}={value}", f"label {node.name} with {key}={value}")
