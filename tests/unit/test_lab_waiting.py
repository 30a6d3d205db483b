import re

import pytest

from lab.waiting import eventually


@pytest.mark.parametrize("nothing", [False, None, [], {}, "", 0], ids=repr)
def test_a_check_that_keeps_returning_nothing_fails(nothing):
    with pytest.raises(AssertionError, match=re.escape(f"still returns {nothing!r}")):
        eventually(lambda: nothing, timeout=0)


def test_a_check_is_repeated_until_it_returns_something():
    answers = iter([{}, {"pods": None}, {"pods": []}, {"pods": ["a"]}])
    assert eventually(lambda: next(answers)["pods"]) == ["a"]
