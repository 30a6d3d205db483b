"""Bugs that are put into the rules on purpose, to show that the soak notices them."""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from gpuhold.api.catalog import GPUClass
from gpuhold.api.claims import Claim
from gpuhold.api.lifetimes import Lifetime
from gpuhold.api.maintenance import Maintenance
from gpuhold.api.pod_status import PodStatus
from gpuhold.api.usage import Price
from gpuhold.binder import writer
from gpuhold.kube.clock import Clock
from gpuhold.rules.cache import cache, future_room, node_marks, serving, spot_review
from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.cache.earmarks import Earmarks
from gpuhold.rules.cache.reactions import carriers
from gpuhold.rules.cache.serving import Serving
from gpuhold.rules.cache.view import View
from gpuhold.rules.engine import waiting_writes
from gpuhold.rules.fit import clearing, earmark_filter, lifetimes
from gpuhold.rules.fit import collecting as closeness
from gpuhold.rules.fit.blocks import BlocksFit
from gpuhold.rules.fit.demand import demand_of
from gpuhold.rules.fit.search import find_node
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.output.writes import Outcome
from gpuhold.rules.reports import budgets as budgets_report
from gpuhold.rules.reports import metering, pods_with_shares
from gpuhold.rules.reports import node_marks as marks_report
from gpuhold.rules.steps import (
    bill_on_demand_pods,
    book_reservations,
    close_periods,
    earmark_for_orders,
    expire_claims,
    make_room,
    ungate_spot_pods,
)
from gpuhold.rules.steps.order_blocks import _Batch
from gpuhold.rules.steps.shared import block_ends, claim_writes, collecting, waiting_orders
from gpuhold.rules.steps.shared.claim_writes import end_hold
from gpuhold.rules.steps.shared.plan import NOTHING
from soak.run import run

STEPS, SEEDS = 300, 200


class Plant(NamedTuple):
    apply: Callable
    scene: str
    complaint: str


PLANTS = []


def plant(scene, complaint):
    def register(function):
        PLANTS.append(Plant(function, scene, complaint))
        return function

    return register


def first_catch(plant):
    """The first complaint of the sort that this bug should cause, or None."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        plant.apply(monkeypatch)
        for seed in range(SEEDS):
            try:
                run(plant.scene, seed, STEPS)
            except AssertionError as error:
                if re.search(plant.complaint, str(error)):
                    return str(error)
    return None


@plant("rush", "is promised|is exceeded|lost its node")
def take_silence_for_a_refusal(monkeypatch):
    real = writer._outcome_of
    monkeypatch.setattr(writer, "_outcome_of", lambda write, error: real(write, error) or Outcome.REFUSED)


@plant("pins", "lost its node|without its claims")
def move_claims_under_their_pods(monkeypatch):
    monkeypatch.setattr(View, "is_pinned", lambda self, claim: False)


@plant("pins", "holds, records")
def skip_the_usage_record(monkeypatch):
    monkeypatch.setattr(View, "is_recorded", lambda self, claim: True)


@plant("rush", "is promised|is exceeded")
def book_nothing(monkeypatch):
    monkeypatch.setattr(Cache, "book", lambda self, key, booking: None)


@plant("cards", "cards, and . are sold")
def forget_renames(monkeypatch):
    monkeypatch.setattr(View, "renamed_units", lambda self, node, resource: 0)


@plant("cards", "sold as other hardware")
def ignore_hardware(monkeypatch):
    monkeypatch.setattr(Serving, "other_hardware", lambda *_: [])


@plant("pins", "at the wrong time")
def trust_the_machines_clock(monkeypatch):
    monkeypatch.setattr(Clock, "observe", lambda *_: None)


@plant("pins", "ran after the bill's end")
def bill_to_the_first_containers_end(monkeypatch):
    ends = lambda status, *_: min(filter(None, (each.finished_at for each in status.container_statuses)), default=None)  # noqa: E731
    monkeypatch.setattr(PodStatus, "finished_at", ends)


@plant("shares", "were handed on")
def hand_over_at_once(monkeypatch):
    monkeypatch.setattr(waiting_writes, "handovers_of", lambda *_: [])


@plant("shares", "stays on units")
def spare_trespassers(monkeypatch):
    monkeypatch.setattr(pods_with_shares, "is_trespassing", lambda *_: False)


@plant("shares", "is deleted, but had room")
def delete_any_pod(monkeypatch):
    monkeypatch.setattr(pods_with_shares, "is_trespassing", lambda *_: True)


@plant("shares", "fails with OutOf")
def change_shares_in_place(monkeypatch):
    monkeypatch.setattr(marks_report, "_may_get_pods", lambda *_: False)


@plant("shares", "has the shares")
def offer_held_units(monkeypatch):
    monkeypatch.setattr(node_marks, "_free_units", lambda view, node, _, resource: view.supply.served(node, resource))


@plant("shares", "only a part of its blocks")
def grant_what_is_bound(monkeypatch):
    real = _Batch.plan
    monkeypatch.setattr(_Batch, "plan", lambda self: self._grant() if self._bound else real(self))


@plant("shares", "was never granted")
def bill_ungranted_blocks(monkeypatch):
    monkeypatch.setattr(block_ends, "replace", lambda status, recorded_hold=None, **more: replace(status, **more))


@plant("shares", "is billed .*, and not")
def bill_from_the_attachment(monkeypatch):
    real = bill_on_demand_pods._start
    monkeypatch.setattr(
        bill_on_demand_pods, "_start", lambda context, pod, claim: real(context, replace(pod, scheduled_at=None), claim)
    )


@plant("shares", "ran after the bill of its blocks")
def bill_blocks_until_their_deletion(monkeypatch):
    monkeypatch.setattr(block_ends, "end_hold", lambda context, block, _: end_hold(context, block, block.deleted))


@plant("shares", "is exceeded")
def count_pods_only_on_their_node(monkeypatch):
    for module in (carriers, cache):
        monkeypatch.setattr(module, "count_against_budgets", lambda *_: None)


@plant("shares", "waits although it fits")
def never_wake_a_reservation(monkeypatch):
    monkeypatch.setattr(BlocksFit, "is_met", lambda *_: False)


@plant("time", "nobody asked for")
def end_a_minute_early(monkeypatch):
    real = Lifetime.end
    monkeypatch.setattr(Lifetime, "end", lambda *args: (end := real(*args)) and end - timedelta(minutes=1))


@plant("time", "outlasts its end")
def set_no_timer_for_an_end(monkeypatch):
    monkeypatch.setattr(expire_claims, "warn_of_the_end", lambda *_: NOTHING)


@plant("time", "is not extended")
def refuse_every_extension(monkeypatch):
    monkeypatch.setattr(lifetimes, "_crosses_a_booking", lambda *_: lifetimes.Refusal(lifetimes.Reason.BOOKED, "no"))


@plant("time", "that are booked")
def sell_booked_units(monkeypatch):
    monkeypatch.setattr(future_room.Timeline, "room_beside_bookings", lambda *_, **__: None)
    monkeypatch.setattr("gpuhold.rules.fit.search.without_booked_nodes", lambda view, demand, name, nodes: nodes)


@plant("time", "is not told of its risk")
def keep_bookings_on_failed_nodes(monkeypatch):
    monkeypatch.setattr(book_reservations, "booked_units_left", lambda *_: 1000)


@plant("time", "outlasts its use")
def bill_the_downtime_past_an_end(monkeypatch):
    for module in (claim_writes, expire_claims):
        monkeypatch.setattr(module, "billed_until", lambda context, claim, moment: moment)


@plant("time", "at the wrong price|the account of")
def charge_on_demand_like_a_hold(monkeypatch):
    real = Price.rate
    monkeypatch.setattr(Price, "rate", lambda self, _: real(self, "Held"))


@plant("time", "no record of the last period")
def sleep_through_midnight(monkeypatch):
    monkeypatch.setattr(close_periods, "next_period", lambda now, _: now + timedelta(days=3))


@plant("time", "the account of")
def leave_open_holds_out_of_accounts(monkeypatch):
    monkeypatch.setattr(metering, "_unrecorded", lambda *_: ())


@plant("time", "miscounts its hours")
def never_run_out_of_hours(monkeypatch):
    monkeypatch.setattr(budgets_report, "runs_out_at", lambda *_: None)


@plant("time", "a stopped budget allows")
def ignore_stopped_budgets(monkeypatch):
    monkeypatch.setattr(View, "stopping_budgets", lambda *_: [])


@plant("spot", "waits for ever behind spot pods")
def leave_spot_pods_to_the_scheduler(monkeypatch):
    monkeypatch.setattr(spot_review._Review, "_victims", lambda _: ())


@plant("spot", "nobody has waited for it")
def delete_spot_pods_at_once(monkeypatch):
    monkeypatch.setattr(spot_review, "PATIENCE", timedelta(seconds=1))


@plant("spot", "stays under a PodDisruptionBudget")
def overlook_disruption_budgets(monkeypatch):
    monkeypatch.setattr(View, "disruption_budget_of", lambda *_: None)


@plant("spot", "stays gated")
def never_ungate_spot_pods(monkeypatch):
    monkeypatch.setattr(ungate_spot_pods._SpotPod, "_place", lambda _: NOTHING)


@plant("spot", "is billed .*, and not")
def bill_spot_as_on_demand(monkeypatch):
    monkeypatch.setattr(Claim, "usage_type", property(lambda claim: "OnDemand" if claim.origin else "Held"))


@plant("line", "is given a node under maintenance")
def place_holds_during_a_maintenance(monkeypatch):
    monkeypatch.setattr(serving, "_maintained", lambda *_: None)


@plant("line", "is Lost during a maintenance")
def lose_holds_during_a_maintenance(monkeypatch):
    monkeypatch.setattr(Maintenance, "is_over", lambda *_: True)


@plant("line", "is given earmarked units")
def sell_earmarked_units(monkeypatch):
    monkeypatch.setattr(earmark_filter, "units_kept_from", lambda *_: 0)


@plant("line", "has the shares")
def offer_earmarked_units_on_demand(monkeypatch):
    monkeypatch.setattr(node_marks, "_kept_from_the_scheduler", lambda *_: 0)


@plant("line", "is passed over")
def never_collect(monkeypatch):
    monkeypatch.setattr(collecting, "closest_nodes", lambda *_: None)


@plant("line", "starves")
def starve_large_pods(monkeypatch):
    real = earmark_for_orders.new_orders
    monkeypatch.setattr(earmark_for_orders, "new_orders", lambda context: [] if context.consumers else real(context))


@plant("line", "collects before its time")
def collect_at_once(monkeypatch):
    monkeypatch.setattr(GPUClass, "earmark_after", timedelta(0))


@plant("line", "waits for a budget")
def collect_beyond_a_budget(monkeypatch):
    monkeypatch.setattr(waiting_orders, "overruns", lambda *_: iter(()))


@plant("line", "all collect units")
def let_everybody_collect(monkeypatch):
    monkeypatch.setattr(Earmarks, "collectors", lambda *_: [])


@plant("line", "can never fit")
def collect_on_small_nodes(monkeypatch):
    real = closeness._shortage
    monkeypatch.setattr(closeness, "_shortage", lambda *args: 99 if real(*args) is None else real(*args))


@plant("line", "would make room")
def never_make_room(monkeypatch):
    monkeypatch.setattr(clearing, "_movable_sets", lambda *_: [])


@plant("line", "its class forbids it")
def make_room_in_any_class(monkeypatch):
    monkeypatch.setattr(GPUClass, "makes_room", True)


@plant("line", "where its pod wants to run")
def move_claims_of_choosy_pods(monkeypatch):
    monkeypatch.setattr(claim_writes, "runs_anywhere", lambda *_: True)


@plant("line", "back and forth")
def begin_clearings_that_cannot_be_finished(monkeypatch):
    def move_any(view, demand, begun_on=""):
        for node in view.nodes:
            for claims in clearing._movable_sets(view, node):
                if target := find_node(Trial(view), demand_of(view, claims, leaving=frozenset([node]))):
                    return clearing.Clearing(node, [clearing.Move(claims, target)])
        return None

    monkeypatch.setattr(make_room, "find_clearing", move_any)
