"""A tenant with Kubernetes' role `view` sees its own budget and cost, and nothing of one that shares the budget."""

import json
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from lab import objects, on_demand
from lab.api import ApiError
from lab.fleet import throughout, wait_reason, wait_refused
from lab.on_demand import NO_RESERVATION, OnDemandFleet
from lab.paper_cluster import stamp
from lab.plugin import Plugin
from lab.waiting import eventually

pytestmark = pytest.mark.slow

# In the name of the other tenant and of everything that it has.
HIDDEN = "zebra"
OWN, OTHER = "own", f"{HIDDEN}-corp"
NEXT_WEEK = stamp(datetime.now(UTC) + timedelta(weeks=1))


@pytest.fixture(scope="module")
def control_plane_options():
    """The controller manager adds our rules to `view`."""
    return {"scheduler": True, "controller_manager": True}


@pytest.fixture(scope="module")
def ansible(ansible):
    ansible.variables |= on_demand.VARIABLES
    return ansible


@pytest.fixture(scope="module")
def binder_flags():
    return [on_demand.FLAG]


@pytest.fixture(scope="module")
def fleet(api, binder):
    """Of 8 units, the tenant has 1 for a day and the other 5. The other has also booked 3 for next week."""
    with ExitStack() as kubelets:
        fleet = OnDemandFleet(api, OWN, {"a": 8}, kubelets, price={"currency": "EUR", "perHour": "3600"})
        api.create(objects.namespace(OTHER))
        for name in (OWN, OTHER):
            api.patch("Namespace", name, {"metadata": {"labels": {"plan": "shared"}}})
        shared = objects.gpu_budget("shared", {"total": 12}, {"plan": "shared"})
        shared["spec"] |= {"maxAdvance": "30d", "gpuHours": {"limit": 1000, "period": "Month"}}
        api.create(shared)
        api.create(objects.gpu_budget(HIDDEN, {"total": 20}, {"kubernetes.io/metadata.name": OTHER}))
        api.wait_for("GPUAccount", "gpuhold", lambda found: len(found["status"]["budgets"]) == 2, OTHER)

        fleet.order("ended", duration="2s")
        fleet.wait("ended", "Expired")
        fleet.order("lease", duration="1d")
        fleet.wait("lease", "Bound")
        api.create(objects.gpu_claim(HIDDEN, OWN, 2, namespace=OTHER))
        api.create(fleet.reservation(HIDDEN, 2, 1, namespace=OTHER))
        api.wait_for_phase("GPUReservation", HIDDEN, "Active", OTHER)
        fleet.run(fleet.pod(f"{HIDDEN}-reserved", namespace=OTHER))
        fleet.run(fleet.pod(f"{HIDDEN}-paying", namespace=OTHER, labels=NO_RESERVATION))
        api.create(fleet.reservation(f"{HIDDEN}-later", 3, 1, namespace=OTHER, startAt=NEXT_WEEK, duration="1d"))
        api.wait_for_phase("GPUReservation", f"{HIDDEN}-later", "Scheduled", OTHER)

        for name, count, reason in (("crowded-out", 3, "Capacity"), ("too-much", 4, "Budget")):
            fleet.order(name, count)
            wait_reason(api, name, reason, OWN)
        api.create(fleet.reservation("team", 3, 1))
        api.wait_for("GPUReservation", "team", lambda found: objects.condition(found, "Waiting"), OWN)
        api.create(fleet.pod("reserved"))
        api.create(fleet.pod("paying", 3, labels=NO_RESERVATION))
        fleet.wait_unschedulable("reserved")
        yield fleet


@pytest.fixture(scope="module")
def viewer(control_plane, fleet):
    bound = control_plane.kubectl(*f"create rolebinding view -n {OWN} --clusterrole=view --user=viewer".split())
    assert bound.returncode == 0, bound.stderr
    user = control_plane.api_as("viewer")
    eventually(lambda: {"GPUAccount", "Pod"} <= readable(user, ["GPUAccount", "Pod"]).keys())
    return user


@pytest.fixture(scope="module")
def plugin(control_plane, viewer):
    return Plugin(control_plane.kubeconfig_for("viewer"))


def readable(user, kinds, namespaces=(OWN, OTHER, "")):
    found = {}
    for kind in kinds:
        for namespace in namespaces:
            with suppress(ApiError):
                items = user.list(kind, namespace)
                found.setdefault(kind, []).extend(items)
    return found


def test_it_gets_its_own_budget_and_cost(fleet, plugin):
    budget = plugin(f"budget -n {OWN}")
    assert (budget.status, "shared" in budget.out, "1000" in budget.out) == (0, True, True), budget

    def cost_and_seconds():
        bill = plugin.json(f"usage --cost -n {OWN}")
        (row,) = bill["items"]
        since = datetime.fromisoformat(fleet.status("lease")["heldSince"])
        assert (row["currency"], Decimal(row["cost"])) == (
            "EUR",
            2 + int((datetime.fromisoformat(bill["to"]) - since).total_seconds()),
        )
        return True

    eventually(cost_and_seconds)


def test_no_object_that_it_can_read_names_the_other_tenant(api, viewer):
    everything = readable(api, api.kinds(), [""])
    assert {"Node", "GPUBudget", "GPUAccount"} <= {kind for kind in everything if HIDDEN in str(everything[kind])}
    seen = readable(viewer, everything)
    assert all(seen[kind] for kind in ("GPUAccount", "GPUClaim", "GPUReservation", "GPUClass", "Pod", "Event"))
    assert [each for found in seen.values() for each in found if HIDDEN in json.dumps(each)] == []


@pytest.mark.parametrize(
    "command",
    [
        *("classes", "claims", "claims -A", "reservations", "reservations -A", "budget", "budget -A", "calendar"),
        *("usage --cost", "usage -A", "usage --by budget", "usage --statement", "nodes", "drain-preview own-a"),
        *(f"explain {each}" for each in ("crowded-out", "too-much", "reservation/team", "pod/reserved", "pod/paying")),
        "doctor",
    ],
)
def test_no_command_names_the_other_tenant(plugin, command):
    for output in ("", "-o json"):
        result = plugin(f"{command} {output}" + ("" if "-A" in command else f" -n {OWN}"))
        assert result.status in (0, 1), result
        assert HIDDEN not in result.out + result.err


def test_no_refusal_of_its_teams_orders_names_the_other_tenant(api, fleet):
    booking = objects.gpu_reservation("r", OWN, 3, namespace=OWN, startAt=NEXT_WEEK, duration="1d")
    messages = [
        wait_refused(api, objects.gpu_claim("c", OWN, 3, namespace=OWN), "Capacity"),
        wait_refused(api, objects.gpu_claim("c", OWN, 4, namespace=OWN), "GPUBudget shared"),
        wait_refused(api, booking, "earliest start"),
    ]
    with pytest.raises(ApiError, match="booked for others") as extension:
        api.patch("GPUClaim", "lease", {"spec": {"duration": "2w"}}, OWN)
    assert HIDDEN not in " ".join([*messages, extension.value.message])


def test_its_account_does_not_follow_what_the_other_tenant_uses(api, viewer):
    before = viewer.wait_for("GPUAccount", "gpuhold", lambda found: found["status"]["units"] == {OWN: 1}, OWN)
    api.create(objects.gpu_claim(f"{HIDDEN}-more", OWN, namespace=OTHER, duration="1d"))
    api.wait_for("GPUBudget", "shared", lambda found: found["status"]["used"]["total"] == 10)
    throughout(2.5, lambda: viewer.get("GPUAccount", "gpuhold", OWN) == before)
