"""An error in the rules is a bug that one object has met. It must not keep the other objects from their turn."""

from collections.abc import Callable
from enum import Enum


class Activity(Enum):
    """What was being done for the object."""

    REACTION = "reaction"
    REVIEW = "review"
    WAKING = "waking"
    DECISION = "decision"
    REPORT = "report"
    WRITE = "write"


# Takes the key of the object.
ErrorHandler = Callable[[Activity, str, Exception], None]


def raise_error(activity: Activity, key: str, error: Exception) -> None:
    """For a caller that wants a right answer or none, unlike the binder, which has to go on."""
    raise error


class Errors:
    def __init__(self, handler: ErrorHandler = raise_error) -> None:
        self.handler = handler
        # Set until the planner has arranged a second look at everything.
        self.need_second_look = False

    def add(self, activity: Activity, key: str, error: Exception) -> None:
        self.need_second_look = True
        self.handler(activity, key, error)
