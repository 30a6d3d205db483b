"""Reasons not to install gpuhold in a cluster. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .gpuhold_host.api_client import Json

OLDEST_VERSION = (1, 32)
OWNER_LABEL = "app.kubernetes.io/part-of"


def install_blockers(git_version: str, crds: Iterable[Json]) -> list[str]:
    blockers = []
    # The server's "minor" field is not always a number: managed clusters report "32+".
    version = re.match(r"v?(\d+)\.(\d+)", git_version)
    if not version or (int(version[1]), int(version[2])) < OLDEST_VERSION:
        oldest = ".".join(map(str, OLDEST_VERSION))
        blockers.append(f"The cluster runs Kubernetes {git_version}. Upgrade it to {oldest} or newer.")
    foreign = sorted(
        metadata["name"]
        for metadata in (crd["metadata"] for crd in crds)
        if metadata["name"].partition(".")[2] == "gpu.cozystack.io"
        and (metadata.get("labels") or {}).get(OWNER_LABEL) != "gpuhold"
    )
    if foreign:
        blockers.append(
            f"The cluster has CRDs that gpuhold did not create: {', '.join(foreign)}. Two controllers could "
            "promise one GPU twice. Uninstall whatever owns them, or use another cluster."
        )
    return blockers
