"""A short soak, and proof that it notices bugs."""

import logging

import pytest

from gpuhold.api.pod_status import PodStatus
from gpuhold.binder import writer
from gpuhold.kube.clock import Clock
from gpuhold.rules.cache.cache import Cache
from gpuhold.rules.cache.serving import Serving
from gpuhold.rules.cache.view import View
from gpuhold.rules.output.writes import Outcome
from soak.run import run

STEPS = 400


@pytest.fixture(autouse=True)
def _quiet():
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize("seed", range(6))
def test_no_invariant_breaks(seed):
    assert run(seed, STEPS)["bound"] > 0


def take_silence_for_a_refusal(monkeypatch):
    real = writer._outcome_of
    monkeypatch.setattr(writer, "_outcome_of", lambda write, error: real(write, error) or Outcome.REFUSED)


def move_claims_under_their_pods(monkeypatch):
    monkeypatch.setattr(View, "is_pinned", lambda self, claim: False)


def skip_the_usage_record(monkeypatch):
    monkeypatch.setattr(View, "is_recorded", lambda self, claim: True)


def book_nothing(monkeypatch):
    monkeypatch.setattr(Cache, "book", lambda self, key, booking: None)


def forget_renames(monkeypatch):
    monkeypatch.setattr(View, "renamed_units", lambda self, node, resource: 0)


def ignore_hardware(monkeypatch):
    monkeypatch.setattr(Serving, "other_hardware", lambda *_: [])


def trust_the_machines_clock(monkeypatch):
    monkeypatch.setattr(Clock, "observe", lambda *_: None)


def bill_to_the_first_containers_end(monkeypatch):
    ends = lambda status, *_: min(filter(None, (each.finished_at for each in status.container_statuses)), default=None)  # noqa: E731
    monkeypatch.setattr(PodStatus, "finished_at", ends)


@pytest.mark.parametrize(
    ("plant", "complaint"),
    [
        (book_nothing, "is promised|is exceeded"),
        (take_silence_for_a_refusal, "is promised|is exceeded|lost its node"),
        (move_claims_under_their_pods, "lost its node|without its claims"),
        (skip_the_usage_record, "holds, records"),
        (trust_the_machines_clock, "at the wrong time"),
        (bill_to_the_first_containers_end, "ran after the bill's end"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, plant, complaint):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        [run(seed, STEPS) for seed in range(60)]


@pytest.mark.parametrize(
    ("plant", "complaint"), [(forget_renames, "cards, and . are sold"), (ignore_hardware, "sold as other hardware")]
)
def test_a_planted_bug_is_caught_on_physical_cards(monkeypatch, plant, complaint):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        [run(seed, STEPS) for seed in range(1, 120, 4)]
