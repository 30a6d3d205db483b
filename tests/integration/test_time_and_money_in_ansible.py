"""Prices, ends and bookings as they are typed in a playbook. The plays are text, so that YAML reads them."""

import json
import textwrap
from datetime import UTC, datetime, timedelta

import pytest

from lab.fleet import Fleet

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shop(api, ansible, binder):
    fleet = Fleet(api, "shop", {"a": 2})
    catalog = ansible.folder / "catalog.yml"
    catalog.write_text(
        textwrap.dedent(f"""
        catalog_classes:
          - name: shop
            vendor: nvidia
            model: L40S
            mode: passthrough
            resource_name: {fleet.resource}
            price:
              currency: eur
              per_hour: 2.50
              on_demand_per_hour: 3,49
              spot_per_hour: 0.9
            spot: yes
            earmark_after: 1 hour
            make_room: true
        catalog_budgets:
          - name: shop
            namespaces: [shop]
            gpu_hours: 1000
            max_duration: 4 weeks
            max_advance: 90d
            scope: per_namespace
            priority: '10'
            suspended: no
            on_exhausted: expire
        """)
    )
    assert ansible.playbook("gpuhold.k8s.catalog", "-e", f"@{catalog}").changed
    assert ansible.playbook("gpuhold.k8s.catalog", "-e", f"@{catalog}").changed == 0
    api.wait_for("GPUAccount", "gpuhold", lambda found: found["status"]["budgets"], "shop")
    return fleet


@pytest.fixture
def run(ansible, control_plane, shop, tmp_path):
    def run_tasks(module, *options):
        common = f"kubeconfig: {control_plane.kubeconfig}, namespace: shop, class_name: shop, name: {module[4:]}"
        results = ", ".join(f"r{number}" for number in range(len(options)))
        (tmp_path / "play.yml").write_text(
            "- hosts: localhost\n  gather_facts: false\n  ignore_errors: true\n  tasks:\n"
            + "".join(
                f"  - gpuhold.k8s.{module}: {{{common}, {each}}}\n    register: r{number}\n"
                for number, each in enumerate(options)
            )
            + f"  - copy: {{content: '{{{{ [{results}] | to_json }}}}', dest: {tmp_path}/results.json}}\n"
        )
        ansible.playbook(tmp_path / "play.yml")
        return json.loads((tmp_path / "results.json").read_text())

    return run_tasks


def outcome(result):
    return result["failed"], result["changed"], result["phase"]


def test_the_catalog_publishes_prices_and_a_budget_without_limits(shop, api):
    spec = api.get("GPUClass", "shop")["spec"]
    assert spec["price"] == {"currency": "EUR", "perHour": "2.50", "onDemandPerHour": "3.49", "spotPerHour": "0.90"}
    assert (spec["spot"], spec["earmarkAfter"], spec["makeRoom"]) == (True, "1h", True)
    terms = api.get("GPUBudget", "shop")["spec"]
    del terms["namespaceSelector"]
    assert terms == {
        "gpuHours": {"limit": 1000},
        "maxDuration": "4w",
        "maxAdvance": "90d",
        "scope": "PerNamespace",
        "priority": 10,
        "suspended": False,
        "onExhausted": "Expire",
    }


def test_a_claim_is_extended_expires_and_is_not_ordered_again(run, shop):
    def length(result):
        return datetime.fromisoformat(result["expires_at"]) - datetime.fromisoformat(result["held_since"])

    past, vague, first, longer, too_long, _ = run(
        "gpu_claim",
        "end_at: 2020-01-31",
        "end_at: 2030-01-31 18:00:00",
        "duration: 1.5h, wait: true",
        "duration: 2 Weeks, wait: true",
        "duration: 5w",
        "duration: 1s",
    )
    assert past["msg"].startswith("GPUClaim shop/claim was not ordered: end_at 2020-01-31T00:00:00Z is in the past")
    assert "has no time zone" in vague["msg"]
    assert (length(first), length(longer)) == (timedelta(minutes=90), timedelta(weeks=2))
    assert (too_long["reason"], "was not extended" in too_long["msg"]) == ("MaxDuration", True)

    shop.wait("claim", "Expired")
    again, awaited, revived = run("gpu_claim", "duration: 1s", "duration: 1s, wait: true", "duration: 1d")
    assert (outcome(again), "has expired" in str(again["warnings"])) == ((False, False, "Expired"), True)
    assert (outcome(awaited), "has expired" in awaited["msg"]) == ((True, False, "Expired"), True)
    assert (revived["failed"], revived["changed"], revived["reason"]) == (True, False, "Expired")
    shop.wait_free(2)


def test_waiting_for_a_reservation_that_starts_later_ends_when_it_is_booked(run):
    day = datetime.now(UTC).date() + timedelta(days=7)
    booked, respelled, kept, moved = run(
        "gpu_reservation",
        f"start_at: {day}, duration: 1d, wait: true",
        f"start_at: {day}T01:00:00+01:00, duration: 1d",
        "duration: 2d, wait: true",
        f"start_at: {day}T01:00:00Z, duration: 1d",
    )
    assert (outcome(booked), booked["ready"]) == ((False, True, "Scheduled"), False)
    assert outcome(respelled) == (False, False, "Scheduled")
    assert (kept["start_at"], kept["expires_at"]) == (f"{day}T00:00:00Z", f"{day + timedelta(days=2)}T00:00:00Z")
    assert f"cannot change to {day}T01:00:00Z" in moved["msg"]
