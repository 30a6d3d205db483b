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
    in_group = [crd["metadata"] for crd in crds if crd["metadata"]["name"].partition(".")[2] == "gpu.cozystack.io"]
    foreign = sorted(each["name"] for each in in_group if (each.get("labels") or {}).get(OWNER_LABEL) != "gpuhold")
    if foreign:
        blockers.append(
            f"The cluster has CRDs that gpuhold did not create: {', '.join(foreign)}. Two controllers could "
            "promise one GPU twice. Uninstall whatever owns them, or use another cluster."
        )
    if going := sorted(each["name"] for each in in_group if each.get("deletionTimestamp")):
        blockers.append(
            f"These CRDs are being deleted, which cannot be undone: {', '.join(going)}. They would vanish from under "
            "a new installation. Finish with gpuhold.k8s.uninstall -e gpu_purge=true, which destroys every claim and "
            "usage record that is left, then install."
        )
    return blockers
