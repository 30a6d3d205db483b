"""Whose a node's units are, worked out from the stored objects and without the product's code."""

from collections import Counter

from soak import facts, terms
from soak.line import earmarks
from soak.timed import calendar

HELD, FREE, SPOT = "gpuhold.held.", "gpuhold.free.", "gpuhold.spot."


def reservation_of_share(share):
    return "/".join(share.split(".")[2:4]) if share.startswith(HELD) else None


def resource_of_share(share):
    return share.split(".", 4 if share.startswith(HELD) else 3)[-1]


def claims_on(storm, node):
    """Also the Lost ones that have not left it."""
    return [each for each in storm.all("GPUClaim") if each.get("status", {}).get("nodeName") == node]


def requested(pods):
    return sum((Counter(facts.shares(pod)) for pod in pods), Counter())


def overdrawn_shares(storm, node, pods):
    """The shares whose pods, of these, take more of the node than is theirs."""
    claims, asked = claims_on(storm, node), requested(pods)
    blocks = Counter()
    for block in (each for each in claims if each["metadata"]["uid"] in storm.referee.granted):
        blocks[facts.held_share(block)] += block["spec"]["count"]
    held = facts.held(each for each in claims if not facts.is_on_demand(each))

    def room(share):
        resource = resource_of_share(share)
        return (
            blocks[share] if share.startswith(HELD) else storm.referee.installed[node][resource] - held[node, resource]
        )

    return {share for share, units in asked.items() if not share.startswith(SPOT) and units > room(share)}


def taken(storm, node, resource, but_for=None):
    """Held, or used by a pod that nothing holds it for. `but_for` is a free share whose pods are left out."""
    held, used = Counter(), Counter()
    for claim in claims_on(storm, node):
        if facts.place(claim) == (node, resource):
            user = facts.reservation_of(claim) or claim["status"].get("attachedTo", {}).get("uid")
            held[user] += claim["spec"]["count"]
    for pod in facts.pods_on(storm.all("Pod"), node):
        user, shares = pod["metadata"]["uid"], facts.shares(pod)
        if but_for in shares or facts.is_spot(pod):
            held.pop(user, None)
            continue
        drawn_on = (reservation_of_share(each) for each in shares if resource_of_share(each) == resource)
        used[next(drawn_on, None) or user] += facts.requests(pod).get(resource, 0)
    return (held | used).total()


def free(storm, node, resource, but_for=None):
    return facts.served(storm.stored, node, resource) - taken(storm, node, resource, but_for)


def settled_shares(storm, node):
    name, classes, values = node["metadata"]["name"], storm.all("GPUClass"), Counter()
    asked = requested(facts.pods_on(storm.all("Pod"), name))
    for block in filter(facts.reservation_of, claims_on(storm, name)):
        is_stopped = terms.stopping_budgets(storm.stored, block["metadata"]["namespace"])
        if facts.holds(block) and not facts.is_deleted(block) and not is_stopped:
            values[facts.held_share(block)] += block["spec"]["count"]
    for gpu_class in classes:
        if facts.takes_new_holds(storm.stored, node, gpu_class, classes, storm.now):
            class_name, resource = gpu_class["metadata"]["name"], facts.resource_of(gpu_class)
            share = f"{FREE}{class_name}.{resource}"
            room = calendar.room_now(storm.stored, name, resource, free(storm, name, resource, but_for=share))
            values[share] = room - earmarks.kept_from_the_scheduler(storm.stored, name, class_name, room - asked[share])
            if gpu_class["spec"].get("spot"):
                values[share.replace(FREE, SPOT)] = facts.served(storm.stored, name, resource)
    return {share: units for share, units in values.items() if units > 0 and units >= asked[share]}
