"""Keeps every test, and every process it starts, away from the developer's own clusters."""

import os
import tempfile
from pathlib import Path

import pytest

from lab.binaries import cache_home
from lab.collection import make_importable
from lab.process import AMBIENT_PREFIXES

make_importable()


def pytest_configure(config):
    # Not a fixture: the kubernetes package reads KUBECONFIG when a test module imports it.
    home = tempfile.TemporaryDirectory(prefix="gpuhold-home-")
    patch = pytest.MonkeyPatch()
    config.add_cleanup(home.cleanup)
    config.add_cleanup(patch.undo)
    # Downloads and installers' settings stay where they are; only ~/.kube and its like must go.
    patch.setenv("XDG_CACHE_HOME", str(cache_home()))
    patch.setenv("XDG_CONFIG_HOME", os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config"))
    patch.setenv("HOME", home.name)
    # Kubernetes' servers then spend a quarter less on collecting garbage and on threads that look for work.
    patch.setenv("GOGC", "400")
    patch.setenv("GOMAXPROCS", "1")
    for name in ("no_proxy", "NO_PROXY"):
        patch.setenv(name, ",".join(filter(None, ["127.0.0.1,localhost", os.environ.get(name)])))
    for name in list(os.environ):
        if name.startswith(AMBIENT_PREFIXES) and name != "ANSIBLE_COLLECTIONS_PATH":
            patch.delenv(name)


@pytest.fixture(scope="session")
def a2_host_archive():
    """The sysfs of a real server with an NVIDIA A2. It is kept beside the checkout, not in it."""
    archive = Path(__file__).resolve().parents[2] / "shared/data/a2-vgpu-host.tar.gz"
    if not archive.exists():
        pytest.skip(f"{archive.name} is not beside this checkout")
    return archive
