"""Whether one node meets a demand. To add a filter, write a function here and list it in NODE_FILTERS.

A filter yields an obstacle for each thing that is wrong. Searching and waking stop at the first; `explain` shows all.
"""

from collections import Counter
from collections.abc import Callable, Iterator

from gpuhold.api.names import VM_NODE_LABEL
from gpuhold.api.nodes import Node
from gpuhold.api.scheduling import any_term_admits, tolerates
from gpuhold.rules.cache.missing_units import units_when_repaired
from gpuhold.rules.cache.serving import unschedulable
from gpuhold.rules.fit.booking_filter import keeps_clear_of_bookings
from gpuhold.rules.fit.demand import Demand
from gpuhold.rules.fit.earmark_filter import keeps_clear_of_earmarks
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.fit.volume_filter import reaches_the_volumes
from gpuhold.rules.output.wording import Obstacle

NodeFilter = Callable[[Trial, Demand, Node], Iterator[Obstacle]]


def serves_the_classes(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    for claim in demand.arriving_on(node.name):
        gpu_class = trial.view.classes.get(claim.class_name)
        if not gpu_class:
            yield Obstacle(f"class {claim.class_name} is gone", f"publish class {claim.class_name} again")
        elif trial.free(claim.class_name, node.name) is None:
            yield from trial.view.serving.obstacles(node, gpu_class)


def has_the_claims_labels(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    """The fix is the tenant's. Labelling the node instead would make it claim to be what it is not."""
    for claim in demand.arriving_on(node.name):
        for key, value in claim.selector:
            if node.labels.get(key) != value:
                fix = f"release the claim and order it again without {key}={value} in its nodeSelector"
                yield Obstacle(f"lacks the claim's label {key}={value}", fix)


def suits_the_pod(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    if not (pod := demand.pod):
        return
    yield from unschedulable(node, trial.view.maintenances.get(node.name))
    for taint in node.taints:
        if not tolerates(pod.tolerations, [taint]):
            # A pod gets its class's tolerations when it is made, so changing the class does not help this one.
            yield Obstacle(f"tainted {taint.key}:{taint.effect}", f"remove the taint {taint.key} from {node.name}")
    lacking = [key for key, value in pod.selector if node.labels.get(key) != value]
    if VM_NODE_LABEL in lacking:
        lacking.remove(VM_NODE_LABEL)
        yield Obstacle(f"takes no VMs ({VM_NODE_LABEL} is not true)", f"get virt-handler running on {node.name}")
    if lacking or not all(any_term_admits(terms, node.name, node.labels) for terms in pod.affinities):
        what = f"without {', '.join(lacking)} in its nodeSelector" if lacking else "with other affinity or volumes"
        yield Obstacle(f"does not suit pod {pod.name}", f"create pod {pod.name} or its VM again {what}")


def was_not_rejected(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    if node.name in demand.rejected:
        fix = f"cure what {node.name} refused the pod for, such as its CPU or memory; the pod's Events say what"
        yield Obstacle("lately refused the pod", fix)


def is_not_being_left(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    if node.name in demand.leaving:
        yield Obstacle("the claim has to leave it", f"repair or uncordon node {node.name}")


def is_where_the_claims_are_tied(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    if demand.tied_to is not None and node.name not in demand.tied_to:
        problem = "the claim cannot move here (onCordon: Stay, or a pod is pinned to its node)"
        yield Obstacle(problem, "stop what uses the claim, release it and order it again")


def has_room(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    view = trial.view
    for name, short in shortages(trial, demand, node.name).items():
        resource = view.classes[name].resource
        needed = sum(claim.units for claim in demand.claims if claim.class_name == name)
        served, account = view.supply.served(node.name, resource), view.ledger.account(node.name, resource)
        if served >= needed:
            taken = f"{account.held} held" + (f", {account.raw} raw" if account.raw else "")
            if renamed := view.renamed_units(node.name, resource):
                taken += f", {renamed} under a former resource name"
            yield Obstacle(f"{short} short of {name} ({taken})", f"free {short} more of {name} on {node.name}")
        elif (repaired := units_when_repaired(view, node, resource)) >= needed:
            rest = short - (repaired - served)
            fix = f"repair the lost cards of {node.name}" + (
                f" and free {rest} more of {name} there" if rest > 0 else ""
            )
            yield Obstacle(f"has only {served} working of {name}", fix)
        else:
            yield Obstacle(f"has only {served} of {name} in all", f"add a node with {needed} of {name}")


def has_the_pods_held_units(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    """A hold outlasts its units by the grace period, but a pod cannot start without them."""
    view, pod = trial.view, demand.pod
    if not pod or demand.rechecks_holds:  # Then has_room has already said how many are missing.
        return
    needed: Counter[str] = Counter()
    for hold in pod.holds:
        if hold.node == node.name and trial.room(node.name, hold.resource) < 0:
            needed[hold.resource] += hold.units
    for resource, units in needed.items():
        others = (each for each in view.claims_on(node.name) if each.holds and each.consumer_uid != pod.consumer_uid)
        in_use = sum(each.count for each in others if each.resource == resource and view.is_pinned(each))
        if units > view.supply.served(node.name, resource) - view.ledger.account(node.name, resource).raw - in_use:
            yield Obstacle(f"lacks held units of {resource}", f"repair node {node.name}")


NODE_FILTERS: tuple[NodeFilter, ...] = (
    serves_the_classes,
    has_the_claims_labels,
    suits_the_pod,
    reaches_the_volumes,
    was_not_rejected,
    is_not_being_left,
    is_where_the_claims_are_tied,
    has_room,
    keeps_clear_of_bookings,
    keeps_clear_of_earmarks,
    has_the_pods_held_units,
)


def obstacles(trial: Trial, demand: Demand, node: Node) -> Iterator[Obstacle]:
    for node_filter in NODE_FILTERS:
        yield from node_filter(trial, demand, node)


def fits(trial: Trial, demand: Demand, name: str) -> bool:
    node = trial.view.nodes.get(name)
    return node is not None and not any(obstacles(trial, demand, node))


def lacks_only_free_units(trial: Trial, demand: Demand, node: Node) -> bool:
    """Whether nothing is in the way but the number of units."""
    others = (each for each in NODE_FILTERS if each not in (has_room, keeps_clear_of_earmarks))
    return not any(any(each(trial, demand, node)) for each in others)


def shortages(trial: Trial, demand: Demand, node: str) -> dict[str, int]:
    """By class, in name order: how many more units the node would need."""
    short = {}
    for name in sorted({claim.class_name for claim in demand.arriving_on(node)}):
        if gpu_class := trial.view.classes.get(name):
            arriving = sum(claim.units for claim in demand.claims if claim.class_name == name and claim.node != node)
            room, free = trial.room(node, gpu_class.resource), trial.free(name, node)
            # Room can be negative, and free units also leave out holds under the class's former resource name.
            if (missing := arriving - (room if free is None else min(room, free))) > 0:
                short[name] = missing
    return short
