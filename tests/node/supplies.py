"""What the tier takes from the machine, and what it downloads once into the cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from lab.binaries import cache_home, conda_prefix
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
    """Unlike runc, it can run without cgroups."""
    return conda_prefix(f"crun-{CRUN_VERSION}", [f"crun=={CRUN_VERSION}"]) / "bin/crun"


def base_filesystem() -> Path:
    """A tar archive of Debian with Python, which stands in for a base image from a registry."""
    archive = cache_home() / "gpuhold" / f"base-{SUITE}.tar"
    if not archive.exists():
        print(f"Building a Debian base image (once) into {archive}", file=sys.stderr)
        partial = archive.with_suffix(".partial.tar")
        options = ["--quiet", "--variant=essential", "--include=python3,python3-venv,libstdc++6"]
        subprocess.run(["unshare", "--mount", "mmdebstrap", *options, SUITE, partial], check=True)
        partial.rename(archive)
    return archive
