"""The released versions of gpuhold, installed from git history, and the checkout in the same shape."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from lab.ansible import CHECKOUT, SCRIPTS, Ansible
from lab.errors import LabError
from lab.missing import skip_outside_ci

# The commit of each release, oldest first. The upgrade tests run once for each.
RELEASES = ("a5c2b201e6d2698b532a2855c886dfea89fc7235",)


@dataclass(frozen=True)
class Version:
    """`source` is its file tree. `scripts` has its commands, with the Python and the Ansible that go with them."""

    source: Path
    scripts: Path

    def ansible(self, folder: Path, kubeconfig: Path | None = None) -> Ansible:
        return Ansible(folder, kubeconfig, scripts=self.scripts, source=self.source)

    def run(self, command: str, *arguments: str) -> str:
        """Returns what the command printed. A failure raises."""
        return _run(self.scripts / command, *arguments)


CURRENT = Version(CHECKOUT, SCRIPTS)


def install_release(commit: str, folder: Path) -> Version:
    """Unpack the commit, and install it into a venv of its own with the dependencies that it pinned."""
    _require(commit)
    source, venv, archive = folder / "source", folder / "venv", folder / "source.tar"
    source.mkdir(parents=True)
    _run("git", "archive", f"--output={archive}", commit)
    _run("tar", "-x", "-f", archive, "-C", source)
    CURRENT.run("uv", "venv", f"--python={sys.executable}", str(venv))
    pins = source / "constraints.txt"
    options = [f"--python={venv}", f"--constraints={pins}", f"--build-constraints={pins}"]
    CURRENT.run("uv", "pip", "install", *options, "ansible-core", str(source))
    return Version(source, venv / "bin")


def _require(commit: str) -> None:
    """A shallow clone or an unpacked archive lacks the commit. Only CI must have it."""
    try:
        _run("git", "cat-file", "-e", f"{commit}^{{commit}}")
    except LabError:
        skip_outside_ci(f"The release {commit} is not in this checkout's git history. Use a full clone.")


def _run(*command: str | Path) -> str:
    # Without cached bytecode, each command would compile the Kubernetes client again.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(command, cwd=CHECKOUT, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise LabError(f"{' '.join(map(str, command))} exited with status {done.returncode}:\n{done.stderr}")
    return done.stdout
