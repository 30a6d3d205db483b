"""Seeded fuzzing of parsers. It starts from valid texts, because random ones seldom get past the first check."""

import random
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

_STRAYS = [*"0019-+:.,/_ \t\n\0eEMZ٣İß²€", "99", "0000", "9999", "9" * 30, "1" * 5000, "inf", "nan"]


def mistyped(texts: Sequence[str], count: int) -> Iterator[str]:
    """Each is one of the texts with up to three pieces replaced, dropped or repeated."""
    chance = random.Random(1)
    for _ in range(count):
        text = chance.choice(texts)
        for _ in range(chance.randint(1, 3)):
            start = chance.randint(0, len(text))
            end = start + chance.choice([0, 1, 1, 2, 4])
            piece = chance.choice([chance.choice(_STRAYS), str(chance.randrange(100)), "", text[start:end] * 2])
            text = text[:start] + piece + text[end:]
        yield text


def accepted(
    parse: Callable[[str], T], error: type[Exception], texts: Sequence[str], count: int = 1000
) -> list[tuple[str, T]]:
    """The mistyped texts that have a value, each with it. All others must get that error, short and in our words."""
    values, refusals = [], []
    for text in mistyped(texts, count):
        try:
            values.append((text, parse(text)))
        except error as refusal:
            *_, (frame, _) = traceback.walk_tb(refusal.__traceback__)
            refusals.append((text[:200], frame.f_globals["__name__"], str(refusal)))
    for text, raised_in, message in refusals:
        assert "gpuhold" in raised_in, text
        assert len(message) < 400, text
    assert min(len(values), len(refusals)) > count / 100
    return values
