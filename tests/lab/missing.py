"""What a test does when the machine lacks a part that it needs."""

import os
from typing import NoReturn

import pytest


def skip_outside_ci(reason: str) -> NoReturn:
    """CI installs every part, so there a skip would hide a broken run."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
