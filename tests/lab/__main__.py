"""`python -m lab demo` and `python -m lab up`, behind `make demo` and `make lab`."""

import argparse
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from lab import demo
from lab.binaries import cache_home
from lab.errors import LabError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
INTERRUPTED = 130


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m lab", description="Try gpuhold on a throwaway cluster.")
    parser.add_argument("command", choices=["demo", "up"], help="demo cleans up at once; up stays until Ctrl-C")
    stay_up = parser.parse_args().command == "up"
    for number in STOP_SIGNALS:
        signal.signal(number, _interrupt)
    status = _run(stay_up)
    print("The lab is stopped and its files are removed.", file=sys.stderr if status else sys.stdout)
    return status


def _run(stay_up: bool) -> int:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpuhold-")))
        try:
            cluster = demo.run(folder, cleanup)
            if stay_up:
                demo.stay_up(cluster)
        except KeyboardInterrupt:
            print()
            return 0 if stay_up else INTERRUPTED
        except LabError as error:
            print(f"\n{error}", file=sys.stderr)
            _keep_logs(folder)
            return 1
        finally:
            _ignore_stop_signals()
    return 0


def _interrupt(*_: object) -> None:
    _ignore_stop_signals()
    raise KeyboardInterrupt


def _ignore_stop_signals() -> None:
    """A second Ctrl-C must not cut the cleanup short."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _keep_logs(folder: Path) -> None:
    if logs := [*folder.glob("logs/*.log"), *folder.glob("ansible/*.log")]:
        kept = cache_home() / "gpuhold/last-failure"
        shutil.rmtree(kept, ignore_errors=True)
        kept.mkdir(parents=True)
        for log in logs:
            shutil.copy(log, kept)
        print(f"The logs are in {kept}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
