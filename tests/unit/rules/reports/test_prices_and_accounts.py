"""Prices, usage periods, budgets' hours, and what a tenant's account shows."""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import msgspec
import pytest

from gpuhold.api.usage import GPUHours, Meter, UsageRecord, decode_account
from gpuhold.cli.billing.reports import usage_report
from gpuhold.rules.cache.usage_totals import with_swept
from gpuhold.rules.reports.metering import read_usage, runs_out_at
from lab.objects import gpu_budget, gpu_claim, gpu_class, gpu_reservation, namespace, node
from lab.paper_bills import from_account, from_records
from lab.paper_cluster import START, PaperCluster, cluster_with, stamp
from lab.paper_shares import on_demand_cluster

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
PRICE = {"currency": "EUR", "perHour": "2.50", "onDemandPerHour": "4"}
FEBRUARY, MARCH = "2030-02-01T00:00:00Z", "2030-03-01T00:00:00Z"


def priced(*bodies, **config):
    return cluster_with(node("n", 8), gpu_class("l40s", price=PRICE), *bodies, **config)


def budget(name="b", limits=None, **terms):
    body = gpu_budget(name, limits or {})
    return body | {"spec": body["spec"] | terms}


def reprice(cluster, per_hour):
    cluster.patch("GPUClass", "l40s", {"spec": {"price": {"perHour": per_hour}}})


def records(cluster, *fields):
    return [tuple(each["spec"].get(field) for field in fields) for each in cluster.all("GPUUsageRecord")]


def account(cluster, name="default"):
    return cluster.find("GPUAccount", f"{name}/gpuhold")["status"]


def total_now(cluster):
    """The unit-seconds and the running units that an account would be written with."""
    meter = read_usage(cluster.view, cluster.view.usage_totals, "default", cluster.now).meter("Total")
    return meter.unit_seconds, meter.running_units


def test_a_hold_keeps_the_price_of_its_start_and_its_record_has_the_listed_labels():
    team = namespace("team", {"cost-centre": "7", "secret": "x"})
    cluster = priced(team, gpu_claim("c", "l40s", namespace="team"), usage_labels=("cost-centre", "absent"))
    reprice(cluster, "9")
    cluster.wait(40 * DAY)
    cluster.delete("GPUClaim", "team/c")
    cluster.wait()
    assert records(cluster, "type", "price", "currency", "labels") == [("Held", "2.50", "EUR", {"cost-centre": "7"})]


def test_an_on_demand_pod_has_the_on_demand_price():
    cluster = on_demand_cluster(gpu_class("l40s", price=PRICE))
    cluster.launch("p", "n0")
    cluster.finish("p")
    cluster.pass_time()
    assert records(cluster, "type", "price") == [("OnDemand", "4")]


def test_an_open_hold_leaves_a_record_at_each_boundary_and_takes_the_new_price_from_there():
    cluster = priced(gpu_claim("c", "l40s"), usage_period="month")
    since = cluster.status("c")["heldSince"]
    reprice(cluster, "3")
    cluster.wait(60 * DAY)
    assert records(cluster, "from", "until", "price") == [(since, FEBRUARY, "2.50"), (FEBRUARY, MARCH, "3")]
    assert (cluster.status("c")["heldSince"], "closedPeriod" in cluster.status("c")) == (since, False)


@pytest.mark.parametrize("crash_after", range(8))
def test_a_hold_that_ended_during_downtime_across_two_boundaries_is_split_without_gap_or_overlap(crash_after):
    cluster = priced(gpu_claim("c", "l40s"), usage_period="month")
    since = cluster.status("c")["heldSince"]
    cluster.now += 60 * DAY
    cluster.delete("GPUClaim", "c")
    deleted, cluster.now = stamp(cluster.now), cluster.now + 40 * DAY
    cluster.restart()
    for _ in range(crash_after):
        for write in cluster.step():
            cluster.send(write)
    cluster.restart()
    cluster.wait()
    assert records(cluster, "from", "until") == [(since, FEBRUARY), (FEBRUARY, MARCH), (MARCH, deleted)]


def test_after_downtime_across_two_boundaries_only_the_present_period_has_the_new_price():
    cluster = priced(gpu_claim("c", "l40s"), usage_period="month")
    cluster.now += 65 * DAY
    reprice(cluster, "9")
    cluster.restart()
    cluster.wait()
    cluster.delete("GPUClaim", "c")
    cluster.wait()
    assert records(cluster, "price") == [("2.50",), ("2.50",), ("9",)]


def test_a_claim_that_is_forced_out_with_a_closed_period_loses_neither_record():
    cluster = priced(gpu_claim("c", "l40s"), usage_period="day")
    cluster.now += DAY
    cluster.restart()
    cluster.send(*cluster.step())
    cluster.patch("GPUClaim", "c", {"metadata": {"finalizers": None, "deletionTimestamp": stamp(cluster.now)}})
    cluster.wait()
    assert sorted(until for _, until in records(cluster, "from", "until"))[0] == "2030-01-02T00:00:00Z"
    assert len(cluster.usage()) == 2


def test_an_account_changes_only_when_a_hold_does_or_a_month_begins():
    cluster = priced(namespace("other"), gpu_claim("c", "l40s", 2))
    cluster.wait(HOUR)
    assert [each["metadata"]["namespace"] for each in cluster.all("GPUAccount")] == ["default"]
    assert cluster.wait(20 * DAY) == []
    cluster.restart()
    assert cluster.wait() == []
    assert len(cluster.wait(20 * DAY)) == 1
    january, february = account(cluster)["usage"]
    assert (january["cost"], "runningUnits" in january) == ("3719.99", False)
    assert (february["unitSeconds"], february["runningUnits"], account(cluster)["total"]["asOf"]) == (0, 2, FEBRUARY)


def test_of_a_shared_budget_an_account_shows_only_the_limits_and_whether_they_are_reached():
    cluster = priced(namespace("rival"), budget(limits={"total": 7}, gpuHours={"limit": 1000}))
    cluster.wait(HOUR)
    before = json.dumps(account(cluster))
    cluster.add(gpu_claim("secret", "l40s", 6, namespace="rival"))
    cluster.wait(HOUR)
    assert json.dumps(account(cluster)) == before
    cluster.add(gpu_claim("last", "l40s", namespace="rival"))
    cluster.wait(HOUR)
    assert account(cluster)["budgets"][0]["full"] == ["total"]


def test_a_limit_of_one_for_each_namespace_is_full_only_once_it_is_used():
    cluster = priced(budget(limits={"total": 1}, scope="PerNamespace"))
    cluster.wait(HOUR)
    assert not account(cluster)["budgets"][0].get("full")
    cluster.add(gpu_claim("c", "l40s"))
    cluster.wait(HOUR)
    assert account(cluster)["budgets"][0]["full"] == ["total"]


def test_a_budget_for_each_namespace_counts_each_by_itself():
    cluster = priced(namespace("other"), budget(limits={"total": 2}, scope="PerNamespace"))
    cluster.add(gpu_claim("a", "l40s", 2), gpu_claim("b", "l40s", namespace="other"), gpu_claim("c", "l40s"))
    cluster.wait()
    assert (cluster.where("a", "other/b", "c"), cluster.find("GPUBudget", "b")["status"]["used"]) == (
        ["n", "n", "Pending:Budget"],
        {"total": 2},
    )
    cluster.patch("GPUBudget", "b", {"spec": {"scope": "Shared"}})
    cluster.wait()
    assert cluster.find("GPUBudget", "b")["status"]["used"] == {"total": 3}


@pytest.mark.parametrize("scope", ["Shared", "PerNamespace"])
@pytest.mark.parametrize(("period", "next_month"), [("Month", "n"), ("Total", "Pending:OutOfHours")])
def test_hours_run_out_to_the_second_and_come_back_with_the_month(scope, period, next_month):
    hours = budget(gpuHours={"limit": 10, "period": period}, scope=scope, onExhausted="Expire")
    cluster = priced(hours, gpu_claim("c", "l40s", 2))
    since = datetime.fromisoformat(cluster.status("c")["heldSince"])
    cluster.wait(DAY)
    assert cluster.usage() == [("c", stamp(since), stamp(since + 5 * HOUR))]
    cluster.restart()
    cluster.add(gpu_claim("next", "l40s"))
    cluster.wait(DAY)
    assert cluster.where("next") == ["Pending:OutOfHours"]
    cluster.wait(datetime.fromisoformat(FEBRUARY) + HOUR - cluster.now)
    assert cluster.where("next") == [next_month]


def test_deleting_a_namespace_gives_a_shared_budget_no_hours_back():
    cluster = priced(namespace("gone"), budget(gpuHours={"limit": 10}), gpu_claim("c", "l40s", 2, namespace="gone"))
    cluster.wait(6 * HOUR)
    for kind, key in ("GPUClaim", "gone/c"), ("Namespace", "gone"), ("GPUAccount", "gone/gpuhold"):
        cluster.delete(kind, key)
        cluster.wait()
    cluster.restart()
    cluster.wait()
    assert cluster.find("GPUBudget", "b")["status"]["exhausted"]


def sweep(cluster, name, cutoff, *, crash):
    """The sweeper's writes. After a crash the records are in the account and still exist."""
    old = [
        each
        for each in cluster.all("GPUUsageRecord")
        if each["spec"]["namespace"] == name and each["spec"]["until"] < cutoff
    ]
    if found := cluster.find("GPUAccount", f"{name}/gpuhold"):
        typed = [msgspec.convert(each, UsageRecord) for each in old]
        swept = with_swept(decode_account(msgspec.json.encode(found)).swept, typed, cluster.now)
        cluster.patch("GPUAccount", f"{name}/gpuhold", {"swept": json.loads(msgspec.json.encode(swept))})
        for record in [] if crash else swept.records:
            cluster.delete("GPUUsageRecord", record)
        if not crash:
            cluster.patch("GPUAccount", f"{name}/gpuhold", {"swept": {"records": []}})


def months(since, until):
    """Independently of the product: the seconds in each month."""
    while since < until:
        end = min(datetime(since.year + since.month // 12, since.month % 12 + 1, 1, tzinfo=UTC), until)
        yield since, int((end - since).total_seconds())
        since = end


@pytest.mark.parametrize("seed", range(2))
def test_over_a_leap_year_records_accounts_budgets_and_the_plugin_agree_with_a_sum_by_hand(seed):
    chance, cluster = random.Random(seed), PaperCluster(usage_period="month")
    cluster.now = START.replace(year=2031, month=12, day=20)
    tenants, limit = ("a", "b"), {"limit": 10**6, "period": "Total"}
    cluster.add(node("n", 64), gpu_class("l40s", price=PRICE), budget(gpuHours=limit), *map(namespace, tenants))
    prices, holds, written = [(cluster.now, "2.50")], {}, {}
    was_down_at_a_months_end = False
    for step in range(90):
        cluster.wait(timedelta(seconds=chance.randrange(10, 8 * 86400)))
        is_down, open_holds = chance.random() < 0.25, [key for key, hold in holds.items() if not hold[2]]
        if is_down:
            month = cluster.now.month
            cluster.now += timedelta(seconds=chance.randrange(12 * 86400))
            was_down_at_a_months_end |= bool(open_holds) and cluster.now.month != month
        if open_holds and (is_down or chance.random() < 0.3):
            holds[key := chance.choice(open_holds)][2] = cluster.now
            cluster.delete("GPUClaim", key)
        elif not is_down and len(open_holds) < 8:
            tenant, count = chance.choice(tenants), chance.randint(1, 7)
            cluster.add(gpu_claim(f"c{step}", "l40s", count, namespace=tenant))
            holds[f"{tenant}/c{step}"] = [count, cluster.now, None]
        if is_down:
            cluster.now += timedelta(seconds=chance.randrange(86400))
            cluster.restart()
        cluster.wait(timedelta(seconds=5))
        if chance.random() < 0.2:
            prices.append((cluster.now, f"{chance.randint(1, 999) / 100:.2f}"))
            reprice(cluster, prices[-1][1])
        written |= {each["metadata"]["name"]: each["spec"] for each in cluster.all("GPUUsageRecord")}
        sweep(cluster, chance.choice(tenants), stamp(cluster.now - 10 * DAY), crash=chance.random() < 0.3)

        seconds, costs = Counter(), Counter()
        for key, (count, since, until) in holds.items():
            for start, span in months(since, until or cluster.now):
                place = key.partition("/")[0], f"{start:%Y-%m}"
                seconds[place] += count * span
                costs[place] += count * span * Fraction([price for at, price in prices if at <= start][-1])
        assert reading(cluster, cluster.find("GPUBudget", "b")["status"]["hours"]) == seconds.total()
        for tenant in tenants:
            check_account(cluster, tenant, seconds, costs)
        check_plugin(cluster, tenants, seconds, costs)
    recorded = Counter()
    for spec in written.values():
        span = datetime.fromisoformat(spec["until"]) - datetime.fromisoformat(spec["from"])
        recorded[spec["namespace"], spec["from"][:7]] += (
            spec["count"] * int(span.total_seconds()) * Fraction(spec["price"])
        )
    past = [place for place in costs if place[1] < f"{cluster.now:%Y-%m}"]
    assert {place: recorded[place] for place in past} == {place: costs[place] for place in past}
    assert {"2032-02", "2032-12"} <= {month for _, month in past}
    assert was_down_at_a_months_end
    assert len(cluster.all("GPUUsageRecord")) < len(written), "nothing was swept"


def cents(unit_seconds_times_price):
    whole = (unit_seconds_times_price * 100 + 1800) // 3600
    return f"{whole // 100}.{whole % 100:02}"


def reading(cluster, meter, line=None):
    line, since = line or meter, datetime.fromisoformat(meter["asOf"])
    return line["unitSeconds"] + line.get("runningUnits", 0) * int((cluster.now - since).total_seconds())


def check_account(cluster, tenant, seconds, costs):
    status, shown = account(cluster, tenant), Counter()
    assert reading(cluster, status["total"]) == sum(count for (name, _), count in seconds.items() if name == tenant)
    for line in status["usage"]:
        shown[line["month"]] += reading(cluster, status["total"], line) * Fraction(line["price"])
        assert line["cost"] == cents(line["unitSeconds"] * Fraction(line["price"]))
    for month in f"{cluster.now:%Y-%m}", f"{cluster.now.replace(day=1) - DAY:%Y-%m}":
        assert shown[month] == costs[tenant, month]


def check_plugin(cluster, tenants, seconds, costs):
    """`kubectl gpu usage`, as an administrator and as each tenant."""
    for month in f"{cluster.now:%Y-%m}", f"{cluster.now.replace(day=1) - DAY:%Y-%m}":
        flags = f"--cost --by namespace --month {month}"
        expected = [((each,), seconds[each, month], costs[each, month] / 3600) for each in tenants]
        of_records, warnings = from_records(cluster, flags)
        of_accounts = [row for each in tenants for row in from_account(cluster, each, flags).rows()]
        for rows in of_records.rows(), of_accounts:
            assert [(row.group, row.seconds, row.cost) for row in rows] == [each for each in expected if each[1]]
        assert warnings == []
        shown = usage_report(of_records, "json").data
        due = [(seconds[each, month], cents(costs[each, month])) for each in tenants if seconds[each, month]]
        assert [(item["gpuSeconds"], item["cost"]) for item in shown["items"]] == due
        assert shown["costs"].get("EUR", "0.00") == cents(sum(costs[each, month] for each in tenants))


def test_an_account_runs_from_a_grant_that_lands_after_its_blocks_were_reported():
    cluster, grants = priced(), []
    cluster.add(gpu_reservation("team", "l40s", 2))
    for _ in range(2):
        while writes := cluster.step():
            for write in writes:
                if write.summary == "granted":
                    grants.append(write)
                else:
                    cluster.send(write)
        cluster.now += timedelta(seconds=10)
    [grant] = grants
    cluster.send(grant)
    cluster.wait(timedelta(seconds=10))
    assert account(cluster)["total"]["runningUnits"] == 2


def test_blocks_that_are_not_granted_yet_count_for_no_account():
    cluster = priced()
    cluster.add(gpu_reservation("team", "l40s", 2))
    for _ in range(2):
        while writes := cluster.step():
            for write in writes:
                if write.summary != "granted":
                    cluster.send(write)
        cluster.now += HOUR
    assert [each["status"]["phase"] for each in cluster.all("GPUClaim")] == ["Bound"]
    assert total_now(cluster) == (0, 0)


def test_a_hold_counts_once_while_both_its_claim_and_its_record_exist():
    cluster = priced(gpu_claim("c", "l40s"))
    cluster.wait(datetime.fromisoformat(cluster.status("c")["heldSince"]) + HOUR - cluster.now)
    cluster.delete("GPUClaim", "c")
    cluster.step_until(lambda: cluster.all("GPUUsageRecord"))
    assert (bool(cluster.find("GPUClaim", "c")), total_now(cluster)) == (True, (3600, 0))


@pytest.mark.parametrize(("used", "seconds_left"), [(3599, 1), (3600, 0), (3601, 0)])
def test_the_last_second_of_a_budgets_hours_can_be_used(used, seconds_left):
    end = runs_out_at(GPUHours(limit=1), Meter(used, START, 1))
    assert end == START + timedelta(seconds=seconds_left)
