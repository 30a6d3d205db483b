"""Once the faults have stopped, a steady stream of small orders starves no large one."""

from datetime import timedelta
from itertools import count

from lab import objects
from lab.paper_shares import through_pod_webhooks
from soak import facts

_RESOURCE = "x.io/move"


def a_large_order_is_served(storm):
    """On a cluster without holds. Whenever a small claim or on-demand pod ends, another is waiting."""
    storm.delete("Node", "roomy")
    storm.patch("GPUClass", "move", {"spec": {"earmarkAfter": "20s"}})
    storm.wait(timedelta(seconds=15))
    sizes = [facts.served(storm.stored, node["metadata"]["name"], _RESOURCE) for node in storm.all("Node")]
    stream = (_add_a_small_one(storm, f"small{number}") for number in count())
    running = [next(stream) for _ in range(sum(sizes))]
    storm.wait(timedelta(seconds=15))
    kind = _add_a_large_one(storm, sizes)
    storm.wait(timedelta(seconds=20))
    # A lagging scheduler can put a newcomer on earmarked units, so those that replace the first ones end too.
    storm.random.shuffle(running)
    for _ in range(2 * len(running)):
        if _is_served(storm.find(kind, "a/large")):
            break
        running.append(next(stream))
        small = running.pop(0)
        # A pod that a lagging scheduler has put on held units is gone already.
        if storm.find(*small):
            storm.delete(*small)
        storm.wait(timedelta(seconds=40))
    assert _is_served(storm.find(kind, "a/large")), f"a large {kind} starves"
    for kind in ("Pod", "GPUReservation", "GPUClaim"):
        for found in storm.all(kind):
            if not facts.reservation_of(found):
                storm.delete(kind, facts.key_of(found))


def _add_a_small_one(storm, name):
    if storm.random.random() < 0.7:
        body = objects.gpu_claim(name, "move", namespace="b")
    else:
        body = through_pod_webhooks(storm, objects.pod(name, {_RESOURCE: 1}, namespace="b")).object
    storm.add(body)
    return body["kind"], facts.key_of(body)


def _add_a_large_one(storm, sizes):
    body = storm.random.choice(
        [
            objects.gpu_claim("large", "move", max(sizes), namespace="a"),
            objects.gpu_reservation("large", "move", min(sizes), len(sizes), namespace="a"),
            through_pod_webhooks(storm, objects.pod("large", {_RESOURCE: max(sizes)}, namespace="a")).object,
        ]
    )
    storm.add(body)
    return body["kind"]


def _is_served(order):
    return facts.phase(order) in ("Bound", "Active", "Running")
