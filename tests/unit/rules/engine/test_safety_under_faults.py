"""A short soak, and proof that it notices bugs. `make soak ARGS=--plants` also tries those that take long to find."""

import logging

import pytest

from soak.plants import PLANTS, first_catch
from soak.run import SCENES, run

STEPS = 300
SLOW = {"line", "all"}
# Most seeds find these, so a change to the rules does not make the search long.
QUICK = {"book_nothing"}


@pytest.fixture(autouse=True)
def _quiet():
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize(
    ("seed", "scene"), [pytest.param(*each, marks=[pytest.mark.slow] * (each[1] in SLOW)) for each in enumerate(SCENES)]
)
def test_no_invariant_breaks(seed, scene):
    assert run(scene, seed, STEPS)["bound"] > 0


@pytest.mark.parametrize("name", sorted(QUICK))
def test_a_planted_bug_is_caught(name):
    (plant,) = (each for each in PLANTS if each.apply.__name__ == name)
    assert first_catch(plant)
