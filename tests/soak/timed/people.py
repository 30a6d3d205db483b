"""Tenants whose holds end and who book for later, and a hoster who changes prices and budgets' terms."""

from datetime import timedelta

from lab import objects
from lab.paper_cluster import START, stamp
from soak import facts, terms
from soak.on_demand.people import PeopleOnDemand
from soak.people import SPACES
from soak.timed.money import next_boundary

_SECONDS = [20, 200, 600, 600, 1800]
_END_FIELDS = ("endAt", "duration", "idleTimeout")


class PeopleWithTime(PeopleOnDemand):
    def __init__(self, storm):
        storm.now = START + timedelta(days=31, minutes=-storm.random.choice([1, 5, 15]))
        storm.reconfigure(usage_period=storm.random.choice(["day", "day", "month", "none"]))
        super().__init__(storm)
        storm.add(objects.gpu_budget("terms", {}, {"team": "x"}))
        storm.patch("GPUBudget", "terms", {"spec": {"maxAdvance": "3600s"}})
        self.change_price()
        more = [*[self.book] * 4, *[self.change_end] * 5, self.change_price, self.change_terms, self.clear_expired]
        self._in_outages += more
        self._before_a_rush += [self.book, self.change_end]
        self.actions += [*more, self.clear_expired, *[self.go_to_a_moment] * 3]

    def book(self):
        start = self._storm.now + timedelta(seconds=self._pick([10, 400, 700, 700, 1300, 4000]))
        order = self._pick(self.ordered_classes), self._pick([1, 2, 2]), self._pick([1, 2, 3])
        end = self._an_end(self._pick(_END_FIELDS[:2]), start)
        name, home = f"later{self._pick('01')}", self._pick(SPACES)
        self._add_if_new(objects.gpu_reservation(name, *order, namespace=home, startAt=stamp(start), **end))

    def change_end(self):
        """Past the webhook, which fails open, but not past the schema."""
        storm = self._storm
        claims = [each for each in storm.all("GPUClaim") if not (facts.reservation_of(each) or facts.is_template(each))]
        if found := self._pick(claims + storm.all("GPUReservation") or [None]):
            start = found["spec"].get("startAt")
            change = self._an_end(self._pick(_END_FIELDS), terms.moment(start) if start else storm.now)
            if self._chance(0.5):
                change = dict.fromkeys(_END_FIELDS if not start or "idleTimeout" not in change else ()) | change
            if not start and self._chance(0.15):
                change = dict.fromkeys(_END_FIELDS)
            storm.patch(found["kind"], facts.key_of(found), {"spec": change})

    def change_price(self):
        price = {"currency": "EUR", "perHour": self._pick(["1", "2.49"]), "onDemandPerHour": self._pick([None, "3.10"])}
        price["spotPerHour"] = self._pick([None, "0.45"])
        self._storm.patch("GPUClass", self._pick(self.ordered_classes), {"spec": {"price": price}})

    def change_terms(self):
        """Mostly they stop nothing, or little would run."""
        spec = dict.fromkeys(["gpuHours", "suspended", "maxDuration"]) | self._pick(
            [
                {},
                {},
                {"suspended": True},
                {"maxDuration": "900s"},
                *[{"gpuHours": {"limit": self._pick([1, 2]), "period": self._pick(["Month", "Total"])}}] * 3,
            ]
        )
        spec |= {"scope": self._pick(["Shared", "PerNamespace"]), "onExhausted": self._pick(["Block", "Expire"])}
        self._storm.patch("GPUBudget", "terms", {"spec": spec})

    def clear_expired(self):
        for found in self._storm.all("GPUClaim") + self._storm.all("GPUReservation"):
            if facts.phase(found) == "Expired":
                self._storm.delete(found["kind"], facts.key_of(found))

    def go_to_a_moment(self):
        """To just before a start, an end or midnight, so that faults strike there; or through it without a binder."""
        storm = self._storm
        orders = storm.all("GPUClaim") + storm.all("GPUReservation")
        moments = [terms.moment(each["spec"].get("startAt")) for each in orders]
        moments += [terms.status_time(each, "expiresAt") for each in orders]
        midnight = next_boundary(storm.now, "day")
        soon = sorted(each for each in [*moments, midnight] if each > storm.now)[0]
        if soon - storm.now > timedelta(hours=1) and self._chance(0.8):
            return
        if self._chance(0.7):
            storm.wait(max(soon - storm.now - timedelta(seconds=self._pick([0.1, 1, 3])), timedelta(0)))
            return
        storm.restart()
        self._pick(self._in_outages)()
        storm.go_on(soon - storm.now + timedelta(seconds=self._pick([1, 400, 400, 400, 90_000])))
        self._pick(self._in_outages)()
        storm.restart()

    def _more_terms(self):
        ends = {}
        for field in self._storm.random.sample(_END_FIELDS, self._pick([0, 1, 1, 1, 2])):
            ends |= self._an_end(field, self._storm.now)
        return super()._more_terms() | ends

    def _an_end(self, field, start):
        seconds = self._pick(_SECONDS)
        return {field: stamp(start + timedelta(seconds=seconds)) if field == "endAt" else f"{seconds}s"}
