"""The two kinds of pytest session. Each needs a new process, which has not imported gpuhold yet."""

import gc
import os
import pickle
import resource
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType

import coverage
import hypothesis
import pytest

# A mutant may fill a list for ever.
MEMORY_BYTES = 4 << 30
OPTIONS = ["-q", "--exitfirst", "--assert=plain", "-p", "no:cacheprovider", "-p", "no:xdist"]
# It checks the soak and not the rules, which it breaks on purpose, and it takes longer than all other tests together.
LEFT_OUT = "test_a_planted_bug_is_caught"
# Coverage's name for the time outside any test, when modules are imported.
ON_IMPORT = ""


@dataclass
class Baseline:
    """What the tests do without a mutant."""

    seconds: dict[str, float]
    tests_by_line: dict[tuple[str, int], list[str]]
    libraries: list[str]

    def covering(self, file: str, lines: range) -> list[str]:
        """The tests that run these lines, quickest first."""
        tests = {test for line in lines for test in self.tests_by_line.get((file, line), ())}
        return sorted(self.seconds if ON_IMPORT in tests else tests, key=self.seconds.__getitem__)


class _Recorder:
    def __init__(self, tracer: coverage.Coverage) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._tracer = tracer

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._tracer.switch_context(nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.seconds[report.nodeid] += report.duration


class _Selector:
    def __init__(self, limits: dict[str, float]) -> None:
        self._limits = limits

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        by_id = {item.nodeid: item for item in items}
        items[:] = [by_id[test] for test in self._limits]
        for item in items:
            item.add_marker(pytest.mark.timeout(self._limits[item.nodeid]))


class _Substitute(SourceFileLoader):
    """Imports one file with another text, so that all mutants can share one copy and its bytecode."""

    def __init__(self, path: Path, source: str) -> None:
        super().__init__("", str(path))
        self._source = source

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if not spec or spec.origin != self.path:
            return None
        spec.loader = self
        return spec

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source, self.path, "exec")


def record_baseline(copy: Path, files: Sequence[str], folders: Sequence[str], result: Path) -> None:
    _enter(copy, result.with_suffix(".log"))
    # Every later session starts sooner for the bytecode that this one leaves.
    sys.dont_write_bytecode = False
    tracer = coverage.Coverage(data_file=None, config_file=False, include=[str(copy / file) for file in files])
    recorder = _Recorder(tracer)
    with tracer.collect():
        status = pytest.main([*OPTIONS, "-k", f"not {LEFT_OUT}", *folders], [recorder])
    data = tracer.get_data()
    tests_by_line = {
        (file, line): tests for file in files for line, tests in data.contexts_by_lineno(str(copy / file)).items()
    }
    libraries = [name for name, module in list(sys.modules.items()) if _is_library(module)]
    result.write_bytes(pickle.dumps(Baseline(dict(recorder.seconds), tests_by_line, libraries)))
    sys.exit(int(status))


def run_tests(copy: Path, sources: dict[str, str], limits: dict[str, float], log: Path) -> None:
    """`sources` has the mutated text by file. `limits` has the tests in order, each with the seconds it may take."""
    # The collector would otherwise walk, and so copy, all that this process shares with the one it was forked from.
    gc.freeze()
    _enter(copy, log)
    sys.meta_path[:0] = [_Substitute(copy / file, source) for file, source in sources.items()]
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    files = sorted({test.partition("::")[0] for test in limits})
    # Formatting a traceback takes longer than most tests.
    sys.exit(int(pytest.main([*OPTIONS, "--tb=no", *files], [_Selector(limits)])))


def _enter(copy: Path, log: Path) -> None:
    os.chdir(copy)
    # Ahead of the editable install, which points to the checkout.
    sys.path.insert(0, str(copy / "controller"))
    # The same examples in every session, and no time spent on shrinking one that fails.
    phases = [hypothesis.Phase.explicit, hypothesis.Phase.generate]
    hypothesis.settings.register_profile("mutate", derandomize=True, database=None, deadline=None, phases=phases)
    hypothesis.settings.load_profile("mutate")
    with log.open("w") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)


def _is_library(module: object) -> bool:
    return (vars(module).get("__file__") or "").startswith((sys.prefix, sys.base_prefix))
