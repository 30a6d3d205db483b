"""Proof that the soak notices bugs in on-demand mode. Each names a seed that finds it early, to spare the search."""

import logging

import pytest
from msgspec.structs import replace

from gpuhold.rules.cache import cache, node_marks
from gpuhold.rules.cache.reactions import carriers
from gpuhold.rules.engine import waiting_writes
from gpuhold.rules.fit.blocks import BlocksFit
from gpuhold.rules.reports import node_marks as marks_report
from gpuhold.rules.reports import pods_with_shares
from gpuhold.rules.steps import bill_on_demand_pods
from gpuhold.rules.steps.order_blocks import _Batch
from gpuhold.rules.steps.shared import block_ends
from gpuhold.rules.steps.shared.claim_writes import end_hold

STEPS = 150


@pytest.fixture(autouse=True)
def _quiet():
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


def hand_over_at_once(monkeypatch):
    monkeypatch.setattr(waiting_writes, "handovers_of", lambda *_: [])


def spare_trespassers(monkeypatch):
    monkeypatch.setattr(pods_with_shares, "is_trespassing", lambda *_: False)


def delete_any_pod(monkeypatch):
    monkeypatch.setattr(pods_with_shares, "is_trespassing", lambda *_: True)


def change_shares_in_place(monkeypatch):
    monkeypatch.setattr(marks_report, "_may_get_pods", lambda *_: False)


def offer_held_units(monkeypatch):
    monkeypatch.setattr(node_marks, "_free_units", lambda view, node, _, resource: view.supply.served(node, resource))


def grant_what_is_bound(monkeypatch):
    real = _Batch.plan
    monkeypatch.setattr(_Batch, "plan", lambda self: self._grant() if self._bound else real(self))


def bill_ungranted_blocks(monkeypatch):
    monkeypatch.setattr(block_ends, "replace", lambda status, recorded_hold=None, **more: replace(status, **more))


def bill_from_the_attachment(monkeypatch):
    real = bill_on_demand_pods._start
    monkeypatch.setattr(
        bill_on_demand_pods, "_start", lambda context, pod, claim: real(context, replace(pod, scheduled_at=None), claim)
    )


def bill_blocks_until_their_deletion(monkeypatch):
    monkeypatch.setattr(block_ends, "end_hold", lambda context, block, _: end_hold(context, block, block.deleted))


def count_pods_only_on_their_node(monkeypatch):
    for module in (carriers, cache):
        monkeypatch.setattr(module, "count_against_budgets", lambda *_: None)


def never_wake_a_reservation(monkeypatch):
    monkeypatch.setattr(BlocksFit, "is_met", lambda *_: False)


PLANTS = [
    (hand_over_at_once, "were handed on", 3),
    (spare_trespassers, "stays on units", 3),
    (delete_any_pod, "is deleted, but had room", 3),
    (change_shares_in_place, "fails with OutOf", 3),
    (offer_held_units, "has the shares", 7),
    (grant_what_is_bound, "only a part of its blocks", 3),
    (bill_ungranted_blocks, "was never granted", 3),
    (bill_from_the_attachment, "is billed .*, and not", 3),
    (bill_blocks_until_their_deletion, "ran after the bill of its blocks", 3),
    (count_pods_only_on_their_node, "is exceeded", 3),
    (never_wake_a_reservation, "waits although it fits", 3),
]
