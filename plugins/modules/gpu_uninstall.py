"""Remove gpuhold from a cluster."""

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_uninstall
short_description: Remove gpuhold from a cluster
version_added: 0.1.0
description:
  - Removes the webhooks and policies, then the workloads, then their rights. It finds them by the label
    C(app.kubernetes.io/part-of=gpuhold), in any namespace.
  - Keeps the CRDs, classes, claims, reservations, budgets, GPUNodes, GPUAccounts and usage records, so that an install
    carries on from them. Until then claims and reservations keep their finalizers, so deleting one, or its namespace,
    does not complete.
  - Removes the shares as M(gpuhold.k8s.gpu_share_removal) does, and the finalizer of on-demand pods.
  - Never stops a pod or VM that has a node.
author: The gpuhold maintainers (!UNKNOWN)
extends_documentation_fragment: gpuhold.k8s.cluster
attributes:
  check_mode:
    description: Lists what would be removed.
    support: full
options:
  purge:
    description:
      - Also B(destroy every claim, reservation and usage record), with the other GPU objects, the CRDs, the Nodes'
        labels, and gpuhold's namespaces if their names start with C(gpuhold). This cannot be undone.
    type: bool
    default: false
  wait_timeout:
    description: Seconds to wait for an object to go. A purge waits on while the claims and records become fewer.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Remove the binder and keep the holds
  gpuhold.k8s.gpu_uninstall:
"""

RETURN = r"""
changed_objects:
  description: The objects that were removed or edited, in order.
  returned: always
  type: list
  elements: str
claims:
  description: How many claims were kept, or with O(purge) destroyed.
  returned: success
  type: int
reservations:
  description: How many reservations were kept, or with O(purge) destroyed. Their blocks count among the claims.
  returned: success
  type: int
usage_records:
  description: How many usage records were kept, or with O(purge) destroyed.
  returned: success
  type: int
gated_pods:
  description: The pods that wait for the binder to release them, as C(namespace/name).
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ..module_utils.cluster_module import cluster_module
from ..module_utils.gpuhold_host.api_client import ClusterError
from ..module_utils.kinds import CLAIM, RESERVATION, USAGE_RECORD
from ..module_utils.removal import Removal

ARGUMENTS: dict[str, Any] = {
    "purge": {"type": "bool", "default": False},
    "wait_timeout": {"type": "int", "default": 300},
}
COUNTED = {"claims": CLAIM, "reservations": RESERVATION, "usage_records": USAGE_RECORD}


def main() -> None:
    module, client = cluster_module(ARGUMENTS)
    changed: list[str] = []
    try:
        removal = Removal(client, dry_run=module.check_mode, timeout=module.params["wait_timeout"])
        changed = removal.changed
        removal.uninstall()
        counts = {name: removal.count(kind) for name, kind in COUNTED.items()}
        if module.params["purge"]:
            removal.purge()
        gated_pods = removal.gated_pods()
    except ClusterError as error:
        module.fail_json(msg=f"{error} Run this again to go on.", changed=bool(changed), changed_objects=changed)
    module.exit_json(
        changed=bool(changed), changed_objects=list(dict.fromkeys(changed)), gated_pods=gated_pods, **counts
    )


if __name__ == "__main__":
    main()
