"""Large orders under a steady stream of small ones, on the real scheduler."""

from itertools import count

import pytest

from lab import objects, on_demand
from lab.on_demand import NO_RESERVATION, OnDemandFleet
from lab.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("binder")]
NODES, SIZE = "abcde", 8


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True}


@pytest.fixture(scope="module")
def ansible(ansible):
    ansible.variables |= on_demand.VARIABLES
    return ansible


@pytest.fixture(scope="module")
def binder_flags():
    return [on_demand.FLAG]


def test_an_order_of_8_and_a_reservation_of_4_nodes_are_both_served(api, kubelets):
    fleet = OnDemandFleet(api, "busy", dict.fromkeys(NODES, SIZE), kubelets, earmarkAfter="1s")
    numbers = count()

    def add_a_small_one():
        number = next(numbers)
        if number % 2:
            body = fleet.pod(f"small-{number}", namespace=fleet.rival, labels=NO_RESERVATION)
        else:
            body = objects.gpu_claim(f"small-{number}", "busy", namespace=fleet.rival, wait=True)
        return api.create(body)

    def phases():
        return [api.get(kind, "large", "busy")["status"]["phase"] for kind in ("GPUClaim", "GPUReservation")]

    def holds():
        return [each for each in api.list("GPUClaim", fleet.rival) if each.get("status", {}).get("nodeName")]

    def end_the_oldest():
        claim = min(holds(), key=lambda each: each["status"]["heldSince"])
        pod = claim["status"].get("attachedTo", {}).get("pod")
        api.delete("Pod" if pod else "GPUClaim", pod or claim["metadata"]["name"], fleet.rival)
        api.wait_gone("GPUClaim", claim["metadata"]["name"], fleet.rival)

    for _ in range(len(NODES) * SIZE):
        add_a_small_one()
    eventually(lambda: len(holds()) == len(NODES) * SIZE)
    fleet.order("large", SIZE)
    api.create(fleet.reservation("large", SIZE, 4))
    eventually(lambda: phases() == ["Pending", "Pending"])
    # A small order is always waiting when another ends, so without earmarks no second unit would ever be free.
    for _ in range(3 * len(NODES) * SIZE):
        if not holds():
            break
        add_a_small_one()
        end_the_oldest()
    eventually(lambda: phases() == ["Bound", "Active"])
