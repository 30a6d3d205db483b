"""What the tier takes from the machine, and what it downloads once into the cache."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from lab.binaries import cache_home
from lab.errors import LabError

CRUN_VERSION = "1.27"
SUITE = "bookworm"
CNI_PLUGINS = Path("/usr/lib/cni")
PACKAGES = {
    "buildah": "buildah",
    "busybox": "busybox-static",
    "containerd": "containerd",
    str(CNI_PLUGINS / "bridge"): "containernetworking-plugins",
    "docker-registry": "docker-registry",
    "ip": "iproute2",
    "mmdebstrap": "mmdebstrap",
}


def check_machine() -> None:
    if os.geteuid() != 0:
        raise LabError("The real-node tier needs root, to make its namespaces.")
    if missing := [package for program, package in PACKAGES.items() if not shutil.which(program)]:
        raise LabError(f"The real-node tier needs: apt-get install {' '.join(missing)}")


def crun() -> Path:
    """Debian 12's crun and runc both insist on writing to cgroups."""
    import rattler

    prefix = cache_home() / "gpuhold" / f"crun-{CRUN_VERSION}"

    async def install() -> None:
        downloads = prefix / "downloads"
        gateway, system = rattler.Gateway(cache_dir=downloads), rattler.VirtualPackage.detect()
        specs = [f"crun=={CRUN_VERSION}"]
        records = await rattler.solve(["conda-forge"], specs, gateway=gateway, virtual_packages=system)
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)
        shutil.rmtree(downloads)

    if not (prefix / "complete").exists():
        shutil.rmtree(prefix, ignore_errors=True)
        asyncio.run(install())
        (prefix / "complete").touch()
    return prefix / "bin/crun"


def base_filesystem() -> Path:
    """A tar archive of Debian with Python, which stands in for a base image from a registry."""
    archive = cache_home() / "gpuhold" / f"base-{SUITE}.tar"
    if not archive.exists():
        print(f"Building a Debian base image (once) into {archive}", file=sys.stderr)
        partial = archive.with_suffix(".partial.tar")
        options = ["--quiet", "--variant=essential", "--include=python3,python3-venv"]
        subprocess.run(["unshare", "--mount", "mmdebstrap", *options, SUITE, partial], check=True)
        partial.rename(archive)
    return archive
