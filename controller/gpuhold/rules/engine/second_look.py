"""When to look at everything again, because an error may have left something undone."""

from datetime import datetime, timedelta

from gpuhold.rules.cache.errors import Errors

_FIRST_PAUSE = timedelta(seconds=1)
_LONGEST_PAUSE = timedelta(minutes=10)


class SecondLook:
    """The look may meet the same error, so the pause doubles for as long as errors keep coming."""

    def __init__(self, errors: Errors) -> None:
        self.due: datetime | None = None
        self._errors = errors
        self._pause = _FIRST_PAUSE
        self._last: datetime | None = None

    def schedule_if_needed(self, now: datetime) -> None:
        if self._errors.need_second_look and not self.due:
            is_recurring = self._last is not None and now - self._last < _LONGEST_PAUSE
            self._pause = min(2 * self._pause, _LONGEST_PAUSE) if is_recurring else _FIRST_PAUSE
            self.due = now + self._pause

    def take_if_due(self, now: datetime) -> bool:
        if not self.due or now < self.due:
            return False
        self.due, self._last, self._errors.need_second_look = None, now, False
        return True
