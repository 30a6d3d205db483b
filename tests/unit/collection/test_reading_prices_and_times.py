import pytest
import yaml
from ansible_collections.gpuhold.k8s.plugins.module_utils.catalog_budgets import gpu_budget
from ansible_collections.gpuhold.k8s.plugins.module_utils.catalog_classes import gpu_class
from ansible_collections.gpuhold.k8s.plugins.module_utils.gpuhold_host.api_client import ClusterError
from ansible_collections.gpuhold.k8s.plugins.module_utils.manifests import DefinitionError
from ansible_collections.gpuhold.k8s.plugins.module_utils.order_times import awaits_its_end, time_spec
from ansible_collections.gpuhold.k8s.plugins.module_utils.typed_times import seconds_of

from gpuhold.api.lifetimes import parse_duration


def class_with(text):
    return gpu_class({"name": "t4", "resource_name": "nvidia.com/gpu"} | yaml.safe_load(text))["spec"]


def budget_with(text):
    spec = gpu_budget({"name": "acme", "namespace_selector": {}} | yaml.safe_load(text))["spec"]
    return {field: value for field, value in spec.items() if field != "namespaceSelector"}


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        *(("2,49", "2.49"), ("2.50", "2.50"), ("2.5", "2.50"), ("'2.500'", "2.500"), ("3", "3"), ("0", "0")),
        *(("0,125", "0.125"), ("0.00001", "0.00001"), ("' 1.10 '", "1.10"), ("1200,5", "1200.5")),
    ],
)
def test_a_price_is_read_as_people_type_it(typed, stored):
    spec = class_with(f"price:\n  currency: ' eur'\n  per_hour: {typed}\n  spotPerHour: {typed}")
    assert spec["price"] == {"currency": "EUR", "perHour": stored, "spotPerHour": stored}


@pytest.mark.parametrize(
    ("price", "complaint"),
    [
        ("{currency: EUR, per_hour: '2,490'}", "per_hour is '2,490', which could be 2.490 or 2490"),
        ("{currency: EUR, per_hour: 2,49}", "YAML splits a map in braces. Quote the number"),
        *((f"{{currency: EUR, per_hour: {each}}}", "like 2.49") for each in ("-1", "$2", "'1.000,50'", ".inf", "yes")),
        ("{currency: €, per_hour: 1}", "three letters"),
        ("{per_hour: 1}", "needs currency"),
        ("{currency: EUR, hourly: 1}", "has the key 'hourly'. Use currency, per_hour"),
        ("{currency: EUR, per_hour: 1, perHour: 2}", "has per_hour twice"),
    ],
)
def test_an_unclear_price_is_refused_by_name(price, complaint):
    with pytest.raises(DefinitionError, match=f"In the class t4, price .*{complaint}"):
        class_with(f"price: {price}")


def test_a_class_gets_only_the_terms_that_its_entry_gives():
    spec = class_with("{spot: true, make_room: false, earmark_after: 1 Hour}")
    assert (spec["spot"], spec["makeRoom"], spec["earmarkAfter"]) == (True, False, "1h")
    assert not class_with("{}").keys() & {"spot", "makeRoom", "earmarkAfter", "price"}


@pytest.mark.parametrize(
    ("typed", "spec"),
    [
        ("gpu_hours: ' 1000'", {"gpuHours": {"limit": 1000}}),
        ("gpu_hours: {limit: 0, period: total}", {"gpuHours": {"limit": 0, "period": "Total"}}),
        ("{max_duration: 2 weeks, max_advance: 5min, limits: {}}", {"maxDuration": "2w", "maxAdvance": "5m"}),
        ("{suspended: false, on_exhausted: EXPIRE}", {"suspended": False, "onExhausted": "Expire"}),
        ("{priority: 0, scope: per_namespace}", {"priority": 0, "scope": "PerNamespace"}),
    ],
)
def test_a_budget_needs_no_limits_if_it_has_other_terms(typed, spec):
    assert budget_with(typed) == spec


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        *((f"gpu_hours: {each}", "gpu_hours is .* whole hours") for each in ("1.000", "1,000", "-1", "true", "[1]")),
        ("gpu_hours: {limit: 1,000}", "Quote the number"),
        ("gpu_hours: {limit: 1, period: week}", "period is 'week'. Use Month or Total"),
        ("max_advance: 3m", "minutes or months"),
        ("max_advance: 53w", "at most 366d"),
        ("scope: Shared", "nothing else that would have an effect"),
    ],
)
def test_unclear_terms_of_a_budget_are_refused_by_name(typed, complaint):
    with pytest.raises(DefinitionError, match=f"budget acme.*{complaint}"):
        budget_with(typed)


@pytest.mark.parametrize(
    ("typed", "stored"),
    [("2w", "2w"), ("1.5h", "1.5h"), ("1,5 H", "1.5h"), (" 1d 12h\r", "1d12h"), ("1H30M", "1h30m"), ("0.1s", "0.1s")],
)
def test_a_duration_is_read_as_people_type_it_and_counted_as_the_binder_does(typed, stored):
    assert time_spec({"duration": typed}) == {"duration": stored}
    assert seconds_of(stored) == parse_duration(stored).total_seconds()


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("2030-01-31", "2030-01-31T00:00:00Z"),
        ("2030/1/5", "2030-01-05T00:00:00Z"),
        ("2030-01-31 9:30 utc", "2030-01-31T09:30:00Z"),
        ("2030-01-31T18:00:00.5+00:00", "2030-01-31T18:00:00Z"),
        ("2030-01-31t23:00-0330", "2030-02-01T02:30:00Z"),
    ],
)
def test_a_time_is_read_as_people_type_it(typed, stored):
    assert time_spec({"end_at": typed}) == {"endAt": stored}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"duration": "30"}, "duration is 30, which has no unit"),
        ({"duration": "3M"}, "minutes or months"),
        ({"idle_timeout": "1 month"}, "idle_timeout .* in days"),
        *(({"duration": each}, "not a duration") for each in ("", "-1h", "1,000h", "2 fortnights", "1h" * 9999)),
        ({"end_at": "2030-01-31T18:00:00"}, "no time zone"),
        ({"end_at": "01/02/2030"}, "order day and month differently"),
        *(({"end_at": each}, "not in the calendar") for each in ("2030-02-29", "2030-01-01 10:00+99:00")),
        ({"end_at": "monday"}, "not a date"),
        ({"start_at": "2030-01-31"}, "needs an end"),
        ({"start_at": "2030-01-31", "end_at": "2030-01-31T01:00+01:00"}, "is not after start_at"),
    ],
)
def test_an_unclear_time_is_refused_with_the_fix(options, complaint):
    with pytest.raises(ClusterError, match=complaint):
        time_spec(options)


@pytest.mark.parametrize(
    ("spec", "awaits"),
    [
        ({}, False),
        ({"duration": "1h"}, False),
        ({"duration": "2h"}, True),
        ({"duration": "2h", "endAt": "2030-01-01T02:00:00+01:00"}, False),
        ({"endAt": "2030-01-01T00:30:00Z"}, True),
    ],
)
def test_a_claim_awaits_its_end_until_the_binder_has_granted_it(spec, awaits):
    status = {"startedAt": "2030-01-01T00:00:00Z", "heldSince": "2030-01-01T00:10:00Z"}
    assert awaits_its_end({"spec": spec, "status": status | {"grantedUntil": "2030-01-01T01:00:00Z"}}) == awaits
