"""etcd, the Kubernetes servers and kubectl: fetched from conda-forge once, then cached."""

import asyncio
import fcntl
import os
import platform
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from lab.errors import LabError

KUBERNETES_VERSION = "1.34.3"
ETCD_VERSION = "3.4.16"
PACKAGES = (
    f"kubernetes-server=={KUBERNETES_VERSION}",
    f"kubernetes-client=={KUBERNETES_VERSION}",
    f"etcd=={ETCD_VERSION}",
)
OVERRIDE = "GPUHOLD_LAB_BINARIES"
OVERRIDE_HINT = (
    f"set {OVERRIDE} to a folder that holds etcd, kube-apiserver, kube-scheduler, kube-controller-manager and kubectl"
)


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def binary(name: str) -> Path:
    path = binaries_folder() / name
    if not os.access(path, os.X_OK):
        fix = OVERRIDE_HINT if os.environ.get(OVERRIDE) else f"delete {path.parent.parent} to fetch it again"
        raise LabError(f"{path} is missing or not executable: {fix}.")
    return path


def binaries_folder() -> Path:
    if override := os.environ.get(OVERRIDE):
        return Path(override).expanduser().absolute()
    if (system := f"{platform.system()} {platform.machine()}") != "Linux x86_64":
        raise LabError(f"The lab can fetch Kubernetes only for Linux x86_64, and this is {system}: {OVERRIDE_HINT}.")
    try:
        return conda_prefix(f"kubernetes-{KUBERNETES_VERSION}-etcd-{ETCD_VERSION}", PACKAGES) / "bin"
    except LabError as error:
        raise LabError(f"{error}\nCheck the network, or {OVERRIDE_HINT}.") from error


def conda_prefix(name: str, packages: Sequence[str]) -> Path:
    """A cached folder with these conda-forge packages installed."""
    prefix = cache_home() / "gpuhold" / name
    complete = prefix / "complete"
    if not complete.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                _fetch(prefix, packages)
                complete.touch()
    return prefix


def _fetch(prefix: Path, packages: Sequence[str]) -> None:
    import rattler

    downloads = prefix.parent / "downloads"

    async def install() -> None:
        gateway = rattler.Gateway(cache_dir=downloads, show_progress=True)
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, gateway=gateway, virtual_packages=system)
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=True)

    print(f"Fetching {', '.join(packages)} (once) into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted fetch left.
    try:
        asyncio.run(install())
    except Exception as error:  # rattler's errors share no base class.
        raise LabError(f"Could not fetch {prefix.name} from conda-forge: {error}") from error
    shutil.rmtree(downloads)
