"""Bugs that are put into a real binder on purpose, to show that the watcher notices them.

`python -m chaos.plants NAME FLAGS...` is gpu-binder with the bug of that name.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import pytest

from chaos import at_rest
from gpuhold.api import usage
from gpuhold.binder.main import main
from gpuhold.rules.cache import node_marks
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit import order_checks
from gpuhold.rules.output.writes import patch
from gpuhold.rules.reports import node_marks as marks_report
from gpuhold.rules.steps import bill_on_demand_pods, pipeline, ungate_on_demand_pods
from gpuhold.rules.steps.order_blocks import _Batch
from soak import plants as of_the_soak


class Plant(NamedTuple):
    apply: Callable
    # Words that the watcher must say, each in some complaint.
    complaints: tuple[str, ...]
    # For a bug that shows only once the churn has stopped: the check that finds it.
    check: Callable | None


PLANTS = {}


def plant(*complaints, check=None):
    def register(function):
        PLANTS[function.__name__] = Plant(function, complaints, check)
        return function

    return register


plant("a block has left")(of_the_soak.hand_over_at_once)
plant("is deleted, but had room")(of_the_soak.delete_any_pod)
plant("ends before its time")(of_the_soak.end_a_minute_early)
plant("that are booked")(of_the_soak.sell_booked_units)


@plant("that are earmarked")
def sell_earmarked_units(monkeypatch):
    monkeypatch.setattr(View, "earmarks_on", lambda *_: [])


@plant("is published as 0")
def withdraw_shares_with_a_zero(monkeypatch):
    real = marks_report._patch

    def with_zeros(node, shares, annotations):
        return real(node, {share: units or "0" for share, units in shares.items()}, annotations)

    monkeypatch.setattr(marks_report, "_patch", with_zeros)


@plant("has blocks for")
def offer_a_held_unit_too_many(monkeypatch):
    real = node_marks._held_shares
    monkeypatch.setattr(node_marks, "_held_shares", lambda *args: {name: n + 1 for name, n in real(*args).items()})


@plant("only a part of its blocks")
def grant_blocks_one_by_one(monkeypatch):
    real = _Batch.plan

    def plan(self):
        self._unplaced = min(self._unplaced, 1 - len(self._bound))
        return real(self)

    monkeypatch.setattr(_Batch, "plan", plan)


@plant("was never granted")
def bill_a_batch_that_is_given_up(monkeypatch):
    of_the_soak.bill_ungranted_blocks(monkeypatch)
    monkeypatch.setattr(_Batch, "_grant", lambda self: self._delete(self._bound))


@plant("could end unbilled")
def ungate_without_the_finalizer(monkeypatch):
    ungate = lambda pod: patch(pod, {"spec": {"schedulingGates": None}}, "ungated pod")  # noqa: E731
    monkeypatch.setattr(ungate_on_demand_pods, "ungate", ungate)


@plant("is billed as OnDemand, not Spot")
def bill_spot_as_on_demand(monkeypatch):
    monkeypatch.setattr(usage, "SPOT", usage.ON_DEMAND)


@plant("has sold")
def let_on_demand_pods_run_on_held_units(monkeypatch):
    of_the_soak.offer_held_units(monkeypatch)
    of_the_soak.spare_trespassers(monkeypatch)
    monkeypatch.setattr(bill_on_demand_pods, "is_trespassing", lambda *_: False)
    monkeypatch.setattr(bill_on_demand_pods, "_has_room", lambda *_: True)


@plant("exceeded by a bind", "exceeded by an ungating", "exceeded by a booking")
def ignore_the_limits_of_budgets(monkeypatch):
    monkeypatch.setattr(order_checks, "overruns", lambda *_: iter(()))


plant(", and not ", check=at_rest.shares_equal_a_recount)(of_the_soak.offer_held_units)


@plant("that are not their own", check=at_rest.no_pod_stays_on_units_of_others)
def leave_pods_on_units_of_others(monkeypatch):
    let_on_demand_pods_run_on_held_units(monkeypatch)
    offer_a_held_unit_too_many(monkeypatch)


@plant("outlasts its end", check=at_rest.nothing_outlasts_its_end)
def never_expire_a_claim(monkeypatch):
    _skip(monkeypatch, "STEPS", pipeline.expire_claims)


@plant(" blocks", check=at_rest.every_reservation_has_its_blocks)
def never_order_blocks(monkeypatch):
    _skip(monkeypatch, "RESERVATION_STEPS", pipeline.order_blocks)


@plant("waits although there is room", check=at_rest.every_pod_with_room_has_a_node)
def never_ungate_a_spot_pod(monkeypatch):
    _skip(monkeypatch, "STEPS", pipeline.ungate_spot_pods)


def _skip(monkeypatch, steps, step):
    monkeypatch.setattr(pipeline, steps, tuple(each for each in getattr(pipeline, steps) if each is not step))


if __name__ == "__main__":
    PLANTS[sys.argv[1]].apply(pytest.MonkeyPatch())
    sys.exit(main(sys.argv[2:]))
