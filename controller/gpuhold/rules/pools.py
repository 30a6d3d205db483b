"""Which nodes serve which classes, ordered by free units so that a placement reads few of them."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping

from gpuhold.api.catalog import GPUClass
from gpuhold.api.nodes import Node
from gpuhold.api.scheduling import matches, tolerates


class Pool:
    """The nodes that take new holds of one class."""

    def __init__(self) -> None:
        self.free: dict[str, int] = {}
        self.total = 0
        self._names_by_free: dict[int, list[str]] = {}

    @property
    def largest(self) -> int:
        return max(self._names_by_free, default=0)

    def set(self, node: str, free: int | None) -> int:
        """None takes the node out. Returns the change in free units."""
        before = self.free.get(node)
        if before == free:
            return 0
        if before:
            names = self._names_by_free[before]
            del names[bisect_left(names, node)]
            if not names:
                del self._names_by_free[before]
        if free:
            insort(self._names_by_free.setdefault(free, []), node)
        if free is None:
            del self.free[node]
        else:
            self.free[node] = free
        change = (free or 0) - (before or 0)
        self.total += change
        return change

    def with_room(self, units: int, *, emptiest_first: bool = False) -> Iterator[str]:
        for free in sorted(self._names_by_free, reverse=emptiest_first):
            if free >= units:
                yield from self._names_by_free[free]


def selecting_classes(node: Node, classes_by_resource: Mapping[str, Mapping[str, GPUClass]]) -> list[list[GPUClass]]:
    """For each resource that the node has, the classes that select it. More than one is a conflict."""
    candidates = (classes_by_resource.get(resource, {}).values() for resource in node.allocatable)
    selecting = ([each for each in classes if matches(each.spec.node_selector, node.labels)] for classes in candidates)
    return [classes for classes in selecting if classes]


def takes_new_holds(node: Node, gpu_class: GPUClass) -> bool:
    return node.schedulable and tolerates(gpu_class.spec.tolerations, node.taints)


class Offers:
    """The pools of all classes."""

    def __init__(self) -> None:
        self.pools: dict[str, Pool] = {}
        self.classes_by_resource: dict[str, dict[str, GPUClass]] = {}
        # By node: the classes it serves, with their resource names.
        self.serving: dict[str, dict[str, str]] = {}
        # By node: the groups of classes that select it under one resource name.
        self.conflicts: dict[str, list[list[str]]] = {}

    def pool(self, class_name: str) -> Pool:
        return self.pools.get(class_name) or Pool()

    def replace_class(self, old: GPUClass | None, new: GPUClass | None) -> None:
        """The nodes with either's resource must be surveyed afterwards."""
        if old:
            del self.classes_by_resource[old.resource][old.name]
            if not self.classes_by_resource[old.resource]:
                del self.classes_by_resource[old.resource]
            if not new:
                del self.pools[old.name]
        if new:
            self.classes_by_resource.setdefault(new.resource, {})[new.name] = new
            self.pools.setdefault(new.name, Pool())

    def survey(self, name: str, node: Node | None) -> set[str]:
        """Work out again which classes a node serves. Returns the classes whose status may have changed."""
        before = self.serving.pop(name, {})
        affected = set(before).union(*self.conflicts.pop(name, ()))
        serving = {}
        for classes in selecting_classes(node, self.classes_by_resource) if node else ():
            affected.update(each.name for each in classes)
            if len(classes) > 1:
                self.conflicts.setdefault(name, []).append(sorted(each.name for each in classes))
            elif node and takes_new_holds(node, classes[0]):
                serving[classes[0].name] = classes[0].resource
        if serving:
            self.serving[name] = serving
        for class_name in before.keys() - serving.keys():
            self.pool(class_name).set(name, None)
        return affected
