"""Costs, groupings and statements, from records and from a tenant's account."""

from datetime import timedelta
from fractions import Fraction

import pytest

from gpuhold.api.usage import Usage
from gpuhold.cli.billing.money import to_the_cent
from gpuhold.cli.billing.reports import STATEMENT_GROUPINGS, statement, usage_report
from gpuhold.cli.billing.tally import Tally, Window
from gpuhold.cli.session import CommandError
from lab.objects import gpu_budget, gpu_claim, gpu_class, namespace, node
from lab.paper_bills import from_account, from_records, printed
from lab.paper_cluster import START, cluster_with

HOUR = timedelta(hours=1)
RATES = {"euro": ("EUR", "2.50"), "dollar": ("USD", "0.125"), "free": None}


@pytest.fixture
def cluster():
    """Namespace acme has held 2 units of each class for 10 hours. Those of euro have their record."""
    classes = [
        gpu_class(name, f"a.b/{name}", **{"price": {"currency": rate[0], "perHour": rate[1]}} if rate else {})
        for name, rate in RATES.items()
    ]
    budgets = [gpu_budget("all", {"total": 99}), gpu_budget("blue", {"total": 9}, {"Team": "blue"})]
    host = node("n", {f"a.b/{name}": 4 for name in RATES})
    cluster = cluster_with(namespace("acme", {"Team": "blue"}), host, *classes, *budgets, usage_labels=("Team",))
    for name in RATES:
        cluster.create(gpu_claim(name, name, 2, namespace="acme"))
    cluster.wait(10 * HOUR)
    cluster.delete("GPUClaim", "acme/euro")
    cluster.settle()
    return cluster


def usage(cluster, flags, output=None):
    return printed(usage_report(from_records(cluster, flags)[0], output), output)


def test_currencies_are_never_added_together(cluster):
    result = usage(cluster, "--cost --by namespace")
    assert result.rows == [
        "NAMESPACE GPU-HOURS COST CURRENCY",
        "acme 20.00 - -",
        "acme 20.00 50.00 EUR",
        "acme 20.00 2.50 USD",
    ]
    assert result.err.endswith("which cost 50.00 EUR and 2.50 USD.\n")
    assert usage_report(from_records(cluster, "--cost")[0], "json").data["costs"] == {"EUR": "50.00", "USD": "2.50"}


def test_without_the_flag_the_columns_and_keys_are_those_of_the_release(cluster):
    assert usage(cluster, "--by namespace").rows == ["NAMESPACE GPU-HOURS", "acme 60.00"]
    assert usage(cluster, "", "csv").rows[0] == "namespace,class,gpu_hours,from,to"
    assert usage(cluster, "--cost", "csv").rows[0] == "namespace,class,gpu_hours,from,to,gpu_seconds,cost,currency"
    data = usage_report(from_records(cluster)[0], "json").data
    assert ([*data], [*data["items"][0]]) == (["from", "to", "gpuHours", "items"], ["namespace", "class", "gpuHours"])


def test_a_hold_is_in_the_row_of_each_of_its_budgets_and_in_the_total_once(cluster):
    result = usage(cluster, "--by budget")
    assert (result.rows[1:], result.err.split()[0]) == (["all 60.00", "blue 60.00"], "60.00")


def test_a_record_keeps_its_label_and_a_live_hold_has_its_namespaces(cluster):
    cluster.patch("Namespace", "acme", {"metadata": {"labels": {"Team": "red"}}})
    assert usage(cluster, "--by Label=Team").rows[1:] == ["blue 20.00", "red 40.00"]
    assert from_records(cluster, "--by label:Team")[1] == []
    assert "binder_usage_labels" in from_records(cluster, "--by label:team")[1][0]


def test_a_tenant_gets_the_same_statement_also_when_the_binder_is_down_over_a_months_end(cluster):
    cluster.now += 40 * 24 * HOUR
    for flags in "--statement", "--statement --month 2030-01":
        rows = list(from_account(cluster, "acme", flags).rows())
        assert (rows, len(rows) > 1) == (list(from_records(cluster, flags)[0].rows()), True)


@pytest.mark.parametrize("flags", ["--by claim", "--by budget", "--month 2029-11", "--from 2030-01-01T01:00Z"])
def test_what_an_account_cannot_tell_is_refused(cluster, flags):
    with pytest.raises(CommandError, match="Only administrators"):
        from_account(cluster, "acme", flags)


def test_swept_records_count_in_a_whole_month_and_are_warned_of_in_a_part(cluster):
    (record,) = cluster.all("GPUUsageRecord")
    line = {"month": "2030-01", "className": "euro", "type": "Held", "unitSeconds": 20 * 3600}
    cluster.patch("GPUAccount", "acme/gpuhold", {"swept": {"usage": [line]}})
    cluster.delete("GPUUsageRecord", record["metadata"]["name"])
    assert usage(cluster, "--by claim").rows[1] == "acme (swept) 20.00"
    assert from_records(cluster)[1] == []
    assert "usage of acme may be missing" in from_records(cluster, "--from 2030-01-01T01:00Z")[1][0]


def test_a_statement_adds_up_with_its_rounding():
    tally = Tally(Window(START, START + HOUR), STATEMENT_GROUPINGS, with_cost=True)
    for name in "ab":
        tally.add(Usage("acme", "c", "u", name, 1, START, START + HOUR, price="0.125", currency="EUR"))
    assert printed(statement(tally, "acme", START + HOUR)).rows[-5:] == [
        "a Held 0.125 3600 1.00 0.13 EUR",
        "b Held 0.125 3600 1.00 0.13 EUR",
        "",
        "Rounding: -0.01 EUR",
        "Total: 0.25 EUR for 2.00 GPU-hours",
    ]


@pytest.mark.parametrize(
    ("amount", "shown"), [("0", "0.00"), ("1.005", "1.01"), ("1/3", "0.33"), ("1e30", f"{10**30}.00")]
)
def test_money_is_rounded_exactly(amount, shown):
    assert str(to_the_cent(Fraction(amount))) == shown
