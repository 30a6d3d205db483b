"""kubectl-gpu, run in this process, which spares each call the start of an interpreter."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from gpuhold.cli.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self) -> list[str]:
        """The lines of stdout, without the padding that aligns them."""
        return [" ".join(line.split()) for line in self.out.splitlines()]

    @property
    def error(self) -> str:
        """The one line that a failed command printed."""
        assert (bool(self.status), self.out, self.err.count("\n")) == (True, "", 1), self
        return self.err.strip()


def run(*arguments: str) -> Result:
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = int(stop.code or 0)
    return Result(status, out.getvalue(), err.getvalue())


class Plugin:
    """One user's `kubectl gpu`."""

    def __init__(self, kubeconfig: Path) -> None:
        self.kubeconfig = kubeconfig

    def __call__(self, command: str) -> Result:
        return run(*command.split(), f"--kubeconfig={self.kubeconfig}")

    def json(self, command: str) -> Any:
        result = self(f"{command} -o json")
        assert result.out, result
        return json.loads(result.out)
