"""Orders on the real API server, with the binder under its own ServiceAccount."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.objects import condition, gpu_claim, gpu_class, namespace, node, pod
from lab.waiting import eventually

pytestmark = pytest.mark.usefixtures("binder")


def test_200_orders_for_100_units_bind_exactly_100_and_a_deletion_binds_one_more(api):
    resource = "example.com/rush"
    capacity = {f"rush-{number}": size for number, size in enumerate([8] * 11 + [5, 4, 2, 1])}
    for name, size in capacity.items():
        api.create(node(name, {resource: size}))
    api.create(gpu_class("rush", resource))
    api.create(namespace("rush"))
    with ThreadPoolExecutor(16) as pool:
        list(
            pool.map(
                api.create, (gpu_claim(f"c{number}", "rush", namespace="rush", wait=True) for number in range(200))
            )
        )

    def settled(waiting):
        claims = api.list("GPUClaim", "rush")
        assert Counter(claim["status"]["phase"] for claim in claims) == {"Bound": 100, "Pending": waiting}
        assert Counter(claim["status"].get("nodeName") for claim in claims) == capacity | {None: waiting}
        return [claim["metadata"]["name"] for claim in claims if claim["status"]["phase"] == "Bound"]

    bound = eventually(lambda: settled(100))
    api.wait_for("GPUClass", "rush", lambda found: found["status"]["free"] == found["status"]["maxFreePerNode"] == 0)
    api.delete("GPUClaim", bound[0], "rush")
    assert len(set(eventually(lambda: settled(99))) - set(bound)) == 1


def test_a_waiting_order_gives_its_reason_as_a_condition_and_an_event_until_a_raw_pod_ends(api):
    resource = "example.com/busy"
    api.create(node("busy", {resource: 2}))
    api.create(pod("raw", {resource: 1}, nodeName="busy"))
    api.create(gpu_class("busy", resource))
    api.wait_for("GPUClass", "busy", lambda found: found["status"]["free"] == 1)
    api.create(gpu_claim("pair", "busy", 2, wait=True))

    waiting = condition(api.wait_for_phase("GPUClaim", "pair", "Pending"), "Waiting")
    assert waiting["reason"] == "Capacity"
    event = eventually(lambda: api.list("Event", "default", fields="involvedObject.name=pair")[0])
    assert (event["type"], event["reason"], event["message"]) == ("Warning", "Capacity", waiting["message"])

    api.patch_status("Pod", "raw", {"phase": "Succeeded"})
    claim = api.wait_for_phase("GPUClaim", "pair", "Bound")
    assert (condition(claim, "Ready")["status"], condition(claim, "Waiting")) == ("True", {})
    assert [each["metadata"]["name"] for each in api.list("GPUClaim", fields="status.nodeName=busy")] == ["pair"]


def test_a_deleted_class_lasts_as_long_as_its_claim(api):
    api.create(node("retiring", {"example.com/retiring": 2}))
    api.create(gpu_class("retiring", "example.com/retiring"))
    api.create(gpu_claim("last", "retiring", wait=True))
    api.wait_for_phase("GPUClaim", "last", "Bound")
    api.delete("GPUClass", "retiring")
    assert api.get("GPUClass", "retiring")["metadata"]["finalizers"] == ["gpu.cozystack.io/class-protection"]
    api.delete("GPUClaim", "last")
    api.wait_gone("GPUClass", "retiring")
    # The class goes with the hold, and the claim a moment later, once that has its record.
    claim = api.find("GPUClaim", "last")
    assert claim is None or "heldUntil" in claim["status"]
    api.wait_gone("GPUClaim", "last")


def test_it_carries_on_after_the_api_server_restarts_and_logs_only_json(api, control_plane, binder):
    control_plane.restart(control_plane.apiserver)
    api.create(node("later", {"example.com/later": 1}))
    api.create(gpu_class("later", "example.com/later"))
    api.create(gpu_claim("later", "later", wait=True))
    api.wait_for_phase("GPUClaim", "later", "Bound")
    assert (binder.probe("/healthz"), binder.probe("/readyz")) == (200, 200)
    eventually(lambda: ("bound", "default/later") in [(each["message"], each.get("key")) for each in binder.records()])
    assert [each for each in binder.records() if each["level"] == "error"] == []
