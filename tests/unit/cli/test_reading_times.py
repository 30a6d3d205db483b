"""Durations and times as people type them."""

from argparse import ArgumentTypeError
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuhold.api.lifetimes import duration_text, parse_duration, time_text
from gpuhold.cli.times import duration, moment, month, when
from lab.typos import accepted

# A Saturday.
NOW = datetime(2026, 12, 26, 23, 30, 0, 500, tzinfo=UTC)
QUICK = settings(max_examples=60, derandomize=True, database=None, deadline=None)
SPELLINGS = {1: ["s", "sec"], 60: ["m", "Min"], 3600: ["h", "H", "hours"], 86400: ["d", "day"], 604800: ["w", "Weeks"]}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("2w", "14d"), ("1.5h", "1h30m"), ("1,5 H", "1h30m"), (" 1h 30M\r\n", "1h30m"), (".5d", "12h"), ("0.1s", "1s")],
)
def test_durations(typed, meant):
    assert duration_text(duration(typed)) == meant


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ("30", "without a unit"),
        ("1:30", "without a unit"),
        ("1M", "1m for minutes"),
        ("2 months", "differ in length"),
        ("1,000h", "leave the comma out"),
        ("0s", "between a second"),
        ("999999999w", "100 years"),
        ("-1h", "not a duration"),
        ("5ms", "unknown unit"),
    ],
)
def test_durations_that_are_refused(typed, complaint):
    with pytest.raises(ArgumentTypeError, match=complaint):
        duration(typed)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2027-01-04", "2027-01-04T00:00:00Z"),
        ("2027-01-04 9:00 +1", "2027-01-04T08:00:00Z"),
        ("2027-01-04T09:00 UTC-0530", "2027-01-04T14:30:00Z"),
        ("2027-07-05 09:00 europe/berlin", "2027-07-05T07:00:00Z"),
        ("Now", "2026-12-26T23:30:00Z"),
        ("+1.5h", "2026-12-27T01:00:00Z"),
        ("in 2 days", "2026-12-28T23:30:00Z"),
        ("Monday", "2026-12-28T00:00:00Z"),
        ("fri 17:00Z", "2027-01-01T17:00:00Z"),
        ("tomorrow", "2026-12-27T00:00:00Z"),
        # It is Sunday there already.
        ("tomorrow 10:00 +09:00", "2026-12-28T01:00:00Z"),
    ],
)
def test_starts_and_ends(typed, meant):
    assert time_text(when(typed).at(NOW)) == meant


def test_a_weekday_as_an_end_follows_the_start():
    start = when("2027-01-04").at(NOW)
    assert [when(each).at(NOW, start).day for each in ("friday", "monday")] == [8, 11]


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ("saturday", "write 2026-12-26 or 2027-01-02"),
        ("monday 09:00", "without a time zone"),
        ("2027-01-04 09:00 IST", "ambiguous time zone"),
        ("2027-01-04 09:00 ../../etc/passwd", "no time of day"),
        ("2027-01-04 5:00 pm", "from 0 to 23"),
        ("2027-01-04 24:00Z", "no time of day"),
        ("2027-10-31 02:30 Europe/Berlin", r"\+0200 or \+0100"),
        ("2027-03-28 02:30 Europe/Berlin", "clocks change"),
        ("17:00Z", "without a day"),
        ("04.01.2027", "order day and month"),
        ("2w", r"write \+2w"),
        ("9999-12-31", "too far"),
    ],
)
def test_starts_and_ends_that_are_refused(typed, complaint):
    with pytest.raises(ArgumentTypeError, match=complaint):
        when(typed).at(NOW)


@QUICK
@given(st.lists(st.tuples(st.sampled_from(list(SPELLINGS)), st.integers(1, 999)), min_size=1, max_size=4), st.randoms())
def test_any_spelling_of_a_duration_is_read_and_then_means_the_same_to_the_binder(parts, chance):
    typed = "".join(
        f"{chance.choice(['', ' '])}{number}{chance.choice(['', ' '])}{chance.choice(SPELLINGS[unit])}"
        for unit, number in parts
    )
    meant = timedelta(seconds=sum(unit * number for unit, number in parts))
    assert duration(typed) == parse_duration(duration_text(duration(typed))) == meant


@QUICK
@given(st.integers(0, 2**33), st.integers(-23 * 60, 23 * 60), st.sampled_from("Tt "))
def test_an_instant_is_the_same_in_any_offset(seconds, offset, separator):
    instant = datetime.fromtimestamp(seconds, UTC)
    typed = instant.astimezone(timezone(timedelta(minutes=offset))).isoformat(separator)
    assert moment(typed) == when(typed).at(NOW) == moment(time_text(instant)) == instant


def test_a_mistyped_duration_gives_a_value_or_our_own_error():
    for typed, span in accepted(duration, ArgumentTypeError, ["90s", "1,5 H", ".5d 12h", "2 weeks", "1M"]):
        assert timedelta(seconds=1) <= span <= timedelta(days=36500), typed


def test_a_mistyped_time_gives_a_value_or_our_own_error():
    texts = ["2027-01-04", "9999-12-31T23:59:59.5-01:00", "0001-01-01 00:00 +1", "in 2 days", "fri 17:00Z", "now"]
    for typed, instant in accepted(lambda text: when(text).at(NOW), ArgumentTypeError, texts):
        assert (moment(instant.isoformat()), instant.utcoffset()) == (instant, timedelta()), typed


def test_a_mistyped_month_gives_a_whole_one_or_our_own_error():
    for typed, (start, end) in accepted(month, ArgumentTypeError, ["2027-01", "9999-12", "0001/1"]):
        assert (start.day, end.day, round((end - start).days / 30)) == (1, 1, 1), typed
