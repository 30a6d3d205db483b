"""A short soak, and proof that it notices bugs."""

import logging

import pytest

from gpuhold.binder import writer
from gpuhold.rules.cache.cache import Cache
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


@pytest.mark.parametrize(
    ("plant", "complaint"),
    [
        (book_nothing, "is promised|is exceeded"),
        (take_silence_for_a_refusal, "is promised|is exceeded|lost its node"),
        (move_claims_under_their_pods, "lost its node|without its claims"),
        (skip_the_usage_record, "holds, records"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, plant, complaint):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        [run(seed, STEPS) for seed in range(60)]
