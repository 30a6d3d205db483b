"""Child processes that log to a file, see no ambient cluster, and never outlive the lab."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lab.errors import LabError
from lab.waiting import TIMEOUT, wait_for

AMBIENT_PREFIXES = ("KUBECONFIG", "KUBERNETES_", "K8S_AUTH_", "ANSIBLE_", "ETCD_")
# Leads the child's process group and ends it when our end of the pipe closes, which even kill -9 does.
GUARD = ("/bin/sh", "-c", "trap '' HUP; read -r _; kill -s KILL 0")


def isolated_environment(home: Path) -> dict[str, str]:
    """This environment without any way to a real cluster, and without a proxy between the lab's parts."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(AMBIENT_PREFIXES) and not name.lower().endswith("_proxy")
    }
    # Container images often set this. Each Ansible task would then compile its imports again.
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    return kept | {"HOME": str(home)}


def tail(log: Path, lines: int = 30) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-lines:])


class Process:
    """One command that can be started, signalled and started again. Its log spans all its runs."""

    def __init__(self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.command = [str(word) for word in command]
        self.log = log
        self.env = isolated_environment(log.parent) | dict(env or {})
        self._child: subprocess.Popen[bytes] | None = None
        self._guard: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        return self._started.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def start(self) -> None:
        self.kill()
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self._guard = subprocess.Popen(GUARD, stdin=subprocess.PIPE, process_group=0)
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.log.parent,
                env=self.env,
                process_group=self._guard.pid,
            )

    def wait_until(self, probe: Callable[[], object], what: str, timeout: float = TIMEOUT) -> None:
        """Poll until the probe passes; fail at once, with the log, if the process ends first."""

        def passed() -> object:
            if not self.running:
                raise LabError(f"{self.log.stem} exited with status {self._started.returncode} before {what}.")
            return probe()

        try:
            wait_for(passed, what, timeout)
        except LabError as error:
            raise LabError(f"{error}\nThe end of its log:\n{tail(self.log)}") from None

    def wait(self, timeout: float = TIMEOUT) -> int:
        try:
            return self._started.wait(timeout)
        except subprocess.TimeoutExpired:
            raise LabError(f"{self.log.stem} still runs after {timeout:g} s:\n{tail(self.log)}") from None

    def terminate(self, timeout: float = TIMEOUT) -> int:
        """Send SIGTERM and return the exit status."""
        self._started.terminate()
        try:
            return self.wait(timeout)
        finally:
            self.kill()

    def kill(self) -> None:
        """End the process and its children at once. Harmless when it is not running."""
        if self._child:
            self._child.kill()
            self._child.wait()
        if guard := self._guard:
            self._guard = None
            with suppress(ProcessLookupError):
                os.killpg(guard.pid, signal.SIGKILL)
            guard.communicate()

    def freeze(self) -> None:
        self._started.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._started.send_signal(signal.SIGCONT)

    @property
    def _started(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            raise LabError(f"{self.log.stem} was never started.")
        return self._child
