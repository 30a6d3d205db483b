"""What the stored objects say, beyond `soak.facts`, and like it without the product's code."""

from soak import facts

SPOT_PRIORITY = "gpuhold-spot"


def is_spot(found):
    """Of a claim or a pod."""
    return bool(found["spec"].get("spot")) or found["spec"].get("priorityClassName") == SPOT_PRIORITY


def firm_claims(watcher):
    """All but those of spot pods, which hold nothing."""
    return [each for each in watcher.all("GPUClaim") if not is_spot(each)]


def takes_units(before, after):
    """Whether this write to a claim is a bind or a move."""
    return bool(before and after and facts.holds(after) and facts.place(after) != facts.place(before))


def is_held_share(share):
    return share.startswith("gpuhold.held.")


def reservation_of_share(share):
    return "/".join(share.split(".")[2:4])


def batches(reservation):
    return reservation.get("status", {}).get("grantedBatches", 0)


def units_in_blocks(watcher, node, share):
    """Those that were granted. A Lost block counts until it has left the node."""
    return sum(
        each["spec"]["count"]
        for each in watcher.all("GPUClaim")
        if each["metadata"]["uid"] in watcher.history.granted
        and facts.phase(each) in ("Bound", "Attached", "Lost")
        and each["status"].get("nodeName") == node
        and facts.held_share(each) == share
    )


def pods_beyond_their_shares(watcher, node):
    """All the pods of each share whose pods take more of the node than is theirs. Spot pods may run anywhere."""
    pods = [pod for pod in facts.pods_on(watcher.all("Pod"), node) if not is_spot(pod)]
    held = facts.held(each for each in watcher.all("GPUClaim") if not facts.is_on_demand(each))
    for share in {share for pod in pods for share in facts.shares(pod)}:
        if is_held_share(share):
            room = units_in_blocks(watcher, node, share)
        else:
            resource = share.split(".", 3)[-1]
            room = watcher.history.installed[node][resource] - held[node, resource]
        carriers = [pod for pod in pods if share in facts.shares(pod)]
        if sum(facts.shares(pod)[share] for pod in carriers) > room:
            yield from carriers
