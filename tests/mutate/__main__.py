import argparse
import os
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from lab.ansible import CHECKOUT
from lab.errors import LabError
from mutate.equivalents import LIST, read_equivalents
from mutate.mutants import Mutant, mutants_of
from mutate.runner import Runner, Verdict, copy_checkout

SOURCES = ["controller/gpuhold/rules", "controller/gpuhold/admission"]
TESTS = ["tests/unit/rules", "tests/unit/admission", "tests/unit/cli"]
LEAST_PERCENT = 90


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m mutate", description=f"Fails unless the unit tests kill {LEAST_PERCENT}% of the mutants."
    )
    parser.add_argument("--size", type=int, default=400, help="how many mutants to draw (default: 400)")
    parser.add_argument("--seed", type=int, default=0, help="which sample to draw (default: 0)")
    parser.add_argument("--path", default="", help="mutate only the files whose path contains this")
    parser.add_argument("--tests", nargs="+", default=TESTS, help="run only these folders or files of tests")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many mutants to try at once")
    options = parser.parse_args()
    if options.size < 1 or options.jobs < 1:
        parser.error("--size and --jobs must be at least 1")
    return options


def draw_sample(copy: Path, options: argparse.Namespace) -> list[Mutant]:
    files = sorted(str(path.relative_to(copy)) for folder in SOURCES for path in (copy / folder).rglob("*.py"))
    mutants = [mutant for file in files if options.path in file for mutant in mutants_of(copy, file)]
    random.Random(options.seed).shuffle(mutants)
    equivalents = read_equivalents()
    for entry in equivalents:
        if entry.is_stale(copy):
            print(f"{LIST.name} lists code that {entry.file} no longer has: {entry.before}")
    candidates = (mutant for mutant in mutants if not any(entry.covers(mutant) for entry in equivalents))
    sample = sorted(islice(candidates, options.size), key=lambda mutant: (mutant.file, mutant.lines.start))
    if not sample:
        raise LabError(f"There is nothing to mutate in {' or '.join(SOURCES)} with {options.path!r} in its path.")
    print(f"Trying {len(sample)} of {len(mutants):,} mutants, drawn with seed {options.seed}.", flush=True)
    return sample


def count_kills(runner: Runner, sample: list[Mutant], jobs: int) -> int:
    """Prints the survivors as they turn up."""
    killed = 0
    with ThreadPoolExecutor(jobs) as pool:
        for mutant, verdict in zip(sample, pool.map(runner.judge, sample), strict=True):
            if verdict is Verdict.KILLED:
                killed += 1
            else:
                print(f"\n{verdict.value}: {mutant}", flush=True)
    return killed


def main() -> int:
    options, started = parse_options(), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="gpuhold-mutate-") as folder:
        copy = Path(folder).resolve()
        copy_checkout(CHECKOUT, copy)
        sample = draw_sample(copy, options)
        runner = Runner(copy, sorted({mutant.file for mutant in sample}), options.tests)
        killed = count_kills(runner, sample, options.jobs)
    print(f"\nKilled {killed} of {len(sample)} ({killed / len(sample):.1%}) in {time.monotonic() - started:.0f} s.")
    return 0 if 100 * killed >= LEAST_PERCENT * len(sample) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LabError as error:
        sys.exit(str(error))
