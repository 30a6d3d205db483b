"""Tries mutants on a copy of the checkout."""

import multiprocessing
import os
import pickle
import shutil
import tempfile
from collections.abc import Callable, Sequence
from enum import Enum
from pathlib import Path

from lab.errors import LabError
from lab.process import AMBIENT_PREFIXES
from mutate import sessions
from mutate.mutants import Mutant

# A test that takes this much longer than it did without a mutant is taken to loop for ever.
SLOWDOWN, SLACK_SECONDS = 4, 5
START_SECONDS = 30


class Verdict(Enum):
    KILLED = "killed"
    SURVIVED = "survived"
    NOT_COVERED = "no test runs this"


def copy_checkout(checkout: Path, copy: Path) -> None:
    # The manual too, because a test checks its worked bill.
    for folder in ("controller", "tests", "docs"):
        shutil.copytree(checkout / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(checkout / "pyproject.toml", copy)


class Runner:
    def __init__(self, copy: Path, files: Sequence[str], test_folders: Sequence[str]) -> None:
        self._copy = copy
        # The kubernetes package reads KUBECONFIG on import, which here comes before conftest.py can hide it.
        for name in [name for name in os.environ if name.startswith(AMBIENT_PREFIXES)]:
            del os.environ[name]
        result = copy / "baseline.pickle"
        if _exit_code("spawn", None, sessions.record_baseline, copy, files, test_folders, result) != 0:
            raise LabError(f"The tests fail without a mutant:\n{result.with_suffix('.log').read_text()}")
        self._baseline: sessions.Baseline = pickle.loads(result.read_bytes())
        # Importing the libraries takes longer than killing most mutants, so it is done once.
        multiprocessing.set_forkserver_preload([sessions.__name__, *self._baseline.libraries])
        # A fault in the way that we run tests would otherwise count as a kill of every mutant.
        unchanged = {file: (copy / file).read_text() for file in files}
        quickest = {test.partition("::")[0]: test for test in self._quickest_last()}
        if failure := self._failure(list(quickest.values()), unchanged):
            raise LabError(f"The tests fail without a mutant when they run apart:\n{failure}")

    def judge(self, mutant: Mutant) -> Verdict:
        tests = self._baseline.covering(mutant.file, mutant.lines)
        if not tests:
            return Verdict.NOT_COVERED
        return Verdict.KILLED if self._failure(tests, {mutant.file: mutant.source}) else Verdict.SURVIVED

    def _quickest_last(self) -> list[str]:
        return sorted(self._baseline.seconds, key=self._baseline.seconds.__getitem__, reverse=True)

    def _failure(self, tests: Sequence[str], sources: dict[str, str]) -> str:
        """How the tests failed, or nothing if they passed."""
        seconds = {test: SLOWDOWN * self._baseline.seconds[test] for test in tests}
        limits = {test: each + SLACK_SECONDS for test, each in seconds.items()}
        patience = START_SECONDS + sum(seconds.values())
        with tempfile.NamedTemporaryFile(dir=self._copy, suffix=".log") as file:
            log = Path(file.name)
            code = _exit_code("forkserver", patience, sessions.run_tests, self._copy, sources, limits, log)
            return f"{log.read_text(errors='replace')}Exit status {code}." if code else ""


def _exit_code(start_method: str, seconds: float | None, target: Callable[..., None], *arguments: object) -> int:
    """Negative if the process outlasted its time."""
    process = multiprocessing.get_context(start_method).Process(target=target, args=arguments, daemon=True)
    process.start()
    process.join(seconds)
    if process.exitcode is None:
        process.kill()
        process.join()
    return process.exitcode
