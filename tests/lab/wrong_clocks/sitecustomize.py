"""With this folder on PYTHONPATH, a process's clocks are off by what the file at $CLOCK_ERRORS says.

It has two numbers of seconds, for the wall clock and the monotonic one, and may be replaced at any time.
"""

import gc
import os
import time
from datetime import datetime
from pathlib import Path

_ERRORS = Path(os.environ["CLOCK_ERRORS"])


def _shifted(clock, column):
    return lambda: clock() + float(_ERRORS.read_text().split()[column])


time.time, time.monotonic = _shifted(time.time, 0), _shifted(time.monotonic, 1)
# The type refuses new attributes, and msgspec refuses a subclass, so this writes to the type's own dictionary.
gc.get_referents(datetime.__dict__)[0]["now"] = classmethod(lambda cls, tz=None: cls.fromtimestamp(time.time(), tz))
