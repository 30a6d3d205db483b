"""What the stored objects say, worked out afresh and without the product's code."""

import json
from collections import Counter, defaultdict
from datetime import datetime

GATE = {"name": "gpu.cozystack.io/claims"}
LAUNCHER = "gpu.cozystack.io/launcher-of"
MADE_FOR = "gpu.cozystack.io/consumer-uid"


def key_of(found):
    return f"{found['metadata']['namespace']}/{found['metadata']['name']}"


def phase(found):
    return found.get("status", {}).get("phase", "Pending")


def holds(claim):
    return phase(claim) in ("Bound", "Attached")


def is_spot(found):
    """Of a pod or its claim."""
    return found["spec"].get("priorityClassName") == "gpuhold-spot" or found["spec"].get("spot", False)


def place(claim):
    """Where it keeps units from others."""
    takes_units = holds(claim) and not is_spot(claim)
    return (claim["status"]["nodeName"], claim["status"]["resourceName"]) if takes_units else None


def resource_of(gpu_class):
    return gpu_class["spec"]["source"]["devicePlugin"]["resourceName"]


def served(objects, node, resource):
    offered = int(objects.get(("Node", node), {}).get("status", {}).get("allocatable", {}).get(resource, 0))
    degraded = objects.get(("GPUNode", node), {}).get("status", {}).get("degraded", [])
    return min([offered, *(entry["usable"] for entry in degraded if entry["resourceName"] == resource)])


def held(claims):
    units = Counter()
    for claim in claims:
        units[place(claim)] += claim["spec"]["count"]
    return units


def is_live(found):
    """After a deletion without grace, at most a finalizer keeps the object."""
    return phase(found) not in ("Succeeded", "Failed") and found["metadata"].get("deletionGracePeriodSeconds") != 0


def is_deleted(found):
    return "deletionTimestamp" in found["metadata"]


def is_gated(pod):
    return GATE in pod["spec"].get("schedulingGates", [])


def requests(pod):
    containers = pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
    return {name: int(units) for each in containers for name, units in each["resources"]["limits"].items()}


def shares(pod):
    return {name: units for name, units in requests(pod).items() if name.startswith("gpuhold.")}


def is_free_share(name, resource):
    return name.startswith("gpuhold.free.") and name.endswith(f".{resource}")


def consumer_uid(pod):
    return pod["metadata"].get("annotations", {}).get(LAUNCHER, pod["metadata"]["uid"])


def items(metadata):
    return json.loads(metadata.get("annotations", {}).get("gpu.cozystack.io/claims", "[]"))


def named(found):
    metadata = found["spec"]["template"]["metadata"] if found["kind"] == "VirtualMachine" else found["metadata"]
    return [f"{found['metadata']['namespace']}/{item['claim']}" for item in items(metadata) if "claim" in item]


def raw(claims, pods):
    balances = Counter()
    for pod in pods:
        if is_live(pod) and "nodeName" in pod["spec"]:
            for resource, units in requests(pod).items():
                balances[(pod["spec"]["nodeName"], resource), consumer_uid(pod)] += units
    for claim in filter(holds, claims):
        balances[place(claim), claim["status"].get("attachedTo", {}).get("uid")] -= claim["spec"]["count"]
    units = Counter()
    for (where, _), balance in balances.items():
        units[where] += max(balance, 0)
    return units


def cards_taken(claims, pods, node):
    """Under any resource name. A pod and the claims that it runs on take the same cards."""
    held_for, used_by = Counter(), Counter()
    for claim in filter(holds, claims):
        if claim["status"]["nodeName"] == node:
            held_for[claim["status"].get("attachedTo", {}).get("uid")] += claim["spec"]["count"]
    for pod in pods:
        if is_live(pod) and pod["spec"].get("nodeName") == node:
            used_by[consumer_uid(pod)] += sum(requests(pod).values())
    return (held_for | used_by).total()


def covered(objects, budget):
    labels = budget["spec"]["namespaceSelector"].get("matchLabels", {}).items()
    spaces = (found["metadata"] for (kind, _), found in objects.items() if kind == "Namespace")
    return {each["name"] for each in spaces if labels <= each.get("labels", {}).items()}


def sharing(objects, budget, namespace):
    """The namespaces whose use a budget adds up with that of this one. Empty unless it selects this one."""
    spaces = covered(objects, budget)
    return spaces & {namespace} if budget["spec"].get("scope") == "PerNamespace" or namespace not in spaces else spaces


def booked(reservation):
    """By node: the units that it has booked."""
    nodes = [] if is_deleted(reservation) else reservation.get("status", {}).get("bookedNodes", [])
    return Counter({each["nodeName"]: each["blocks"] * reservation["spec"]["count"] for each in nodes})


def used(claims, namespaces, key, pods=(), reservations=()):
    """An on-demand pod counts from its ungating, and a booking from its order, before their claims have a node."""
    bookings = {key_of(each): each for each in reservations if booked(each)}
    placed = [each for each in claims if phase(each) not in ("Pending", "Expired")]
    orders = [(each, each["spec"]) for each in placed if reservation_of(each) not in bookings]
    orders += [(each, each["spec"] | {"count": booked(each).total()}) for each in bookings.values()]
    counted = {made_for(each) for each, _ in orders}
    for pod in pods:
        if shares(pod) and is_live(pod) and not is_gated(pod) and (pod["metadata"]["uid"] not in counted):
            orders += [(pod, item["claimTemplate"]) for item in items(pod["metadata"])]
    return sum(
        order["count"]
        for found, order in orders
        if found["metadata"]["namespace"] in namespaces and key in ("total", order["className"]) and not is_spot(found)
    )


def has_hardware(objects, node, gpu_class):
    wanted = gpu_class["spec"].get("hardware", {}) | {"resourceName": resource_of(gpu_class)}
    offers = objects.get(("GPUNode", node), {}).get("status", {}).get("offers", [])
    return "hardware" not in gpu_class["spec"] or any(wanted.items() <= offer.items() for offer in offers)


def is_template(claim):
    return "gpu.cozystack.io/template-claim" in claim["metadata"].get("labels", {})


def is_on_demand(claim):
    return "gpu.cozystack.io/on-demand" in claim["metadata"].get("labels", {})


def reservation_of(claim):
    """The key of the reservation whose block it is, or None."""
    name = claim["metadata"].get("labels", {}).get("gpu.cozystack.io/reservation")
    return name and f"{claim['metadata']['namespace']}/{name}"


def is_under_maintenance(node, now):
    until = node["metadata"].get("annotations", {}).get("gpu.cozystack.io/maintenance-until")
    return bool(until) and datetime.fromisoformat(until) > now


def takes_new_holds(objects, node, gpu_class, classes, now=None):
    """`now` matters only where nodes are maintained."""

    def selects(each):
        return (
            has_hardware(objects, node["metadata"]["name"], each)
            and each["spec"].get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
        )

    rivals = [each for each in classes if resource_of(each) == resource_of(gpu_class) and selects(each)]
    ready = node["status"]["conditions"][0]["status"] == "True" and not is_under_maintenance(node, now)
    return rivals == [gpu_class] and ready and not node["spec"].get("unschedulable") and not node["spec"].get("taints")


def made_for(claim):
    """The UID of a template claim's consumer, or None."""
    return claim["metadata"].get("annotations", {}).get(MADE_FOR)


def pods_on(pods, node):
    return [pod for pod in pods if pod["spec"].get("nodeName") == node and is_live(pod)]


def waits_for_the_scheduler(pod):
    return is_live(pod) and not (is_gated(pod) or is_deleted(pod) or "nodeName" in pod["spec"])


def admits(node, pod):
    """Whether the scheduler would put the pod there if there is room. A node affinity can only be the binder's pin."""
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [])
    return (
        node["status"]["conditions"][0]["status"] == "True"
        and not node["spec"].get("unschedulable")
        and pod["spec"].get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
        and all(node["metadata"]["name"] in term["matchFields"][0]["values"] for term in terms)
    )


def published(node, side="allocatable"):
    return {name: int(units) for name, units in node["status"][side].items() if name.startswith("gpuhold.")}


def held_share(block):
    return f"gpuhold.held.{reservation_of(block).replace('/', '.')}.{block['status']['resourceName']}"


def drawn_on(block, pods):
    """The units that its reservation's pods use on its node."""
    node = block["status"].get("nodeName")
    return node and sum(shares(pod).get(held_share(block), 0) for pod in pods_on(pods, node))


def records_by_hold(records):
    """By claim UID and hold number: the specs of its records, of which there is one for each usage period."""
    found = defaultdict(list)
    for record in sorted(records, key=lambda each: (each["spec"]["from"], each["spec"]["until"])):
        uid = record["spec"]["claimUID"]
        found[uid, int(record["metadata"]["name"].removeprefix(uid).split("-")[1])].append(record["spec"])
    return found
