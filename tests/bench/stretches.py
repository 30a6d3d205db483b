"""How long one pass of the binder's event loop takes, in CPU time, which other load does not add to.

Run as a program, this file is gpu-binder with a meter around each pass of the event loop.
"""

import asyncio
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_FOLDER_VARIABLE = "BENCH_METER_FOLDER"
_NOTED_FROM_SECONDS = 0.001


class Meter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._passes = folder / "passes"
        self._imports = folder / "imports"

    @contextmanager
    def fitted_to(self, command: list[str], environment: dict[str, str]) -> Iterator[None]:
        """Changes how a binder is started."""
        program = command[0]
        command[:1], environment[_FOLDER_VARIABLE] = [sys.executable, "-P", __file__], str(self._folder)
        try:
            yield
        finally:
            command[:3] = [program]

    def reset(self) -> None:
        self._passes.write_text("")

    def longest_ms(self) -> float:
        return 1000 * max(map(float, self._passes.read_text().split()), default=_NOTED_FROM_SECONDS)

    def seconds_for_imports(self) -> float:
        return float(self._imports.read_text())

    def run_binder(self) -> int:
        from gpuhold.binder.main import main  # The benchmark itself runs none of the binder's code.

        loop_class: Any = asyncio.BaseEventLoop
        run_once = loop_class._run_once
        with self._passes.open("a", buffering=1) as passes:

            def metered(loop: asyncio.BaseEventLoop) -> None:
                started = time.thread_time()
                run_once(loop)
                if (seconds := time.thread_time() - started) > _NOTED_FROM_SECONDS:
                    print(seconds, file=passes)

            loop_class._run_once = metered
            self._imports.write_text(str(time.process_time()))
            return main()


if __name__ == "__main__":
    sys.exit(Meter(Path(os.environ[_FOLDER_VARIABLE])).run_binder())
