"""Prices, usage periods, and what accounts and budgets make of the records."""

from collections import Counter
from datetime import timedelta

from soak import facts, terms
from soak.terms import moment


def usage_type(claim):
    return "Spot" if claim["spec"].get("spot") else "OnDemand" if facts.is_template(claim) else "Held"


def price_of(objects, claim):
    price = objects["GPUClass", claim["spec"]["className"]]["spec"].get("price", {})
    special = {"OnDemand": "onDemandPerHour", "Spot": "spotPerHour"}.get(usage_type(claim))
    return price.get(special, price.get("perHour"))


def next_boundary(time, period):
    day = time.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
    return day if period == "day" or day.day == 1 else next_boundary(day, period)


class Money:
    def __init__(self, storm):
        self._storm = storm
        # By claim UID and hold number: the price of each of its periods.
        self._prices = {}

    def claim_written(self, known, planned_at, before, after):
        old, new, period = before.get("status", {}), after["status"], self._storm.config.usage_period
        hold = after["metadata"]["uid"], new.get("holdNumber")
        if new.get("holdNumber") != old.get("holdNumber"):
            self._prices[hold] = [price_of(known, after)]
        elif new.get("billedFrom") != old.get("billedFrom"):
            # A binder that was down for a whole period does not know what the price was at its start.
            is_current = next_boundary(moment(new["billedFrom"]), period) > planned_at
            self._prices[hold].append(price_of(known, after) if is_current else self._prices[hold][-1])

    def check_records(self):
        period = self._storm.config.usage_period
        for hold, records in facts.records_by_hold(self._storm.all("GPUUsageRecord")).items():
            name = records[0]["claim"]
            assert [each.get("price") for each in records] == self._prices[hold], f"{name} is billed at the wrong price"
            for each in records if period != "none" else ():
                boundary = next_boundary(moment(each["from"]), period)
                is_last = each is records[-1]
                assert moment(each["until"]) <= boundary, f"a record of {name} crosses the end of a period"
                assert is_last or moment(each["until"]) == boundary, f"a record of {name} ends within a period"

    def check_at_rest(self):
        storm = self._storm
        used = {space: self._unit_seconds(space) for space in ("a", "b")}
        for space, seconds in used.items():
            status = (storm.find("GPUAccount", f"{space}/gpuhold") or {}).get("status", {})
            passed = self._seconds_since(status["total"]["asOf"]) if status else 0
            shown = Counter()
            for line in status.get("usage", []):
                item = line["month"], line["className"], line["type"], line.get("price")
                shown[item] += line["unitSeconds"] + line.get("runningUnits", 0) * passed
            months = {f"{day:%Y-%m}" for day in (storm.now, storm.now.replace(day=1) - timedelta(days=1))}
            due = Counter({item: count for item, count in seconds.items() if item[0] in months})
            assert +shown == +due, f"the account of {space} shows {shown - due}, and not {due - shown}"
            for budget in terms.budgets_over(storm.stored, space):
                self._check_hours(budget, space, used)
        period = storm.config.usage_period
        for claim in filter(facts.holds, storm.all("GPUClaim")) if period != "none" else ():
            since = moment(claim["status"].get("billedFrom", claim["status"]["heldSince"]))
            assert next_boundary(since, period) > storm.now, f"{facts.key_of(claim)} has no record of the last period"

    def _check_hours(self, budget, space, used):
        if hours := budget["spec"].get("gpuHours"):
            storm, month = self._storm, f"{self._storm.now:%Y-%m}"
            items = (each for other in facts.sharing(storm.stored, budget, space) for each in used[other].items())
            seconds = sum(count for item, count in items if hours["period"] == "Total" or item[0] == month)
            is_exhausted = seconds >= 3600 * hours["limit"]
            assert terms.says_exhausted(storm.stored, budget, space) == is_exhausted, "a budget miscounts its hours"

    def _seconds_since(self, text):
        return int((self._storm.now - moment(text)).total_seconds())

    def _unit_seconds(self, space):
        """By month, class, type and price: up to now."""
        storm, seconds = self._storm, Counter()
        spans = [
            (moment(spec["from"]), moment(spec["until"]), spec, spec["type"], spec.get("price"))
            for spec in (each["spec"] for each in storm.all("GPUUsageRecord"))
            if spec["namespace"] == space
        ]
        for claim in filter(facts.holds, storm.all("GPUClaim")):
            if claim["metadata"]["namespace"] == space:
                status = claim["status"]
                price = self._prices[claim["metadata"]["uid"], status["holdNumber"]][-1]
                since = moment(status.get("billedFrom", status["heldSince"]))
                spans.append((since, storm.now.replace(microsecond=0), claim["spec"], usage_type(claim), price))
        for since, until, spec, kind, price in spans:
            start = since
            while start < until:
                end = min(next_boundary(start, "month"), until)
                item = f"{start:%Y-%m}", spec["className"], kind, price
                seconds[item] += spec["count"] * int((end - start).total_seconds())
                start = end
        return seconds
