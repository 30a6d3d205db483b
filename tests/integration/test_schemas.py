"""What the CRDs refuse by themselves, so also while no binder runs."""

from pathlib import Path

import pytest
import yaml

from lab.api import MERGE_PATCH, refusal
from lab.objects import API_VERSION, gpu_budget, gpu_claim, gpu_class, gpu_reservation

CRDS = [yaml.safe_load(path.read_text()) for path in Path(__file__).parents[2].glob("roles/binder/files/crds/*")]
MONDAY, TUESDAY = "2040-01-02T00:00:00Z", "2040-01-03T00:00:00Z"
PRICE = {"currency": "EUR", "perHour": "2.49"}
NO_VALUES = {"matchExpressions": [{"key": "team", "operator": "In"}]}
NO_DURATION = "m is minutes"


def named(kind, name, **fields):
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}} | fields


def budget(**spec):
    body = gpu_budget("new", {})
    return body | {"spec": body["spec"] | spec}


def record(name, since, until):
    hold = {"namespace": "default", "claim": "c", "claimUID": "1", "className": "l40s", "count": 1}
    return named("GPUUsageRecord", name, spec=hold | {"from": since, "until": until})


STORED = [
    gpu_claim("plain", "l40s"),
    gpu_claim("narrow", "l40s", nodeSelector={"zone": "a"}),
    gpu_reservation("plain", "l40s"),
    gpu_reservation("narrow", "l40s", nodeSelector={"zone": "a"}),
    gpu_reservation("booked", "l40s", startAt=MONDAY, duration="1d"),
    gpu_class("slices", mode="vgpu", profile="L40S-24Q"),
    record("hold", MONDAY, TUESDAY),
]
ORDER_CHANGES = [
    ("plain", {"className": "h100"}),
    ("plain", {"count": 2}),
    ("plain", {"nodeSelector": {"zone": "a"}}),
    ("narrow", {"nodeSelector": {"zone": "b"}}),
    ("narrow", {"nodeSelector": None}),
]
BAD_CHANGES = [
    *(("GPUClaim", *each, "immutable; create another claim") for each in ORDER_CHANGES),
    *(("GPUReservation", *each, "nodeSelector are immutable; create another reservation") for each in ORDER_CHANGES),
    ("GPUClaim", "plain", {"spot": True}, "spot is immutable"),
    ("GPUReservation", "plain", {"startAt": MONDAY, "duration": "1d"}, "startAt is immutable"),
    ("GPUReservation", "booked", {"startAt": TUESDAY}, "startAt is immutable"),
    ("GPUReservation", "booked", {"startAt": None}, "startAt is immutable"),
    ("GPUReservation", "booked", {"duration": None}, "needs endAt or duration"),
    ("GPUClass", "slices", {"vendor": "amd"}, "vendor is immutable"),
    ("GPUClass", "slices", {"model": "A10"}, "model is immutable"),
    ("GPUClass", "slices", {"profile": "L40S-12Q"}, "profile is immutable"),
    ("GPUClass", "slices", {"mode": "passthrough", "profile": None}, "mode is immutable"),
    ("GPUUsageRecord", "hold", {"count": 2}, "a usage record is immutable"),
]
BAD_OBJECTS = [
    (gpu_claim("new", "L40S"), "a class's name in lower case"),
    (gpu_claim("new", "l40s", duration="1M"), NO_DURATION),
    (gpu_claim("new", "l40s", idleTimeout="1 h"), NO_DURATION),
    (gpu_reservation("my.team", "l40s"), "without dots"),
    (gpu_reservation("none", "l40s"), "stands for no reservation"),
    (gpu_reservation("new", "L40S"), "a class's name in lower case"),
    (gpu_reservation("new", "l40s", replicas=-1), "greater than or equal to 0"),
    (gpu_reservation("new", "l40s", replicas=4097), "less than or equal to 4096"),
    (gpu_reservation("new", "l40s", startAt=MONDAY), "needs endAt or duration"),
    (gpu_reservation("new", "l40s", startAt=MONDAY, endAt=MONDAY), "later than startAt"),
    # Later as text, and earlier as a time.
    (gpu_reservation("new", "l40s", startAt=MONDAY, endAt="2040-01-02T01:00:00+02:00"), "later than startAt"),
    (gpu_reservation("new", "l40s", podSelector=NO_VALUES), "need values"),
    (gpu_reservation("new", "l40s", duration="1y"), NO_DURATION),
    (gpu_reservation("new", "l40s", idleTimeout="10"), NO_DURATION),
    (gpu_class("l40s.24q"), "without dots"),
    (gpu_class("total"), "stands for all classes"),
    (gpu_class("new", mode="vgpu"), "needs a profile"),
    (gpu_class("new", profile="L40S-24Q"), "only mode vgpu takes a profile"),
    (gpu_class("new", tolerations=[{"key": "gpu", "operator": "Exists", "value": "yes"}]), "takes no value"),
    (gpu_class("new", tolerations=[{"effect": "NoSchedule"}]), "without a key"),
    (gpu_class("new", price=PRICE | {"currency": "eur"}), "three capital letters"),
    (gpu_class("new", price=PRICE | {"perHour": "2,49"}), "decimal with a point"),
    (gpu_class("new", price=PRICE | {"onDemandPerHour": "-1"}), "decimal with a point"),
    (gpu_class("new", price=PRICE | {"spotPerHour": "1e3"}), "decimal with a point"),
    (gpu_class("new", earmarkAfter="30min"), NO_DURATION),
    (gpu_class("new", "cpu"), "must be an extended resource name"),
    (gpu_class("new", "gpuhold.free.l40s.nvidia.com/gpu"), "this is a share"),
    (budget(namespaceSelector=NO_VALUES), "need values"),
    (budget(limits={"L40S": 1}), "or total"),
    (budget(maxDuration="1M"), NO_DURATION),
    (budget(maxAdvance="1y"), NO_DURATION),
    (record("new", TUESDAY, MONDAY), "must not be later than until"),
    (named("GPUAccount", "mine"), "its name is gpuhold"),
    (named("GPUSettings", "mine"), "its name is cluster"),
]


@pytest.fixture(scope="module")
def api(api):
    for body in (*CRDS, *STORED):
        api.create(body)
    return api


def change(api, kind, name, spec):
    return api.request("PATCH", api.path(kind, name), {"spec": spec}, MERGE_PATCH, dryRun="All")["spec"]


def rule_messages(schema):
    if isinstance(schema, list):
        return [message for each in schema for message in rule_messages(each)]
    if not isinstance(schema, dict):
        return []
    return [rule["message"] for rule in schema.get("x-kubernetes-validations", ())] + rule_messages([*schema.values()])


@pytest.mark.parametrize(("body", "cause"), BAD_OBJECTS)
def test_a_bad_object_is_refused_with_its_cause(api, body, cause):
    assert cause in refusal(api.dry_run, body)


@pytest.mark.parametrize(("kind", "name", "spec", "cause"), BAD_CHANGES)
def test_what_was_ordered_sold_or_billed_cannot_be_changed(api, kind, name, spec, cause):
    assert cause in refusal(change, api, kind, name, spec)


@pytest.mark.parametrize(
    ("kind", "name", "spec"),
    [
        ("GPUClaim", "narrow", {"endAt": MONDAY, "duration": "1s", "idleTimeout": "1w1.5d"}),
        ("GPUReservation", "booked", {"endAt": TUESDAY, "duration": "2d", "idleTimeout": "1h"}),
        ("GPUReservation", "narrow", {"replicas": 0, "podSelector": {"matchLabels": {"app": "web"}}}),
        ("GPUReservation", "plain", {"replicas": 4096}),
        ("GPUClass", "slices", {"price": PRICE}),
    ],
)
def test_ends_replicas_and_prices_can_be_changed(api, kind, name, spec):
    assert change(api, kind, name, spec).items() >= spec.items()


def test_each_rule_has_a_case_in_this_file():
    cases = [(body["kind"], cause) for body, cause in BAD_OBJECTS] + [(each[0], each[-1]) for each in BAD_CHANGES]
    rules = [(crd["spec"]["names"]["kind"], message) for crd in CRDS for message in rule_messages(crd)]
    tried = [rule for rule in rules if any(kind == rule[0] and cause in rule[1] for kind, cause in cases)]
    assert rules == tried != []
