"""The durations in flags and in stored objects."""

from argparse import ArgumentTypeError
from datetime import timedelta

from gpuhold import flags
from gpuhold.api.lifetimes import duration_text, parse_duration
from lab.typos import accepted


def test_a_stored_duration_is_at_most_a_century_and_survives_being_written_again():
    for text, span in accepted(parse_duration, ValueError, ["90s", "1.5h", "999999999w", "1w2d3h4m0.5s"]):
        assert span <= timedelta(days=36500), text
        assert parse_duration(duration_text(span)) == span, text


def test_a_flag_means_what_the_same_text_does_in_an_object():
    for text, span in accepted(flags.duration, ArgumentTypeError, ["30s", "1h30m", "1.5h", "9600h", "0"]):
        try:
            stored = parse_duration(text)
        except ValueError:
            continue
        assert timedelta() <= stored - span < timedelta(seconds=1), text
